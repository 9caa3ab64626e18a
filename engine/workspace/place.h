/* What stands at a path in an untrusted tree, found without following a link. */
#pragma once

#include "engine/base/tree.h"
#include "engine/model/change.h"

/* A keep's temporary names start so. They are no part of the workspace. */
#define STAGED_PREFIX ".signoff-staged-"

/* Declares a node that owns its folder. */
#define OWNED_PLACE(name) OWNED(place_close) struct tree_node name = {.folder = -1}

/*
 * Where nothing stands, the status is zeroed, and the folder is -1 if that is missing too. A `top`
 * of -1 is an empty tree. The node borrows the path.
 */
bool place_find(int top, const char *path, struct tree_node *place, struct error *error);
void place_close(struct tree_node *place);

/* Opens a regular file or a folder to read. Sets errno on failure. */
int place_open(const struct tree_node *place);
/* A link's target, which the caller frees; NULL, with errno, on failure. */
char *place_target(const struct tree_node *place);
/*
 * When an open folder was made, in nanoseconds, or 0 if that is unknown. Unlike its inode's number,
 * this tells it from a later folder of the same name.
 */
int64_t place_birth(int folder);
/* Has this process all the access in `wanted` (R_OK and so on)? */
bool place_allows(const struct tree_node *place, int wanted);
