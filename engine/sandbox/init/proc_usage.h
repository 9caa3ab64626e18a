/* What a run's processes hold, as the kernel tells it. */
#pragma once

#include <stdint.h>

#include "engine/sandbox/init/twin.h"

struct census_request {
    bool exact;         /* slower; otherwise a page counts once for each process that shares it */
    bool memory_files;  /* may the script have made any? */
    const char *disk;   /* the run's folder, if what is written there lands on disk; else NULL */
    struct pacer pacer; /* called often; a census goes on whatever it says */
};

struct census {
    int64_t processes; /* that have memory */
    int64_t threads;
    int64_t faults; /* of all processes so far, in bytes */

    int64_t anonymous;    /* with swap and page tables */
    int64_t memory_files; /* memfds and System V segments, mapped or not */
    int64_t dev_shm;
    int64_t sockets;
    int64_t pipes; /* a rough census leaves out processes with few descriptors */
    /*
     * In an exact census, the shared memory that only a mapping leads to: what live processes have
     * touched of it, and its full size. In a rough one, all that is touched, files included.
     */
    int64_t mapped;
    int64_t mapped_size;

    int64_t nameless_on_disk; /* files that were removed and are still open */
};

/* In a sandbox's init, which leaves itself out. */
struct census census_take(struct census_request request);
/* The sum of its kinds of memory. Files outside /dev/shm belong to the disk limit. */
int64_t census_memory(const struct census *census);
/* Calls `visit` for each thread of the script that is not asleep. */
void census_each_busy_thread(bool (*visit)(int thread));
