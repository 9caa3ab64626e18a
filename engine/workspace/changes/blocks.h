/*
 * Of a large file, a change set holds only the blocks that differ. What both sides share is a hole
 * in each, and is read from the workspace's file when a side is needed. The hash of that side then
 * decides whether the result is the file that was shown.
 */
#pragma once

#include "engine/workspace/changes/changeset.h"

/* With less in common both sides are held whole, and outlast any edit of the workspace. */
enum { SHARING_WORTH = 4 << 20 };

/* These fill an empty list, and leave it so where too little would be saved. */
bool blocks_find_shared(const struct extents *before, const struct extents *after,
                        struct shared_runs *shared, struct error *error);
void blocks_share_all(int64_t size, struct shared_runs *shared);

int64_t blocks_shared_size(const struct shared_runs *shared);
/* Fills an empty list with what is to be held of one side. */
void blocks_omit_shared(const struct extents *whole, const struct shared_runs *shared,
                        enum side side, struct extents *held);

/*
 * Makes an empty file, open to read and write, hold one side of a regular file. `top` is the
 * workspace. Fails with ESTALE if that no longer has the blocks that were not held.
 */
bool blocks_rebuild(const struct changeset *set, const struct delta *delta, enum side side, int top,
                    int file, struct error *error);
/* The same as a nameless file to read. A large one lies on the disk of `folder` (or -1). */
int blocks_open(const struct changeset *set, const struct delta *delta, enum side side, int folder,
                struct error *error);
