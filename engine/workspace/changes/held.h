/*
 * Change sets that await a second look, and what undoing them takes. All state is on disk, under
 * held/ in the state folder, so these slow calls can run in a task. Call those that write to the
 * workspace (keep, undo) one at a time. Refresh the workspace just before a collect or a keep.
 */
#pragma once

#include "engine/model/change.h"
#include "engine/workspace/workspace.h"

struct held;
struct changeset;

enum held_state { HELD_UNKNOWN, HELD_WAITING, HELD_KEPT, HELD_UNDONE };
enum side { SIDE_BEFORE, SIDE_AFTER };

/* Finishes or rolls back whatever a crash cut short. Borrows the workspace. */
struct held *held_open(int state_folder, struct workspace *workspace, struct error *error);
/* For another process, while the gate has it open: touches nothing. */
struct held *held_attach(int state_folder, struct workspace *workspace, struct error *error);
void held_close(struct held *held);

/* What a draft's changes are a step from, which is not always the workspace as it is now. */
struct prior_tree {
    int top;
    const struct strings *removed; /* each path that went, also below a folder that did */
    /* As node_find. */
    bool (*find)(void *context, const char *path, struct tree_node *node, struct error *error);
    bool (*is_in_workspace)(void *context, const char *path); /* or does a set hold it? */
    /* Is this, which was found, other than what the draft had there? */
    bool (*is_disturbed)(void *context, const char *path, const struct file_state *found);
    bool (*is_scratch)(void *context, const char *path);
    void *context;
};

struct finished_run {
    const char *id; /* a plain file name */
    int written;    /* the untrusted bundle from the outcome, or -1 */
    int inputs;     /* without a workspace, the bundle that the folder began as; or -1 */
    const struct run_view *view;
    const struct prior_tree *prior;  /* for a draft; else NULL */
    struct git_changes *git_changes; /* stands for what was written to .git; its deltas are taken */
};

/* Works out what really changed, sorted by path, and stores it unless that is nothing. */
bool held_collect(struct held *held, const struct finished_run *run, struct changes *changes,
                  struct error *error);
enum held_state held_state(struct held *held, const char *id);
/* The content of one changed regular file, as a file to read. May fail with ESTALE: blocks.h. */
int held_open_file(struct held *held, const char *id, const char *path, enum side side,
                   struct error *error);
/* The whole change set as patch(1) applies it with -p1, as a file to read. */
int held_patch(struct held *held, const char *id, struct error *error);

struct applied {
    struct strings paths;     /* the changes that took effect */
    struct strings conflicts; /* if there are any, nothing did */
    bool in_use;              /* another process is using those, rather than having changed them */
};

extern const struct schema applied_schema;

/*
 * Keeps the chosen paths with all below them (all, if `chosen` is NULL), wholly or not at all.
 * After a conflict or a failure the changes still wait. Without a workspace nothing is written, and
 * held_kept_bundle then gives the kept files.
 *
 * Keeping and undoing can be repeated. The paths that they give include those kept early.
 */
bool held_keep(struct held *held, const char *id, const struct strings *chosen,
               struct applied *applied, struct error *error);
/* The same, while the other changes go on waiting. */
bool held_keep_early(struct held *held, const char *id, const struct strings *chosen,
                     struct applied *applied, struct error *error);
int held_kept_bundle(struct held *held, const char *id, struct error *error);
bool held_undo(struct held *held, const char *id, struct applied *applied, struct error *error);

/* Quick: is a keep or an undo under way, or cut short? If so, the workspace may be half changed. */
bool held_is_unsettled(const struct held *held);
/* Waits for the one under way, and finishes or rolls back one that was cut short. */
bool held_settle(struct held *held, struct error *error);
/* As held_settle, and none begins until the descriptor that this returns is closed. */
int held_pause(struct held *held, struct error *error);
/* Adds the path of each delta that has been kept, even if undone since. Quick where none has. */
bool held_list_kept(struct held *held, const char *id, struct strings *paths, struct error *error);
/* For a set that is stored. The caller frees it. */
bool held_load(struct held *held, const char *id, struct changeset *set, struct error *error);
/*
 * Did a keep or an undo that gave no answer take effect? If so, this gives its answer. `goal` is
 * the state that it leads to. Quick where it did not.
 */
bool held_took_effect(struct held *held, const char *id, enum held_state goal,
                      struct applied *applied);

/* Gives up the changes that wait. If some were kept early, the set becomes HELD_KEPT. */
bool held_discard(struct held *held, const char *id, struct error *error);
/* Forgets a change set, which can then not be undone; also one that was never wholly stored. */
bool held_drop(struct held *held, const char *id, struct error *error);
/* Drops the sets that were last changed before a time (as from clock_now), but for those spared. */
bool held_prune(int state_folder, int64_t before, const struct strings *spared,
                struct error *error);
