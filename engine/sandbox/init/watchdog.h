/* Finds out when a run has passed a limit, and holds the limits that the kernel does not. */
#pragma once

#include "engine/sandbox/cgroup.h"
#include "engine/sandbox/init/proc_usage.h"
#include "engine/sandbox/init/workdir.h"

/* What is known of a run's memory without a cgroup. */
struct memory_poll {
    struct proc_usage rough; /* of the last round */
    struct proc_usage exact; /* the last one */
    int64_t counted;         /* by that */
    int64_t growth;          /* at most, since then */
    int64_t next_exact;
    int64_t other_shared;   /* the host's shared memory, less the run's files */
    int64_t unmapped_shmem; /* the part of that which is taken to lie behind the run's mappings */
};

struct watchdog {
    struct limits limits;
    int store;
    const struct workdir *folder; /* NULL in a session, which has a disk guard of its own */
    const char *disk;             /* as in struct proc_usage_request */
    const struct cgroup *cgroup;
    int cpus;
    bool has_memory_files;

    int64_t started;
    int64_t next_round;
    int64_t halt_at; /* if this round is still counting then; 0 once the script is halted */
    int64_t next_walk;
    int64_t on_disk;             /* by the last walk */
    int64_t nameless_on_disk;    /* by the last round */
    int64_t process_limit_since; /* when the process limit was reached, if it still is; else 0 */
    bool met_process_limit;
    struct memory_poll poll;
    int64_t memory; /* at most, by the last round */
    int64_t peak_memory;
};

void watchdog_start(struct watchdog *watchdog);
/* Milliseconds until it wants to look again. */
int watchdog_timeout(const struct watchdog *watchdog);
/* The limit that has been passed, if it is time to look. */
enum stop_reason watchdog_check(struct watchdog *watchdog);
/* Looks now. `processes_left` says whether there is more to count than files. */
enum stop_reason watchdog_round(struct watchdog *watchdog, bool processes_left);
/* How much the files in the store take. */
int64_t watchdog_store_use(const struct watchdog *watchdog, bool *is_full);
