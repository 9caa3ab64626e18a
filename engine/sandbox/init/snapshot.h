/* Finds what a run changed where no overlay can be mounted, so that it writes into a plain copy. */
#pragma once

#include "engine/sandbox/overlay.h"

struct snapshot_entry {
    char *path;
    mode_t mode;
    ino_t inode;
    struct timespec accessed;
    mode_t mode_now; /* 0 until it is found again */
};

/* How a folder stood before a run that writes straight into it. */
struct snapshot {
    struct snapshot_entry *items; /* in tree order */
    size_t count;
    struct timespec latest; /* every change after the snapshot is later than this */
    bool in_memory;
};

bool snapshot_take(int folder, struct snapshot *snapshot, struct error *error);
bool snapshot_is_older(const struct snapshot *snapshot, const struct stat *status);
/* Adds the entries that turn the folder as it was into the folder as it is. */
bool snapshot_bundle(struct snapshot *snapshot, int folder, struct bundle_writer *writer,
                     struct error *error);
