/*
 * A repository's state: its files taken apart into values that can each be compared and merged by
 * themselves, however Git happens to store them. OWN is "" or "worktrees/NAME/".
 *
 *   OWN HEAD, refs/...     a ref's value, loose or packed
 *   OWN index/PATH         the path's entries in the index, as lines of "MODE OBJECT STAGE"
 *   OWN flags/PATH         their flags: letters for skipped, assumed unchanged and only intended
 *   config/KEY             a setting's values
 *   link/FOLDER/.git       the OWN of the worktree there
 *   shown/NAME             a file that only goes into a draft
 *   any other name         that file
 */
#pragma once

#include "engine/workspace/git/files.h"
#include "engine/workspace/git/index_file.h"

#define GIT_SYMBOLIC "ref: "
#define GIT_STASH_LOG "logs/refs/stash"
#define KEY_CONFIG "config/"
#define KEY_LINK "link/"
#define KEY_SHOWN "shown/"

enum git_kind {
    GIT_KIND_FOREIGN, /* a file that is not even read */
    GIT_KIND_WHOLE,   /* a file that is read, but is no value as it is */
    /* These only go in, but for harmless settings. */
    GIT_KIND_SHOWN,
    GIT_KIND_FLAGS,
    GIT_KIND_SETTING,
    /* These come out along with others. */
    GIT_KIND_LOG,
    GIT_KIND_PSEUDOREF,
    /* These are changes by themselves. */
    GIT_KIND_REF,
    GIT_KIND_ENTRY,
    GIT_KIND_LINK,
    GIT_KIND_STATE,
    GIT_KIND_SEQUENCER,
};

/* Of a file, by its path from the common folder. */
enum git_kind git_kind_of_file(const char *path);
enum git_kind git_kind_of_key(const char *key);
/* What follows OWN in a key or a file's path. */
const char *git_after_own(const char *path);
/* For such a rest: does each worktree have its own? */
bool git_belongs_to_worktree(const char *rest);
/* By the rules of git-check-ref-format(1). */
bool git_is_ref_name(const char *name);
bool git_is_object_name(const char *text, size_t length, size_t hash_size);

struct git_worktree {
    char *link; /* its `.git`, from the top */
    char *own;
};

struct git_worktrees {
    struct git_worktree *items;
    size_t count;
};

/* Where a repository is, as Git on one side sees it. */
struct git_layout {
    const char *top;
    char *folder;        /* the common one; absolute */
    const char *primary; /* the OWN that is taken apart even while it has no worktree */
    size_t hash_size;
    struct git_worktrees worktrees; /* any other is only shown, so that its branch stays taken */
};

bool git_layout_has(const struct git_layout *layout, const char *path);
/* All but the settings. */
bool git_state_read(const struct git_files *files, const struct git_layout *layout,
                    struct git_files *state, struct error *error);
/* Takes out of a script's state whatever could make Git run a program, unless `given` has it. */
void git_state_screen(struct git_files *state, const struct git_files *given);
void git_state_add_settings(struct git_files *state, const struct git_files *settings);
/* Takes one line of an index/PATH value. False at the end. */
bool git_state_take_entry(const char **lines, struct index_file_entry *entry);

/* What a new index is compared with, to save Git from reading files and trees again. */
struct git_index_model {
    const struct git_files *files;
    /* May set the status of an entry that has none. `like` is the model's, for the same content. */
    void (*describe)(void *context, const char *own, const struct index_file_entry *like,
                     struct index_file_entry *entry);
    void *context;
};

/*
 * Changes the files so that their state is changed so. A link becomes a file named as its key.
 * Files without a config are those of a new repository, and any index among them is written anew.
 */
bool git_state_write(struct git_files *files, const struct git_layout *layout,
                     const struct git_files *changes, const struct git_index_model *model,
                     struct error *error);
/* Adds each line of `lines` that neither `known` nor the log has. */
void git_log_extend(struct buffer *log, const char *lines, const char *known);
