/*
 * A draft as its own process sees it. That process is made of these parts:
 *
 *   process.c    its loop, and the steps of each request
 *   mirror.c     opens it, and marks in the index whatever either side's events name
 *   reconcile.c  a pass over what is marked: decides what each path is to have, and counts
 *   sides.c      looks at a path on one side, and tells whether it has changed
 *   survey.c     at a later start, walks the draft while the workspace is walked
 *   transfer.c   the only code that puts anything in the draft, or removes it
 *   sets.c       the sets that wait, and what becomes of them
 *   store.c      the only code that takes anything from it, as a new set
 *   scratch.c    lists and bounds scratch, and gives a new draft its first
 *   overlays.h   what is too large to copy
 */
#pragma once

#include "engine/workspace/apply/in_use.h"
#include "engine/workspace/changes/held.h"
#include "engine/workspace/draft/index.h"
#include "engine/workspace/draft/overlays.h"
#include "engine/workspace/draft/protocol.h"
#include "engine/workspace/git/repositories.h"
#include "engine/workspace/secrets/secret_scan.h"

#define DRAFT_INPUTS "inputs" /* in its folder: what a draft of nothing follows */

/* Paths for a note: the first few, and how many there are. */
struct path_sample {
    struct strings first;
    int64_t count;
};

/* How much a pass waits for. */
enum pass_kind {
    PASS_UNASKED, /* leaves a workspace file that is being written, or has only just been made */
    PASS_ASKED,   /* takes all as it is */
};

struct mirror {
    const struct draft_setup *setup;
    struct draft_index index;
    int folder;  /* the draft's own, locked */
    int staging; /* in that; out of the script's reach */
    int state;
    int old_layer; /* locked while its scratch is carried over; else -1 */
    char *root;
    char *mount_point;

    struct mirror_side {
        int top;
        const struct draft_entry *open_entry; /* the folder that was used last */
        int open_folder;
    } sides[DRAFT_SIDES];

    /* A draft of nothing follows a private folder of its inputs, with what was kept of it. */
    struct workspace *followed;
    struct workspace *workspace; /* the same, unless it is one of nothing */
    struct held *held;
    struct scan_listener listener;
    uint32_t walk;           /* counts the whole walks of the workspace */
    struct u64_map secrets;  /* from each inode that has been a secret, to its content_key then */
    struct strings withheld; /* the path set of those that the scan no longer hides */

    struct repositories *repositories; /* with --git, once the first copy is made; else NULL */
    struct strings met;                /* each .git that they have yet to be told of */
    struct git_ignores *ignores;       /* with --scratch-ignored; else NULL */

    struct draft_overlays overlays;

    struct watcher *watcher; /* of the draft; or NULL */
    struct survey *survey;   /* until the first pass, or the first event; else NULL */
    bool is_unwatched;       /* in some part, so that it is walked each time */
    struct {
        struct draft_entry **items;
        size_t count;
    } unlocked;
    struct {
        struct waiting_set **items;
        size_t count;
    } sets; /* the oldest first */

    bool is_new;     /* the first copy is under way, where no script can see it */
    bool is_resumed; /* the draft has not been looked at yet, so nothing in it is news */
    int64_t version;
    int64_t git_version;
    int64_t attributed_git_version;
    struct strings git_authors; /* of what is unkept there */
    int64_t scratch_bytes;      /* at the last COLLECT */

    /* Of the pass at hand. */
    bool is_updating;
    enum pass_kind kind;
    bool wants_another;
    bool has_failed;
    struct error failure; /* the first */
    struct in_use in_use;
    struct draft_progress progress;
    char step_name[48]; /* of the node that sets_find_step gave last */

    /* For the next answer. */
    struct path_sample conflicts;
    struct path_sample taken_out;
    struct strings notes;

    void (*on_workspace_edit)(void *context);
    void (*on_progress)(void *context);
    void *context;
};

/* mirror.c. The caller has set `setup` and the handlers. It lasts as long as the process. */
bool mirror_open(struct mirror *mirror, struct loop *loop, struct error *error);
/* Marks what has been written to the draft up to now. */
bool mirror_read_events(struct mirror *mirror, struct error *error);
/*
 * Brings the draft up to the workspace, and does all else that is marked. It goes on past a path
 * that fails, which stays marked.
 */
bool mirror_update(struct mirror *mirror, enum pass_kind kind, struct error *error);
/* After that. */
bool mirror_follow_git(struct mirror *mirror, struct error *error);
/* Ends a piece of work: puts back the modes that it changed, and stores the index. */
bool mirror_rest(struct mirror *mirror, struct error *error);

/* reconcile.c */
void reconcile(struct mirror *mirror);
enum path_class reconcile_classify(struct mirror *mirror, const struct draft_entry *entry,
                                   bool is_folder);

/* sides.c. A descriptor that these give, also in a node, is borrowed until the next call. */
int side_folder(struct mirror *mirror, struct draft_entry *folder, enum draft_side side, int access,
                struct error *error);
