/* The memory limit as the kernel enforces it, where a cgroup v2 has been delegated to signoff. */
#pragma once

#include <sys/types.h>

#include "engine/model/run.h"

/*
 * In the engine: asks the user's systemd, if any, for a delegated scope that holds the launcher
 * alone, and waits a short while. Nothing is reported: the launcher uses what it then finds.
 */
void cgroup_request_scope(pid_t launcher);
/*
 * In the launcher: opens the delegated cgroup, ready for children, or returns -1. A cgroup that
 * holds any other program is never ours.
 */
int cgroup_claim(void);

/*
 * One sandbox's cgroup. The kernel charges it for the run's files too, which belong to the disk
 * limit. So the memory limit is a memory.high that moves with them: there the kernel holds the run
 * back and init ends it. memory.max is the sum of both limits.
 */
struct cgroup {
    int folder; /* or -1 */
    int high;
    int max;
    int procs;
    int64_t earlier_kills; /* for memory, before the present command */
};

/* With `dies_whole`, a kill by the kernel at memory.max takes every process. */
bool cgroup_make(struct cgroup *cgroup, int claimed, const char *name, const struct limits *limits,
                 bool dies_whole, struct error *error);
bool cgroup_hold_at(const struct cgroup *cgroup, uint64_t bytes);
bool cgroup_set_limits(const struct cgroup *cgroup, const struct limits *limits);
/* Moves the caller in, by the right of whoever made the cgroup. Slower than a fork into it. */
bool cgroup_join(const struct cgroup *cgroup, struct error *error);
int64_t cgroup_kills(const struct cgroup *cgroup);
/* All that it is charged for. */
int64_t cgroup_memory(const struct cgroup *cgroup);
/* How much of that is cache, or `files` bytes of files in a tmpfs. */
int64_t cgroup_file_memory(const struct cgroup *cgroup, int64_t files);
