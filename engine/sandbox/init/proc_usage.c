#include "engine/sandbox/init/proc_usage.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "engine/base/file.h"
#include "engine/base/map.h"
#include "engine/base/tree.h"
#include "engine/sandbox/init/observe/syscall_args.h"
#include "engine/sandbox/init/socket_memory.h"
#include "engine/sandbox/kernel.h"

#define SHARED_FOLDER "/dev/shm"

enum { KIB = 1024, FEW_DESCRIPTORS = 256 };

/* Fields of /proc/PID/stat, counted from the one after the program's name. */
enum { STAT_STATE = 0, STAT_FAULTS = 7, STAT_CHILDRENS_FAULTS = 8 };

/* A pipe, or a file that has no name. */
struct object {
    bool is_open; /* and so counted in full */
    int64_t touched;
    int64_t mapped_size;
};

struct tally {
    struct census_request request;
    struct census census;
    struct map by_inode;
    struct {
        struct object **items;
        size_t count;
    } objects;
};

static void pace(const struct tally *tally)
{
    tally->request.pacer.go_on(tally->request.pacer.context);
}

static int64_t kilobytes(const char *text, const char *key)
{
    return MAX(kernel_number(text, key), 0) * KIB;
}

static const char *skip_words(const char *text, int count)
{
    for (; count > 0; count--) {
        text += strcspn(text, " \n");
        text += strspn(text, " ");
    }
    return text;
}

static const char *stat_field(const char *stat, int field)
{
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    return name_end ? skip_words(name_end, field + 1) : "";
}

/* Opens a folder of /proc and lists it. What has ended meanwhile lists as empty. */
static int open_and_list(int folder, const char *path, struct strings *names)
{
    struct error ignored;
    int opened = openat(folder, path, O_RDONLY | O_CLOEXEC);
    folder_list(opened, names, &ignored);
    return opened;
}

static int number_of(const char *name)
{
    return (int)strtol(name, NULL, 10);
}

static bool is_scripts_process(const char *name)
{
    return isdigit((unsigned char)*name) && !text_equal(name, "1");
}

static struct object *object_at(struct tally *tally, dev_t device, ino_t inode)
{
    OWNED_MEMORY char *key = text_format("%jx:%jx", (uintmax_t)device, (uintmax_t)inode);
    struct object *object = map_get(&tally->by_inode, key);
    if (!object) {
        object = *list_add(&tally->objects) = NEW(struct object);
        map_set(&tally->by_inode, key, object);
    }
    return object;
}

static bool is_first_descriptor(struct tally *tally, const struct stat *file)
{
    struct object *object = object_at(tally, file->st_dev, file->st_ino);
    bool is_first = !object->is_open;
    object->is_open = true;
    return is_first;
}

/* Opening a pipe anew would give it another reader, so init borrows the script's descriptor. */
static int64_t pipe_content(int process, int descriptor)
{
    BORROWED_FD int pipe = (int)syscall(SYS_pidfd_getfd, process, descriptor, 0);
    struct stat status;
    int size = 0;
    if (fstat(pipe, &status) == 0 && S_ISFIFO(status.st_mode))
        ioctl(pipe, FIONREAD, &size);
    return roundup((int64_t)size, getpagesize());
}

/* A file that has no name takes room all the same: a memfd in memory, a deleted file on disk. */
static void count_nameless(struct tally *tally, int descriptors, const char *name, int64_t size)
{
    char target[PATH_MAX] = "";
    if (readlinkat(descriptors, name, target, sizeof target - 1) < 0)
        return;
    if (text_starts(target, "/memfd:"))
        tally->census.memory_files += size;
    else if (path_below(SHARED_FOLDER, target))
        tally->census.dev_shm += size;
    else if (tally->request.disk && path_below(tally->request.disk, target))
        tally->census.nameless_on_disk += size;
}