void side_forget_folders(struct mirror *mirror);
void side_watch(struct mirror *mirror, int folder, const char *path);
/* As node_find. The node's path is its name. */
bool side_find(struct mirror *mirror, struct draft_entry *entry, enum draft_side side,
               struct tree_node *node, struct error *error);
/* Lets the owner of the draft's file do this (S_IRUSR and so on) until side_lock_again. */
bool side_unlock(struct mirror *mirror, struct draft_entry *entry, int access, struct error *error);
void side_lock_again(struct mirror *mirror);
struct sighting sighting_of(const struct stat *status);
/* The same, with the mode that it has when it is not unlocked. */
struct sighting sighting_in_draft(const struct draft_entry *entry, const struct stat *status);
/* Has a power cut taken data from a file that was given, which nobody has written since? */
bool entry_is_cut_short(const struct draft_entry *entry, const struct stat *status);
bool stamps_match(uint64_t left, uint64_t right);
/* Stands for a regular file's content under any name. */
uint64_t content_key(const struct stat *status);
/* Brings `now` up to date, and sets *moved if that is news. */
bool side_look(struct mirror *mirror, struct draft_entry *entry, enum draft_side side, bool *moved,
               struct error *error);
void side_hash(struct mirror *mirror, struct draft_entry *entry, enum draft_side side);
bool side_equals(struct mirror *mirror, struct draft_entry *entry, enum draft_side side,
                 const struct draft_version *version);
bool sides_agree(struct mirror *mirror, struct draft_entry *entry);
bool side_is_changed(struct mirror *mirror, struct draft_entry *entry, enum draft_side side);
/* Hashes the base while a side still has it. */
void side_learn_base(struct mirror *mirror, struct draft_entry *entry);

/* survey.c. Between the first two, nothing else may use the watcher. */
void survey_begin(struct mirror *mirror);
void survey_finish(struct mirror *mirror);
void survey_forget(struct mirror *mirror);
/* NULL where it does not know. */
const struct stat *survey_status(const struct mirror *mirror, const struct draft_entry *entry);
bool survey_has_listed(const struct mirror *mirror, const struct draft_entry *folder);

/* transfer.c. These leave the entry as it is where a file has changed since it was looked at. */
enum transfer_result { TRANSFER_FAILED, TRANSFER_DONE, TRANSFER_LATER, TRANSFER_IN_THE_WAY };

/* Gives the draft what the workspace has, which becomes the base. */
enum transfer_result transfer_from_workspace(struct mirror *mirror, struct draft_entry *entry,
                                             bool overwrites, struct error *error);
/* Gives it another file, such as one that a set holds. The base stays. */
enum transfer_result transfer_from_node(struct mirror *mirror, struct draft_entry *entry,
                                        const struct tree_node *node, struct error *error);
/* After a kill: finds out whether the last transfer was made. */
void transfer_recover(struct mirror *mirror);

/* sets.c */
bool sets_load(struct mirror *mirror, struct error *error);
/* Makes what has been kept the base. No keep may be under way. */
bool sets_advance(struct mirror *mirror, struct error *error);
/* Finds the version that a step holds, as a file in the staging folder. Close the node. */
bool sets_find_step(struct mirror *mirror, struct draft_entry *entry, struct tree_node *node,
                    struct error *error);
/* Did that fail because the set no longer holds the file? */
bool sets_lack_step(const struct error *failure);
/* Adds the set that has just been stored in held/. */
bool sets_add(struct mirror *mirror, const char *id, struct error *error);
/* Gives a set's steps up. Marks them to be taken out unless they stay. */
void sets_release(struct mirror *mirror, const char *id, bool stays);
void sets_list(const struct mirror *mirror, struct strings *ids);
/* Forgets the released sets for good, once they have been taken out. */
bool sets_sweep(struct mirror *mirror, struct error *error);
void authors_add(struct strings *authors, const char *author);

/* store.c. Fills the reply's `stored` and `changes`. A failure is a refusal. */
bool store_set(struct mirror *mirror, const struct draft_request *request,
               struct draft_reply *reply, struct error *error);

/* scratch.c */
bool scratch_seed(struct mirror *mirror, struct error *error);
/* Removes 0.1.0's layer, if it was carried over. */
void scratch_forget_layer(struct mirror *mirror);
/* Chooses the scratch that holds what was moved there from a path that is now deleted. */
void scratch_choose_moved(struct mirror *mirror);
bool scratch_choose(struct mirror *mirror, const struct strings *paths, struct error *error);
void scratch_choose_none(struct mirror *mirror);
/* Lists what was written, or marks it to be taken out if it is not to last. */
void scratch_review(struct mirror *mirror, bool distrusted, struct strings *written);
/* Puts in `paths` the outermost ones of scratch that hold anything of the draft's own. */
void scratch_list(struct mirror *mirror, struct strings *paths);
/* Has the scratch of 0.1.0 anything here, which is yet to be carried over? */
bool scratch_awaits_layer(const struct mirror *mirror, const struct draft_entry *entry);
void scratch_mark_all(struct mirror *mirror);
