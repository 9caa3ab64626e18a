/*
 * A session's processes, and whose each is. Every command has a cgroup namespace of its own, which
 * all that it starts inherits and no script can leave. That namespace's inode is its mark.
 */
#pragma once

#include "engine/sandbox/init/proc_usage.h"
#include "engine/sandbox/session.h"

struct census_entry {
    pid_t pid;
    pid_t parent;
    ino_t mark; /* 0 if the kernel does not tell */
    int64_t threads;
    int64_t memory;
    int64_t cpu_ms;
    uint64_t name; /* a fingerprint */
};

/* Without init, and without zombies. */
struct census {
    struct census_entry *items;
    size_t count;
};

#define OWNED_CENSUS OWNED(census_free)

/* Leaves out `spare`, unless that is 0. */
struct census census_take(pid_t spare);
void census_free(struct census *census);
/* Of a process or a thread. */
ino_t census_mark(pid_t thread);
/* The mark is no other's for as long as this descriptor is open. */
int census_hold_mark(pid_t process, ino_t *mark);
/* Is it alive and not stopped, with no signal on its way? */
bool census_is_undisturbed(pid_t process);
/* Signals the processes that have this mark now, and returns how many there were. */
int census_kill(ino_t mark, int signal);
/* How much a process, and the children that it has waited for, wrote to files; or -1. */
int64_t census_written(pid_t process);
/* Changes whenever a process or thread is made. */
int64_t census_last_pid(void);

/* Replaces the list with the present one, in which each has the id of a process that holds it, or
 * 0. */
void census_listeners(const struct census *census, struct tcp_listeners *listeners);
/* Changes when the set of processes or ports does. It is 0 for none of either. */
uint64_t census_fingerprint(const struct census *census, const struct tcp_listeners *listeners);
void census_describe(const struct census *census, const struct tcp_listeners *listeners,
                     struct session_status *status);
