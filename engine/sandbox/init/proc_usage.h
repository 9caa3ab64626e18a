/* What a run's processes hold, as the kernel tells it. */
#pragma once

#include "engine/base/u64_map.h"
#include "engine/sandbox/kernel.h"

struct proc_usage_request {
    bool exact;        /* slower; otherwise a page counts once for each process that shares it */
    bool memory_files; /* may the script have made any? */
    const char *disk;  /* the run's folder, if what is written there lands on disk; else NULL */
    struct progress_hook progress; /* called often; reading goes on whatever it says */
    const struct u64_map *only;    /* the processes to count, by id; NULL for all */
};

struct proc_usage {
    int64_t processes; /* that have memory */
    int64_t threads;
    int64_t faults; /* of all processes so far, in bytes */

    int64_t anonymous;    /* with swap and page tables */
    int64_t memory_files; /* memfds and System V segments, mapped or not */
    int64_t dev_shm;
    int64_t sockets;
    int64_t pipes; /* a rough count leaves out processes with few descriptors */
    /*
     * In an exact count, the shared memory that only a mapping leads to: what live processes have
     * touched of it, and its full size. In a rough one, all that is touched, files included.
     */
    int64_t mapped;
    int64_t mapped_size;

    int64_t nameless_on_disk; /* files that were removed and are still open */
};

/* In a sandbox's init, which leaves itself out. */
struct proc_usage proc_usage_read(struct proc_usage_request request);
/* The sum of its kinds of memory. Files outside /dev/shm belong to the disk limit. */
int64_t proc_usage_memory(const struct proc_usage *usage);
/* Calls `visit` for each thread of the script that is not asleep. */
void proc_usage_each_busy_thread(bool (*visit)(int thread));

/* Fields of /proc/PID/stat, counted from the one after the program's name. */
enum {
    STAT_STATE = 0,
    STAT_PARENT = 1,
    STAT_FAULTS = 7,
    STAT_CHILDRENS_FAULTS = 8,
    STAT_USER_TIME = 11,
    STAT_SYSTEM_TIME = 12,
    STAT_THREADS = 17,
    STAT_RESIDENT = 21
};
/* The text from that field on; "" if `stat` is NULL. */
const char *proc_stat_field(const char *stat, int field);

struct tcp_listener {
    uint64_t inode;
    int port;
    int family;
    uint32_t address[4];
    pid_t pid; /* not filled in here */
};

struct tcp_listeners {
    struct tcp_listener *items;
    size_t count;
};

void proc_usage_listeners(struct tcp_listeners *listeners);
