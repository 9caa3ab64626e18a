/*
 * Preloaded into an engine under test. It counts the calls that store something below $FAULT_ROOT,
 * in the engine and its tasks, fails some of them, and notes how much of the log has been synced.
 * The test and the engine share those numbers in the file $FAULT_PLAN (see faults.py).
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

struct plan {
    int64_t calls; /* so far */
    int64_t first; /* the calls from first to last, counted from 1, fail */
    int64_t last;
    int64_t number; /* with this errno, or one of the kills below */
    int64_t synced; /* the log's size at its last good sync */
    int64_t engine; /* its process id */
    char failed[256];
};

enum {
    KILL = 0,       /* the engine dies there */
    KILL_TASK = -1, /* only the task dies there, and only the calls of tasks count */
};

static struct plan *plan;
static const char *root;

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("FAULT_PLAN");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    root = getenv("FAULT_ROOT");
    if (file < 0 || !root)
        abort();
    plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    plan->engine = getpid();
    close(file);
    unsetenv("LD_PRELOAD");
}

struct path {
    char text[PATH_MAX];
};

/* Its path from the root, or nothing if it is elsewhere or is not on the disk. */
static struct path path_of(int fd)
{
    char link[64];
    struct path path = {0};
    struct stat status;
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (!plan || fstat(fd, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) ||
        readlink(link, path.text, PATH_MAX - 1) < 0 || strncmp(path.text, root, strlen(root)) != 0)
        return (struct path){0};
    memmove(path.text, path.text + strlen(root), PATH_MAX - strlen(root));
    return path;
}

static bool is_doomed(const char *call, int fd)
{
    struct path path = path_of(fd);
    bool counts = *path.text && (plan->number != KILL_TASK || getpid() != plan->engine);
    int64_t count = counts ? __atomic_add_fetch(&plan->calls, 1, __ATOMIC_SEQ_CST) : 0;
    if (count == 0 || count < plan->first || count > plan->last)
        return false;
    if (count == plan->first)
        snprintf(plan->failed, sizeof(plan->failed), "%s %.200s", call, path.text);
    return true;
}

static int fail(void)
{
    if (plan->number == KILL)
        kill((pid_t)plan->engine, SIGKILL);
    if (plan->number == KILL || plan->number == KILL_TASK)
        (void)raise(SIGKILL);
    errno = (int)plan->number;
    return -1;
}

#define REAL(call) ((__typeof__(call) *)dlsym(RTLD_NEXT, #call))
#define UNLESS_DOOMED(call, fd, ...) (is_doomed(#call, fd) ? fail() : REAL(call)(__VA_ARGS__))

/* But for EIO, half of the bytes get through first. */
ssize_t write(int fd, const void *data, size_t size)
{
    if (!is_doomed("write", fd))
        return REAL(write)(fd, data, size);
    if (plan->number != EIO)
        REAL(write)(fd, data, size / 2);
    return fail();
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
    return UNLESS_DOOMED(pwrite, fd, fd, data, size, offset);
}

ssize_t sendfile(int to, int from, off_t *offset, size_t size)
{
    return UNLESS_DOOMED(sendfile, to, to, from, offset, size);
}

int linkat(int from, const char *old_name, int to, const char *new_name, int flags)
{
    return UNLESS_DOOMED(linkat, to, from, old_name, to, new_name, flags);
}

int ftruncate(int fd, off_t size)
{
    return UNLESS_DOOMED(ftruncate, fd, fd, size);
}

int mkdirat(int folder, const char *name, mode_t mode)
{
    if (faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return REAL(mkdirat)(folder, name, mode);
    return UNLESS_DOOMED(mkdirat, folder, folder, name, mode);
}

int renameat(int from, const char *old_name, int to, const char *new_name)
{
    return UNLESS_DOOMED(renameat, to, from, old_name, to, new_name);
}

int renameat2(int from, const char *old_name, int to, const char *new_name, unsigned flags)
{
    return UNLESS_DOOMED(renameat2, to, from, old_name, to, new_name, flags);
}

int syncfs(int fd)
{
    return UNLESS_DOOMED(syncfs, fd, fd);
}

int fsync(int fd)
{
    return UNLESS_DOOMED(fsync, fd, fd);
}

int fdatasync(int fd)
{
    struct stat status;
    bool is_log = strstr(path_of(fd).text, "/audit.jsonl") && fstat(fd, &status) == 0;
    int outcome = UNLESS_DOOMED(fdatasync, fd, fd);
    if (is_log && outcome == 0)
        plan->synced = status.st_size;
    return outcome;
}
