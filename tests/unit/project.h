/* A workspace with its held changes, for tests that stand in for both the sandbox and the gate. */
#pragma once

#include "engine/base/path.h"
#include "engine/workspace/changes/held.h"
#include "tests/unit/support.h"

#define LIST(...)                                                                                  \
    (&(struct strings){(char *[]){__VA_ARGS__, NULL}, COUNT_OF(((char *[]){__VA_ARGS__}))})
#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define OWNED_PROJECT OWNED(project_free)

struct project {
    struct scratch base; /* holds the workspace, the state folder and an "outside" */
    struct scratch work;
    struct loop *loop;
    struct workspace *workspace;
    struct held *held;
    struct run_view *view;
    char *alarm; /* the secret that appeared during the view */
    struct changes changes;
    struct applied applied;
    char *said; /* the last text that a function below returned */
};

/*
 * Trees and bundles are written as entries separated by "; ":
 *
 *     PATH=CONTENT     PATH/     PATH->TARGET     -PATH (removed)     |PATH (a pipe)
 *
 * An entry may start with an octal mode and a space. Files are dated SPELLED_TIME.
 */
enum { SPELLED_TIME = 1700000000 };
int spell_bundle(const char *entries);
/* The caller frees these. */
char *spell_tree(int top);
char *spell_changes(const struct changes *changes);

/* The folder alone. It lies in memory where it can, since these tests sync often. */
struct project project_new(const char *entries);
/* `settings` may be NULL. Its path is filled in. */
void project_open(struct project *project, const struct workspace_settings *settings);
void project_free(struct project *project);
/* Runs a shell command in the workspace, as someone else might. */
void project_shell(const struct project *project, const char *command);

/* Begins a view, and returns what it hides. */
const char *project_enter(struct project *project);
/* Ends the view (a new one, if none was begun) as the run "run", and returns its changes. */
const char *project_collect(struct project *project, const char *written);
/* These return the conflicts. */
const char *project_keep(struct project *project, const struct strings *chosen);
const char *project_undo(struct project *project);
/* The workspace as entries, with modes other than 644 and 755. */
const char *project_tree(struct project *project);

/* For a cmocka setup and teardown: where the suite is run by root, be an ordinary user. */
int become_ordinary(void **state);
int become_self(void **state);
/* For a setup: from now on, this process has used up its inotify watches. */
int refuse_watches(void **state);
