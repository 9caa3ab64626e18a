/*
 * What --git and --scratch lay over the workspace for each run, and what becomes of the run's
 * writes there. Preparing and collecting are slow, and keep their state on disk, for a task.
 */
#pragma once

#include "engine/workspace/changes/held.h"
#include "engine/workspace/node.h"

struct layering;

struct layering_settings {
    const char *state_path;
    bool git;
    const char *git_objects_inside; /* where a script finds layering_git_objects */
    const struct strings *scratch;  /* globs */
    int64_t scratch_size;
};

/* Borrows the workspace and what the settings point to. */
struct layering *layering_open(int state_folder, struct workspace *workspace,
                               const struct layering_settings *settings, struct error *error);
void layering_close(struct layering *layering);
/* The host folder that scripts must be able to read, or NULL. */
const char *layering_git_objects(const struct layering *layering);
/* If not, there is nothing to prepare. */
bool layering_is_used(const struct layering *layering);

/* Refresh the workspace just before. */
bool layering_prepare(const struct layering *layering, const char *id, struct error *error);
/* Adds the host folders to lay over the workspace, top first. */
void layering_list(const struct layering *layering, const char *id, struct strings *folders);
/*
 * As held_collect, but scratch goes to its layer if `trusted`, and Git's changes are checked. Where
 * either fails the rest is still held, and a note tells the proposer why.
 */
bool layering_collect(const struct layering *layering, struct held *held, struct finished_run run,
                      bool trusted, struct changes *changes, struct strings *notes,
                      struct error *error);
/* Removes what was prepared for the run. */
void layering_finish(const struct layering *layering, const char *id);

/* Finds a plain path as a script would, in the scratch layer or else the workspace. */
bool layering_find(const struct layering *layering, const char *path, struct tree_node *node,
                   struct error *error);
