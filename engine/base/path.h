/* Paths as text, and following one by hand. */
#pragma once

#include "engine/base/text.h"

/* By spelling alone: the part of `path` below `folder`, "" for the folder itself, else NULL. */
const char *path_below(const char *folder, const char *path);
const char *path_name(const char *path);
/* What comes before the last "/", so "" for "/a". The caller frees it. */
char *path_parent(const char *path);
/* Without the "./" and the last "/" that a shell completes it with. The caller frees it. */
char *path_tidy(const char *path);
/*
 * The absolute path without links, also of a file that does not exist yet. The caller frees it.
 * `spellings` (or NULL) gets, for each link on the way, the path as it reads from where that lies.
 */
char *path_real(const char *path, struct strings *spellings);
/* The user's home folder, from $HOME or else the user database. */
const char *path_home(void);
/* `folder` may be "". The caller frees the result. */
char *path_join(const char *folder, const char *name);

/* Tree order: a folder comes directly before all that is below it. */
int path_compare(const char *left, const char *right);
/* Of structs in tree order that start with a path, the first that is not before `path`. */
size_t path_position(const void *items, size_t count, size_t item_size, const char *path);

/* A path set is a list in tree order in which each path stands for all below it too. */
bool path_set_holds(const struct strings *set, const char *path);
void path_set_add(struct strings *set, const char *path);
/* Removes the path and those below it. */
void path_set_remove(struct strings *set, const char *path);

/*
 * Resolves a path one name at a time, in the kernel's order. It touches no file: after each
 * PATH_DOWN the caller looks at `at`, in whichever tree it means, and reports a symlink there.
 */
struct path_walk {
    struct buffer at; /* "/a/b", or "" at the root */
    const char *rest; /* what is left, from the next "/" on; "" after the last name */
    int links;        /* how many were followed */
    char *storage;
};

enum path_step { PATH_END, PATH_DOWN, PATH_UP }; /* ".." at the root is PATH_UP, and stays there */

#define OWNED_PATH_WALK OWNED(path_walk_free)

/* A relative `path` starts in `folder`, which is absolute, has no link and no "/" at its end. */
struct path_walk path_walk_start(const char *folder, const char *path);
void path_walk_free(struct path_walk *walk);
enum path_step path_walk_next(struct path_walk *walk);
/* Says that `at` is a symlink. False, and nothing moves, past the kernel's limit of 40. */
bool path_walk_follow(struct path_walk *walk, const char *target);
/* Takes what is left by its spelling alone, and returns the absolute path. The caller frees it. */
char *path_walk_finish(struct path_walk *walk);
