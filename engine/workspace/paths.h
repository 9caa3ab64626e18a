/* Relative paths: their order, sets of them, and globs. */
#pragma once

#include "engine/workspace/workspace.h"

/* Tree order: a folder comes directly before all that is below it. */
int path_compare(const char *left, const char *right);
/* Is `path` the folder itself, or below it? */
bool path_within(const char *folder, const char *path);
/* `folder` may be "". The caller frees the result. */
char *path_join(const char *folder, const char *name);

/* In an array in tree order of structs that start with a path: the first that is not before `path`.
 */
size_t path_position(const void *items, size_t count, size_t item_size, const char *path);

/* A cover is a list in tree order in which no path lies below another. */
bool cover_holds(const struct strings *cover, const char *path);
void cover_add(struct strings *cover, const char *path);
/* Removes the path and those below it. */
void cover_remove(struct strings *cover, const char *path);

/* As globs_match, but a folder above the path does not count. */
bool globs_match_exactly(const struct strings *globs, const char *path);
/* Does one of the globs spell out a way into this folder? */
bool globs_lead_into(const struct strings *globs, const char *folder);

/* For built-in tables: matches the path's last parts, in any case unless the glob has a capital. */
bool glob_matches_end(const char *glob, const char *path);
