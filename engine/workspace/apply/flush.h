/* Makes a batch of writes durable with few syncs: file by file for a few, else disk by disk. */
#pragma once

#include <sys/types.h>

#include "engine/base/memory.h"

struct flushed {
    int fd;
    dev_t device;
    ino_t inode;
};

/* Starts zeroed. */
struct flush {
    struct flushed *items;
    size_t count;
    bool whole_disks;
};

#define OWNED_FLUSH OWNED(flush_free)

void flush_free(struct flush *flush);
/* Notes a file that is open to write, or a folder, which may be open with O_PATH. */
bool flush_add(struct flush *flush, int fd, struct error *error);
/* Syncs what was noted, and forgets it. */
bool flush_finish(struct flush *flush, struct error *error);
