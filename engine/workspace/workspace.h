/*
 * The operator's folder: the secrets in it that scripts do not see, and what others do to it while
 * a script runs. It is walked once and then watched; only where watching fails is it walked again.
 */
#pragma once

#include "engine/base/loop.h"
#include "engine/base/text.h"
#include "engine/workspace/concurrent_edits.h"

/* The file name, less its extension, of a script that was proposed without one. */
#define NAMELESS_SCRIPT "signoff-script"

struct workspace;
struct scan_listener;

struct workspace_settings {
    char *path;               /* real and absolute; NULL where each run gets an empty folder */
    struct strings hide;      /* globs */
    struct strings show;      /* globs */
    struct strings concealed; /* as from path_real; hidden whatever `show` says */
};

/* Copies the settings and starts watching. Refuses / and the home folder. */
struct workspace *workspace_open(struct loop *loop, const struct workspace_settings *settings,
                                 struct error *error);
/* The same for one who follows the folder, and is told of all that is found, from the start. */
struct workspace *workspace_follow(struct loop *loop, const struct workspace_settings *settings,
                                   const struct scan_listener *listener, struct error *error);
/* Every view must have been left. */
void workspace_close(struct workspace *workspace);
const struct workspace_settings *workspace_settings(const struct workspace *workspace);
/* The same, borrowed, before the second mounts were added to `concealed`: to open another from. */
struct workspace_settings workspace_settings_as_given(const struct workspace *workspace);

/* `failure` is NULL or says why the folder could not be scanned. */
typedef void refresh_handler(void *context, const struct error *failure);

/*
 * Takes in all that has happened in the folder up to now, and then calls the handler: at once if
 * that is quick, and else from the loop, which goes on meanwhile. May call the views' handlers.
 */
void workspace_await(struct workspace *workspace, refresh_handler *handler, void *context);
/* The same, however long it takes, where no loop is running. */
bool workspace_refresh(struct workspace *workspace, struct error *error);
/* The relative paths that are hidden as of the last refresh, sorted; none lies below another. */
const struct strings *workspace_hidden(const struct workspace *workspace);
/* Why the folder is walked for each run, or NULL if it is watched. */
const char *workspace_unwatched(const struct workspace *workspace);

/* What one run sees of the workspace, from its start until its changes are collected. */
struct run_view {
    struct strings hidden;    /* relative paths that the run must not see */
    struct strings read_only; /* relative paths that it must not change */
    bool mixed_owners;        /* a visible file has another owner or group than the folder */
    struct concurrent_edits edits;
    /* May be set by one who sees only some paths. No edits are noted then. */
    bool (*reaches)(void *context, const char *path);
};

/* A secret that the view does not hide appeared at this relative path. Called at most once. */
typedef void secret_handler(void *context, const char *path);

/* Begins a view, just after a refresh. Without a folder its lists are empty. */
struct run_view *workspace_enter(struct workspace *workspace, secret_handler *on_secret,
                                 void *context, struct error *error);
/* Frees the view. Leaving NULL does nothing. */
void workspace_leave(struct workspace *workspace, struct run_view *view);
