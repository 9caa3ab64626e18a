/* Finds out when a run has passed a limit, and holds the limits that the kernel does not. */
#pragma once

#include "engine/sandbox/folder.h"

struct watchdog {
    struct limits limits;
    const struct run_folder *folder;
    int cgroup; /* or -1 */
    bool has_memory_files;

    int64_t started;
    int64_t next_round;
    int64_t next_exact_count;
    int64_t crowded_since; /* when the process limit was reached, if it still is; else 0 */
    bool was_crowded;
    int64_t peak_memory;
};

void watchdog_start(struct watchdog *watchdog);
/* Milliseconds until it wants to look again. */
int watchdog_patience(const struct watchdog *watchdog);
/* The limit that has been passed, if it is time to look. */
enum stop_reason watchdog_check(struct watchdog *watchdog);
/* Looks now. `processes_left` says whether there is more to count than files. */
enum stop_reason watchdog_round(struct watchdog *watchdog, bool processes_left);

/* Plain words for the proposer, which the caller frees; NULL if the reason is no limit. */
char *limit_explain(enum stop_reason reason, const struct limits *limits);
