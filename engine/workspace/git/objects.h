/* Moving objects, Git's own and those of LFS, between the common folders of repositories. */
#pragma once

#include "engine/base/text.h"
#include "engine/base/tree.h"

/* Each is a common folder, or -1 for an empty one. No link in them is followed. */
struct object_transfer {
    int from;
    int to;
    int known;      /* what this has is not copied either */
    int64_t since;  /* as from clock_now: a folder that has not changed since is passed over */
    int64_t copied; /* counts files */
};

/* Makes copies that share no inode, and no data that either side could change. */
bool objects_copy(struct object_transfer *transfer, struct error *error);
/* Removes each file among the objects that was made or changed at that time or later. */
bool objects_remove_changed(int folder, int64_t since, struct error *error);
/* Removes the objects that `known` lacks, but for those that a running git may have just written.
 */
bool objects_prune(int folder, int known, struct error *error);
/* Gives `visit` each object's file, with its path from the common folder. */
bool objects_walk(int folder, tree_visitor *visit, void *context, struct error *error);
bool objects_is_lfs(const char *path);
