/* Relative paths: their order, and sets of them. */
#pragma once

#include "engine/base/file.h"

/* Tree order: a folder comes directly before all that is below it. */
int path_compare(const char *left, const char *right);
/* `folder` may be "". The caller frees the result. */
char *path_join(const char *folder, const char *name);

/* In an array in tree order of structs that start with a path: the first that is not before `path`.
 */
size_t path_position(const void *items, size_t count, size_t item_size, const char *path);

/* A set is a list in tree order in which no path lies below another. */
bool path_set_holds(const struct strings *set, const char *path);
void path_set_add(struct strings *set, const char *path);
/* Removes the path and those below it. */
void path_set_remove(struct strings *set, const char *path);
