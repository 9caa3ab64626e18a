/* The operator's folder, and the secrets in it that scripts do not see. */
#pragma once

#include "engine/base/loop.h"
#include "engine/base/text.h"

struct workspace;

struct workspace_settings {
    char *path;               /* real and absolute; NULL where each run gets an empty folder */
    struct strings hide;      /* globs */
    struct strings show;      /* globs */
    struct strings concealed; /* absolute paths, hidden whatever `show` says */
};

/* A secret appeared at this relative path, so runs under way may be able to read it. */
typedef void secret_handler(void *context, const char *path);

/* Copies the settings and starts watching. Refuses / and the home folder. */
struct workspace *workspace_open(struct loop *loop, const struct workspace_settings *settings,
                                 secret_handler *on_secret, void *context, struct error *error);
void workspace_close(struct workspace *workspace);

/* Adds the relative paths to hide and to protect as of this moment. May call on_secret. */
bool workspace_masks(struct workspace *workspace, struct strings *hidden, struct strings *read_only,
                     struct error *error);
/* Says whether any run is under way, for where watching fails and the tree must be polled. */
void workspace_set_busy(struct workspace *workspace, bool busy);

/* Does a relative path, or a folder above it, match? A glob without "/" matches at any depth. */
bool globs_match(const struct strings *globs, const char *path);
