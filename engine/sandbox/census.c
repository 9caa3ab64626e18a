#include "engine/sandbox/census.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/sandbox/kernel.h"

enum { KIB = 1024 };

struct tally {
    struct census_request request;
    struct census census;
    int64_t memory_files;  /* memfds and System V segments, mapped or not */
    int64_t mapped_shared; /* of every kind */
    int64_t mapped_apart;  /* as much of that as may be no memory file's */
    struct {
        struct stat *items;
        size_t count;
    } nameless;
};

static int64_t kilobytes(const char *text, const char *key)
{
    return MAX(kernel_number(text, key), 0) * KIB;
}

static bool is_new_nameless(struct tally *tally, const struct stat *file)
{
    list_each (seen, &tally->nameless) {
        if (seen->st_ino == file->st_ino && seen->st_dev == file->st_dev)
            return false;
    }
    *list_add(&tally->nameless) = *file;
    return true;
}

/* A file that has no name takes room all the same: a memfd in memory, a deleted file on disk. */
static void count_nameless(struct tally *tally, int thread)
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
            !is_new_nameless(tally, &file))
            continue;
        if (text_starts(target, "/memfd:"))
            tally->memory_files += file.st_blocks * S_BLKSIZE;
        else if (tally->request.disk && path_below(tally->request.disk, target))
            tally->census.nameless_on_disk += file.st_blocks * S_BLKSIZE;
    }
}

/* The kernel names each shared mapping that has no file behind it after /dev/zero. */
static int64_t anonymous_shared(int thread)
{
    OWNED_MEMORY char *mappings = kernel_read(thread, "smaps");
    int64_t size = 0;
    for (const char *at = mappings; at && (at = strstr(at, " /dev/zero (deleted)\n")); at++)
        size += kilobytes(at, "\nPss:");
    return size;
}

static void count_memory(struct tally *tally, int thread, const char *status)
{
    OWNED_MEMORY char *shares = tally->request.exact ? kernel_read(thread, "smaps_rollup") : NULL;
    bool exact = kernel_number(shares, "\nPss_Anon:") >= 0;
    tally->census.memory += exact
                                ? kilobytes(shares, "\nPss_Anon:") + kilobytes(shares, "\nSwapPss:")
                                : kilobytes(status, "\nRssAnon:") + kilobytes(status, "\nVmSwap:");
    tally->census.memory += kilobytes(status, "\nVmPTE:");
    int64_t shared = exact ? kilobytes(shares, "\nPss_Shmem:") : kilobytes(status, "\nRssShmem:");
    tally->mapped_shared += shared;
    if (shared > 0 && tally->request.memory_files)
        tally->mapped_apart += exact ? anonymous_shared(thread) : shared;
    if (tally->request.memory_files || tally->request.disk)
        count_nameless(tally, thread);
}

/* When a process's first thread has ended, only the others tell of its memory. */
static void count_through_other_thread(struct tally *tally, int process)
{
    OWNED_FD int threads = openat(process, "task", O_RDONLY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(threads, &names, &ignored);
    list_each (name, &names) {
        OWNED_FD int thread = openat(threads, *name, O_PATH | O_CLOEXEC);
        OWNED_MEMORY char *status = kernel_read(thread, "status");
        if (kernel_number(status, "\nRssAnon:") >= 0) {
            count_memory(tally, thread, status);
            return;
        }
    }
}

static void count_process(struct tally *tally, int all, const char *name)
{
    OWNED_FD int process = openat(all, name, O_PATH | O_CLOEXEC);
    OWNED_MEMORY char *status = kernel_read(process, "status");
    int64_t threads = MAX(kernel_number(status, "\nThreads:"), 0);
    tally->census.processes++;
    tally->census.threads += threads;
    if (kernel_number(status, "\nRssAnon:") >= 0)
        count_memory(tally, process, status);
    else if (threads > 1)
        count_through_other_thread(tally, process);
}

struct census census_take(struct census_request request)
{
    struct tally tally = {request};
    struct shm_info segments = {0};
    shmctl(0, SHM_INFO, (struct shmid_ds *)&segments);
    tally.memory_files = (int64_t)segments.shm_rss * getpagesize();
    tally.request.memory_files |= tally.memory_files > 0;
    OWNED_FD int all = open("/proc", O_RDONLY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(all, &names, &ignored);
    list_each (name, &names) {
        if (isdigit((unsigned char)**name) && !text_equal(*name, "1"))
            count_process(&tally, all, *name);
    }
    tally.census.memory += MAX(tally.mapped_shared, tally.memory_files + tally.mapped_apart);
    free(tally.nameless.items);
    return tally.census;
}