static void count_descriptors(struct tally *tally, int thread, pid_t id)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int descriptors = open_and_list(thread, "fd", &names);
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, id, 0);
    list_each (name, &names) {
        struct stat file;
        pace(tally);
        if (fstatat(descriptors, *name, &file, 0) < 0)
            continue;
        if (S_ISFIFO(file.st_mode) && is_first_descriptor(tally, &file))
            tally->census.pipes += pipe_content(process, number_of(*name));
        else if (S_ISREG(file.st_mode) && file.st_nlink == 0 && is_first_descriptor(tally, &file))
            count_nameless(tally, descriptors, *name, file.st_blocks * S_BLKSIZE);
    }
}

/* The kernel names each shared mapping that has no file behind it after /dev/zero. */
static bool is_nameless_memory(const char *path)
{
    return text_starts(path, "[anon_shmem:") ||
           (text_ends(path, " (deleted)") &&
            (text_starts(path, "/dev/zero ") || text_starts(path, "/memfd:") ||
             path_below(SHARED_FOLDER, path)));
}

/* Reads "START-END MODE OFFSET MAJOR:MINOR INODE PATH". NULL unless that maps nameless memory. */
static struct object *note_mapping(struct tally *tally, const char *line)
{
    if (!is_nameless_memory(skip_words(line, 5)) || skip_words(line, 1)[3] != 's')
        return NULL;
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    uint64_t size = strtoull(rest + 1, NULL, 16) - start;
    unsigned major = (unsigned)strtoul(skip_words(line, 3), &rest, 16);
    unsigned minor = (unsigned)strtoul(rest + 1, &rest, 16);
    struct object *object = object_at(tally, makedev(major, minor), strtoull(rest, NULL, 10));
    /* No machine has this much, and so no sum of sizes overflows. */
    uint64_t end = MIN(strtoull(skip_words(line, 2), NULL, 16) + size, UINT64_C(1) << 40);
    object->mapped_size = MAX(object->mapped_size, (int64_t)end);
    return object;
}

static void count_mappings(struct tally *tally, int thread, bool any_touched)
{
    OWNED_MEMORY char *text = kernel_read(thread, any_touched ? "smaps" : "maps");
    struct object *object = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
        if (!isupper((unsigned char)*line))
            object = note_mapping(tally, line);
        else if (object && text_starts(line, "Pss:"))
            object->touched += kilobytes(line, ":");
    }
}

/* Between vfork and exec, a child shows all of its parent's memory as its own. */
static bool borrows_memory(pid_t id, const char *status)
{
    return syscall(SYS_kcmp, id, (pid_t)kernel_number(status, "\nPPid:"), KCMP_VM, 0, 0) == 0 &&
           kernel_number(status, "\nPPid:") != 1;
}

static void count_memory(struct tally *tally, int thread, const char *status)
{
    const struct census_request *request = &tally->request;
    struct census *census = &tally->census;
    pid_t id = (pid_t)kernel_number(status, "\nTgid:");
    if (request->exact || request->memory_files || request->disk ||
        kernel_number(status, "\nFDSize:") > FEW_DESCRIPTORS)
        count_descriptors(tally, thread, id);
    if (borrows_memory(id, status))
        return;
    OWNED_MEMORY char *shares = request->exact ? kernel_read(thread, "smaps_rollup") : NULL;
    bool exact = kernel_number(shares, "\nPss_Anon:") >= 0;
    int64_t shared = kilobytes(status, "\nRssShmem:");
    /* One that has just ended or run exec must not count with all that it shared. */
    if (request->exact && !exact) {
        OWNED_MEMORY char *again = kernel_read(thread, "status");
        if (kernel_number(again, "\nRssAnon:") < 0)
            return;
    }
    census->processes++;
    census->anonymous += exact ? kilobytes(shares, "\nPss_Anon:") + kilobytes(shares, "\nSwapPss:")
                               : kilobytes(status, "\nRssAnon:") + kilobytes(status, "\nVmSwap:");
    census->anonymous += kilobytes(status, "\nVmPTE:");
    if (exact)
        count_mappings(tally, thread, shared > 0);
    else
        census->mapped += shared;
}

