/* What stands at a path in an untrusted tree, found without following a link. */
#pragma once

#include <stdint.h>

#include "engine/base/tree.h"

/* A keep's temporary names start so. They are no part of the workspace. */
#define STAGED_PREFIX ".signoff-staged-"

/* Declares a node that owns its folder. */
#define OWNED_NODE(name) OWNED(node_close) struct tree_node name = {.folder = -1}

/* Opens the top of a tree, whose own path is trusted. */
int node_open_top(const char *path, struct error *error);
/*
 * Where nothing stands, the status is zeroed, and the folder is -1 if that is missing too. A `top`
 * of -1 is an empty tree. The node borrows the path.
 */
bool node_find(int top, const char *path, struct tree_node *node, struct error *error);
void node_close(struct tree_node *node);

/* Opens a regular file or a folder to read. Sets errno on failure. */
int node_open(const struct tree_node *node);
/* A link's target, which the caller frees; NULL, with errno, on failure. */
char *node_target(const struct tree_node *node);
/*
 * When an open folder was made, in nanoseconds, or 0 if that is unknown. Unlike its inode's number,
 * this tells it from a later folder of the same name.
 */
int64_t node_birth(int folder);
/* Has this process all the access in `wanted` (R_OK and so on)? */
bool node_allows(const struct tree_node *node, int wanted);
