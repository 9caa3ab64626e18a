/* The small files in which Git keeps its state, in memory, and which of them a run may change. */
#pragma once

#include "engine/workspace/git/stand_in/repository.h"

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

struct git_file {
    char *path;
    struct buffer content;
    int64_t mode;
    struct timespec modified;
};

/* In tree order. */
struct git_files {
    struct git_file *items;
    size_t count;
};

#define OWNED_GIT_FILES OWNED(git_files_free)

void git_files_free(struct git_files *files);
struct git_file *git_files_find(const struct git_files *files, const char *path);
/* Never NULL: a missing file is empty. */
const struct buffer *git_files_content(const struct git_files *files, const char *path);
bool git_files_have_below(const struct git_files *files, const char *folder);
/* Adds or replaces a file. A new one has no mode, and neither has a time. */
struct git_file *git_files_set(struct git_files *files, const char *path, const char *data,
                               size_t size);
/* The path and all below it. */
void git_files_remove(struct git_files *files, const char *path);
void git_files_copy(struct git_files *to, const struct git_files *from);
/* Adds, in tree order, the paths that only one has or where the bytes differ. */
void git_files_compare(const struct git_files *left, const struct git_files *right,
                       struct strings *paths);

/* As a bundle. */
bool git_files_write(const struct git_files *files, int bundle, struct error *error);
bool git_files_read(struct git_files *files, int bundle, struct error *error);
/*
 * From the real files to what a run is shown: logs lose their credentials, and since each file
 * costs every run, tags and remote branches are packed and the latter lose their logs.
 */
void git_files_present(struct git_files *files);
