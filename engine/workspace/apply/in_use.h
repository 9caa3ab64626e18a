/* Whether another process has a file open for writing, mapped for writing, or locked. */
#pragma once

#include "engine/base/tree.h"
#include "engine/base/u64_map.h"

/* Starts zeroed. /proc is read once, if at all. */
struct in_use {
    struct u64_map written; /* the inodes that /proc shows writers of; the owner frees it */
    bool listed;
};

/* `node` is a regular file. */
bool in_use_check(struct in_use *in_use, const struct tree_node *node);
/* For a side file such as X-wal, the path of its database, which the caller frees. Else NULL. */
char *in_use_database_of(const char *path);
