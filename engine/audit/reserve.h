/*
 * Room held back on the state folder's disk, as a file that gives up its blocks when a write finds
 * the disk full. All state is that file's size, so these calls work in a task too.
 */
#pragma once

#include <stdint.h>

#include "engine/base/error.h"

#define RESERVE_FILE "reserve"

/* What room is wanted for. Each value is the number of bytes that such a use must leave. */
enum reserve_use {
    RESERVE_FOR_OUTPUT = 256 << 10,
    RESERVE_FOR_RECORD = 128 << 10,
    RESERVE_FOR_PRUNE = 0,
};

/* Takes back what room it can. Fails if there is too little to be sure of logging a run. */
bool reserve_refill(int state_folder, struct error *error);
/* After a write of `size` bytes failed so: was room made, so that it is worth another try? */
bool reserve_draw(int state_folder, enum reserve_use use, int64_t size,
                  const struct error *failure);
/* Fails unless the disk has this many bytes free, not counting the reserve. */
bool reserve_check_free(int state_folder, int64_t size, struct error *error);
