/* What a run's processes hold, as /proc tells it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct census_request {
    bool exact;        /* slower; otherwise a page counts once for each process that shares it */
    bool memory_files; /* has the script made any? */
    const char *disk;  /* the run's folder, if what is written there lands on disk; else NULL */
};

struct census {
    int64_t processes;
    int64_t threads;
    int64_t memory;
    int64_t nameless_on_disk; /* files that were removed and are still open */
};

/* In a sandbox's init, which leaves itself out. */
struct census census_take(struct census_request request);
