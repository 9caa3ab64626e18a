/* Untrusted trees, reached by descriptor: no link is followed, and depth is no limit. */
#pragma once

#include <sys/stat.h>

#include "engine/base/error.h"

enum file_type { FILE_NONE, FILE_REGULAR, FILE_FOLDER, FILE_SYMLINK, FILE_SPECIAL };

struct tree_node {
    int folder; /* open during the visit */
    const char *name;
    const char *path; /* from the top of the walk */
    struct stat status;
};

/* FILE_NONE if its status is zeroed. */
enum file_type tree_node_type(const struct tree_node *node);

enum tree_step { TREE_CONTINUE, TREE_SKIP /* do not enter this folder */, TREE_FAIL };

typedef enum tree_step tree_visitor(void *context, const struct tree_node *node,
                                    struct error *error);

/*
 * Visits all below an open folder in sorted order: `enter` before a folder's contents and `leave`
 * (or NULL) after them. A name that vanishes meanwhile is passed over.
 */
bool tree_walk(int top, tree_visitor *enter, tree_visitor *leave, void *context,
               struct error *error);

/* The same walk, a name at a time. Step only while it is not over, and no step has failed. */
struct tree_walk;
struct tree_walk *tree_walk_begin(int top, tree_visitor *enter, tree_visitor *leave, void *context,
                                  struct error *error);
bool tree_walk_is_over(const struct tree_walk *walk);
bool tree_walk_step(struct tree_walk *walk, struct error *error);
void tree_walk_free(struct tree_walk *walk);

/* Is it relative, with no empty, "." or ".." part? */
bool tree_path_is_plain(const char *path);
/* Does this errno say that nothing is at a path, or that no real folder leads there? */
bool tree_is_absent(int error_number);
/* Opens the folder that holds a plain path (with O_PATH) and sets *name to its last part. */
int tree_open_parent(int top, const char *path, bool make_missing, const char **name,
                     struct error *error);
