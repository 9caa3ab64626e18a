/* Named texts in memory: the small files in which Git keeps its state, or values taken from them.
 */
#pragma once

#include <time.h>

#include "engine/base/text.h"

enum { GIT_FILE_GONE = -1 }; /* the mode of a removal, in a list of changes */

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
/* Adds at the end, in any order; git_files_sort must follow. Of equal paths the last one stays. */
struct git_file *git_files_add(struct git_files *files, const char *path, const char *data,
                               size_t size);
void git_files_sort(struct git_files *files);

/* The same bytes and mode. NULL is the same as a removal. */
bool git_file_equal(const struct git_file *left, const struct git_file *right);
/* Adds, as git_files_add does, the change that makes a path be `to`, which may be NULL. */
void git_files_add_change(struct git_files *changes, const char *path, const struct git_file *to);
/* Fills an empty list with the changes that lead from one to the other. */
void git_files_difference(const struct git_files *from, const struct git_files *to,
                          struct git_files *changes);
void git_files_patch(struct git_files *files, const struct git_files *changes);
/* The file as it is once the changes are made, or NULL. */
const struct git_file *git_files_find_changed(const struct git_files *files,
                                              const struct git_files *changes, const char *path);

/* Writes a file below a folder by a rename, following no link, as Git does with its lock. */
bool git_file_put(int top, const char *path, const struct git_file *file, struct error *error);
bool git_text_put(int top, const char *path, const char *text, struct error *error);

bool git_files_save(const struct git_files *files, int folder, const char *name,
                    struct error *error);
/* A missing file is an empty list. */
bool git_files_load(struct git_files *files, int folder, const char *name, struct error *error);

/* Files of the host's that were read, or looked for, to tell cheaply when one has changed. */
struct git_sources {
    struct git_files stamps;
};

void git_sources_add(struct git_sources *sources, const char *path);
bool git_sources_changed(const struct git_sources *sources);

/* Does fnmatch(3) match the text with one of the globs, which end with NULL? */
bool git_matches(const char *const *globs, const char *text, int options);
