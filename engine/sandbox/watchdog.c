#include "engine/sandbox/watchdog.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <sys/vfs.h>
#include <time.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/sandbox/cgroup.h"
#include "engine/sandbox/kernel.h"

enum {
    SHORTEST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 250,
    PAUSE_PER_WORK = 50, /* so that watching takes about 2% of a CPU */
    CROWDED_MS = 1000,
    KIB = 1024,
};

struct census {
    const struct watchdog *watchdog;
    bool exact;
    int64_t threads;
    int64_t memory;
    int64_t mapped_shared;
    int64_t memory_files;
    int64_t nameless_on_disk;
    struct {
        struct stat *items;
        size_t count;
    } nameless;
};

static int64_t kilobytes(const char *text, const char *key)
{
    return MAX(kernel_number(text, key), 0) * KIB;
}

static bool is_new_nameless(struct census *census, const struct stat *file)
{
    list_each (seen, &census->nameless) {
        if (seen->st_ino == file->st_ino && seen->st_dev == file->st_dev)
            return false;
    }
    *list_add(&census->nameless) = *file;
    return true;
}

/* A file that has no name takes room all the same: a memfd in memory, a deleted file on disk. */
static void count_nameless(struct census *census, int thread)
{
    OWNED_FD int descriptors = openat(thread, "fd", O_RDONLY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(descriptors, &names, &ignored);
    list_each (name, &names) {
        struct stat file;
        char target[PATH_MAX] = "";
        if (fstatat(descriptors, *name, &file, 0) < 0 || !S_ISREG(file.st_mode) ||
            file.st_nlink > 0 || file.st_blocks == 0 ||
            readlinkat(descriptors, *name, target, sizeof target - 1) < 0 ||
            !is_new_nameless(census, &file))
            continue;
        const struct run_folder *folder = census->watchdog->folder;
        if (text_starts(target, "/memfd:"))
            census->memory_files += file.st_blocks * S_BLKSIZE;
        else if (folder->on_disk && path_below(folder->path, target))
            census->nameless_on_disk += file.st_blocks * S_BLKSIZE;
    }
}

/* Resident sizes count a page once for each process that shares it; the exact count is slower. */
static void count_memory(struct census *census, int thread, const char *status)
{
    OWNED_MEMORY char *shares = census->exact ? kernel_read(thread, "smaps_rollup") : NULL;
    bool exact = kernel_number(shares, "\nPss_Anon:") >= 0;
    census->memory += exact ? kilobytes(shares, "\nPss_Anon:") + kilobytes(shares, "\nSwapPss:")
                            : kilobytes(status, "\nRssAnon:") + kilobytes(status, "\nVmSwap:");
    census->memory += kilobytes(status, "\nVmPTE:");
    census->mapped_shared +=
        exact ? kilobytes(shares, "\nPss_Shmem:") : kilobytes(status, "\nRssShmem:");
    if (census->watchdog->has_memory_files || census->watchdog->folder->on_disk)
        count_nameless(census, thread);
}

/* When a process's first thread has ended, only the others tell of its memory. */
static void count_through_other_thread(struct census *census, int process)
{
    OWNED_FD int threads = openat(process, "task", O_RDONLY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(threads, &names, &ignored);
    list_each (name, &names) {
        OWNED_FD int thread = openat(threads, *name, O_PATH | O_CLOEXEC);
        OWNED_MEMORY char *status = kernel_read(thread, "status");
        if (kernel_number(status, "\nRssAnon:") >= 0) {
            count_memory(census, thread, status);
            return;
        }
    }
}

static void count_process(struct census *census, int all, const char *name)
{
    OWNED_FD int process = openat(all, name, O_PATH | O_CLOEXEC);
    OWNED_MEMORY char *status = kernel_read(process, "status");
    int64_t threads = MAX(kernel_number(status, "\nThreads:"), 0);
    census->threads += threads;
    if (kernel_number(status, "\nRssAnon:") >= 0)
        count_memory(census, process, status);
    else if (threads > 1)
        count_through_other_thread(census, process);
}

static struct census take_census(const struct watchdog *watchdog, bool exact)
{
    struct census census = {watchdog, exact};
    OWNED_FD int all = open("/proc", O_RDONLY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(all, &names, &ignored);
    list_each (name, &names) {
        if (isdigit((unsigned char)**name) && !text_equal(*name, "1"))
            count_process(&census, all, *name);
    }
    struct shm_info segments = {0};
    shmctl(0, SHM_INFO, (struct shmid_ds *)&segments);
    census.memory_files += (int64_t)segments.shm_rss * getpagesize();
    /* The two overlap by an unknown amount, and no run is stopped for what it did not use. */
    census.memory += MAX(census.mapped_shared, census.memory_files);
    free(take(census.nameless).items);
    return census;
}

static bool disk_is_full(const struct watchdog *watchdog, int64_t nameless)
{
    struct statfs store;
    if (fstatfs(watchdog->folder->stage->store, &store) < 0)
        return true;
    int64_t in_store = (int64_t)(store.f_blocks - store.f_bfree) * store.f_bsize;
    return store.f_ffree == 0 ||
           in_store + nameless + folder_disk_use(watchdog->folder) > watchdog->limits.disk;
}

static bool memory_is_spent(struct watchdog *watchdog, const struct census *census)
{
    if (watchdog->cgroup >= 0) {
        watchdog->peak_memory = MAX(watchdog->peak_memory, cgroup_memory(watchdog->cgroup));
        return cgroup_ran_out(watchdog->cgroup);
    }
    int64_t memory = census->memory > watchdog->limits.memory ? take_census(watchdog, true).memory
                                                              : census->memory;
    watchdog->peak_memory = MAX(watchdog->peak_memory, memory);
    return memory > watchdog->limits.memory;
}

/* The kernel refuses further processes. A run that stays against that limit is stopped. */
static bool stays_crowded(struct watchdog *watchdog, const struct census *census, int64_t now)
{
    if (census->threads < watchdog->limits.processes || census->threads == 1)
        watchdog->crowded_since = 0;
    else if (!watchdog->crowded_since)
        watchdog->crowded_since = now;
    watchdog->was_crowded |= watchdog->crowded_since != 0;
    return watchdog->crowded_since && now - watchdog->crowded_since >= CROWDED_MS;
}

enum stop_reason watchdog_round(struct watchdog *watchdog, bool processes_left)
{
    clock_t before = clock();
    int64_t now = clock_steady();
    struct census census = processes_left ? take_census(watchdog, false) : (struct census){0};
    enum stop_reason reason = memory_is_spent(watchdog, &census)                ? STOP_MEMORY
                              : disk_is_full(watchdog, census.nameless_on_disk) ? STOP_DISK
                              : stays_crowded(watchdog, &census, now)           ? STOP_PROCESSES
                                                                                : STOP_NONE;
    int64_t pause = (clock() - before) * PAUSE_PER_WORK / (CLOCKS_PER_SEC / 1000);
    watchdog->next_round = clock_steady() + MIN(MAX(pause, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
    return reason;
}

void watchdog_start(struct watchdog *watchdog)
{
    watchdog->started = clock_steady();
    watchdog->next_round = watchdog->started + SHORTEST_PAUSE_MS;
}

int watchdog_patience(const struct watchdog *watchdog)
{
    int64_t now = clock_steady();
    int64_t left = watchdog->limits.timeout - (now - watchdog->started);
    return (int)MAX(MIN(left, watchdog->next_round - now), 0);
}

enum stop_reason watchdog_check(struct watchdog *watchdog)
{
    int64_t now = clock_steady();
    if (now - watchdog->started >= watchdog->limits.timeout)
        return STOP_TIMEOUT;
    return now >= watchdog->next_round ? watchdog_round(watchdog, true) : STOP_NONE;
}

char *limit_explain(enum stop_reason reason, const struct limits *limits)
{
    switch (reason) {
    case STOP_TIMEOUT:
        return text_format("the run passed its time limit of %s; ask for more with --timeout",
                           duration_label(limits->timeout).text);
    case STOP_MEMORY:
        return text_format("the run passed its memory limit of %s; ask for more with --memory",
                           size_label(limits->memory).text);
    case STOP_DISK:
        return text_format("the run passed its limit of %s for all that it writes",
                           size_label(limits->disk).text);
    case STOP_PROCESSES:
        return text_format("the run reached its limit of %lld processes and threads",
                           (long long)limits->processes);
    default:
        return NULL;
    }
}