/* When a process's first thread has ended, only the others tell of its memory. */
static void count_through_other_thread(struct tally *tally, int process)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int threads = open_and_list(process, "task", &names);
    list_each (name, &names) {
        OWNED_FD int thread = openat(threads, *name, O_PATH | O_CLOEXEC);
        OWNED_MEMORY char *status = kernel_read(thread, "status");
        if (kernel_number(status, "\nRssAnon:") >= 0) {
            count_memory(tally, thread, status);
            return;
        }
    }
}

static void count_faults(struct tally *tally, int process, const char *path, int field)
{
    OWNED_MEMORY char *stat = kernel_read(process, path);
    for (; field <= STAT_CHILDRENS_FAULTS; field++)
        tally->census.faults += strtoll(stat_field(stat, field), NULL, 10) * getpagesize();
}

static void count_process(struct tally *tally, int all, const char *name)
{
    OWNED_FD int process = openat(all, name, O_PATH | O_CLOEXEC);
    OWNED_MEMORY char *status = kernel_read(process, "status");
    int64_t threads = MAX(kernel_number(status, "\nThreads:"), 0);
    pace(tally);
    tally->census.threads += threads;
    count_faults(tally, process, "stat", STAT_FAULTS);
    if (kernel_number(status, "\nRssAnon:") >= 0)
        count_memory(tally, process, status);
    else if (threads > 1)
        count_through_other_thread(tally, process);
}

static enum tree_step count_segment(void *context, const struct tree_node *node,
                                    UNUSED struct error *error)
{
    struct tally *tally = context;
    pace(tally);
    if (S_ISREG(node->status.st_mode) && is_first_descriptor(tally, &node->status))
        tally->census.dev_shm += node->status.st_blocks * S_BLKSIZE;
    return TREE_CONTINUE;
}

static void count_segments(struct tally *tally)
{
    struct shm_info segments = {0};
    struct error ignored;
    shmctl(0, SHM_INFO, (struct shmid_ds *)&segments);
    tally->census.memory_files += (int64_t)segments.shm_rss * getpagesize();
    OWNED_FD int folder = open(SHARED_FOLDER, O_RDONLY | O_CLOEXEC);
    tree_walk(folder, count_segment, NULL, tally, &ignored);
}

struct census census_take(struct census_request request)
{
    struct tally tally = {request};
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int all = open_and_list(AT_FDCWD, "/proc", &names);
    count_segments(&tally);
    count_faults(&tally, all, "1/stat", STAT_CHILDRENS_FAULTS);
    list_each (name, &names) {
        if (is_scripts_process(*name))
            count_process(&tally, all, *name);
    }
    tally.census.sockets = socket_memory(&request.pacer);
    list_each (object, &tally.objects) {
        if (!(*object)->is_open) {
            tally.census.mapped += (*object)->touched;
            tally.census.mapped_size += (*object)->mapped_size;
        }
        free(*object);
    }
    free(tally.objects.items);
    map_free(&tally.by_inode);
    return tally.census;
}

int64_t census_memory(const struct census *census)
{
    return census->anonymous + census->memory_files + census->dev_shm + census->sockets +
           census->pipes + census->mapped;
}

static void visit_busy_threads(int all, const char *process, bool (*visit)(int thread))
{
    OWNED_MEMORY char *path = text_format("%s/task", process);
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int threads = open_and_list(all, path, &names);
    list_each (name, &names) {
        OWNED_MEMORY char *file = text_format("%s/stat", *name);
        OWNED_MEMORY char *stat = kernel_read(threads, file);
        char state = *stat_field(stat, STAT_STATE);
        if (state == 'R' || state == 'D')
            visit(number_of(*name));
    }
}

void census_each_busy_thread(bool (*visit)(int thread))
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int all = open_and_list(AT_FDCWD, "/proc", &names);
    list_each (name, &names) {
        if (is_scripts_process(*name))
            visit_busy_threads(all, *name, visit);
    }
}
