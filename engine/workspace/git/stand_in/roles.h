/* Which of Git's files a run may change. */
#pragma once

#include "engine/workspace/git/stand_in/repository.h"
#include "engine/workspace/git/state.h"

enum git_role {
    GIT_FOREIGN,   /* neither shown nor kept: settings, hooks, and whatever is unknown */
    GIT_IGNORED,   /* the same, but not worth telling the proposer */
    GIT_SHOWN,     /* shown and never kept */
    GIT_OBJECT,    /* kept once it has been checked, if something needs it */
    GIT_REF,       /* kept by its value, wherever that is stored */
    GIT_INDEX,     /* kept by its entries */
    GIT_LOG,       /* kept along with other changes */
    GIT_PSEUDOREF, /* likewise */
    GIT_STATE,     /* kept */
    GIT_SEQUENCER, /* kept with a warning, since it can list commands to run */
};

/* Paths are relative to a plain .git folder. */
enum git_role git_role_of(const char *path);
/* Does each worktree have its own? */
bool git_is_per_worktree(const char *path);

/* As a bundle. */
bool git_files_write(const struct git_files *files, int bundle, struct error *error);
bool git_files_read(struct git_files *files, int bundle, struct error *error);
/*
 * From the real files to what a run is shown: logs lose their credentials, and since each file
 * costs every run, tags and remote branches are packed and the latter lose their logs.
 */
void git_files_present(struct git_files *files);
/* Adds, in tree order, the paths that only one has or where the bytes differ. */
void git_files_compare(const struct git_files *left, const struct git_files *right,
                       struct strings *paths);
/*
 * Adds what `git update-index -z --index-info` takes to get from one to the other, the paths that
 * this stages, and a line with each new object.
 */
void index_file_difference(const struct index_file *from, const struct index_file *to,
                           struct buffer *index_info, struct strings *paths,
                           struct buffer *objects);
