#include "engine/sandbox/init/observe/syscall_args.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "engine/base/path.h"
#include "engine/base/tree.h"
#include "engine/sandbox/kernel.h"

const struct watched_syscall watched_syscalls[] = {
    {SCMP_SYS(openat), SYSCALL_OPEN, {0, 1}},
    {SCMP_SYS(open), SYSCALL_OPEN, {-1, 0}},
    {SCMP_SYS(openat2), SYSCALL_OPEN_HOW, {0, 1}},
    {SCMP_SYS(creat), SYSCALL_WRITE, {-1, 0}},
    {SCMP_SYS(truncate), SYSCALL_WRITE, {-1, 0}},
    {SCMP_SYS(unlink), SYSCALL_NAME, {-1, 0}},
    {SCMP_SYS(unlinkat), SYSCALL_NAME, {0, 1}},
    {SCMP_SYS(rmdir), SYSCALL_NAME, {-1, 0}},
    {SCMP_SYS(chmod), SYSCALL_WRITE, {-1, 0}},
    {SCMP_SYS(fchmodat), SYSCALL_WRITE, {0, 1}},
    {SCMP_SYS(link), SYSCALL_LINK, {-1, 0}, {-1, 1}},
    {SCMP_SYS(linkat), SYSCALL_LINK, {0, 1}, {2, 3}},
    {SCMP_SYS(symlink), SYSCALL_NAME, {-1, 1}},
    {SCMP_SYS(symlinkat), SYSCALL_NAME, {1, 2}},
    {SCMP_SYS(mknod), SYSCALL_NAME, {-1, 0}},
    {SCMP_SYS(mknodat), SYSCALL_NAME, {0, 1}},
    {SCMP_SYS(mkdir), SYSCALL_MAKE_FOLDER, {-1, 0}},
    {SCMP_SYS(mkdirat), SYSCALL_MAKE_FOLDER, {0, 1}},
    {SCMP_SYS(rename), SYSCALL_RENAME, {-1, 0}, {-1, 1}},
    {SCMP_SYS(renameat), SYSCALL_RENAME, {0, 1}, {2, 3}},
    {SCMP_SYS(renameat2), SYSCALL_RENAME, {0, 1}, {2, 3}},
    {SCMP_SYS(chdir), SYSCALL_CHANGE_FOLDER},
    {SCMP_SYS(fchdir), SYSCALL_CHANGE_FOLDER},
    {SCMP_SYS(execve), SYSCALL_EXEC, {-1, 0}},
    {SCMP_SYS(execveat), SYSCALL_EXEC, {0, 1}},
    {SCMP_SYS(connect), SYSCALL_CONNECT, {-1, 1}},
    {SCMP_SYS(sendto), SYSCALL_CONNECT, {-1, 4}},
    {SCMP_SYS(listen), SYSCALL_LISTEN},
    {SCMP_SYS(memfd_create), SYSCALL_MEMFD},
    {SCMP_SYS(fallocate), SYSCALL_ALLOCATE},
    {SCMP_SYS(sched_setaffinity), SYSCALL_SET_AFFINITY},
    {SCMP_SYS(sysinfo), SYSCALL_SYSINFO},
    {SCMP_SYS(ptrace), SYSCALL_PTRACE},
};

const size_t watched_syscall_count = COUNT_OF(watched_syscalls);

const struct watched_syscall *syscall_find(long number)
{
    for (size_t i = 0; number >= 0 && i < watched_syscall_count; i++) {
        if (watched_syscalls[i].number == number)
            return &watched_syscalls[i];
    }
    return NULL;
}

size_t syscall_read(const struct syscall_args *call, int argument, void *data, size_t size)
{
    struct iovec here = {data, size};
    struct iovec there = {(void *)(uintptr_t)call->arguments[argument], size};
    ssize_t count = process_vm_readv(call->thread, &here, 1, &there, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

bool syscall_write(const struct syscall_args *call, int argument, void *data, size_t size)
{
    struct iovec here = {data, size};
    struct iovec there = {(void *)(uintptr_t)call->arguments[argument], size};
    return process_vm_writev(call->thread, &here, 1, &there, 1, 0) == (ssize_t)size;
}

/* Most names are short, and reading less is quicker. */
static bool read_name(const struct syscall_args *call, int argument, char name[PATH_MAX])
{
    enum { USUAL_NAME = 200 };
    return memchr(name, '\0', syscall_read(call, argument, name, USUAL_NAME)) ||
           memchr(name, '\0', syscall_read(call, argument, name, PATH_MAX));
}

static int folder_of(const struct syscall_args *call, struct path_operand operand)
{
    return operand.folder < 0 ? AT_FDCWD : (int)call->arguments[operand.folder];
}

static char *folder_link(const struct syscall_args *call, struct path_operand operand)
{
    int folder = folder_of(call, operand);
    return folder == AT_FDCWD ? text_format("/proc/%d/cwd", call->thread)
                              : text_format("/proc/%d/fd/%d", call->thread, folder);
}

char *syscall_path(const struct syscall_args *call, struct path_operand operand)
{
    char name[PATH_MAX];
    char folder[PATH_MAX] = "";
    if (!read_name(call, operand.name, name))
        return NULL;
    OWNED_MEMORY char *link = *name == '/' ? NULL : folder_link(call, operand);
    if (link && readlink(link, folder, sizeof folder - 1) <= 0)
        return NULL;
    OWNED_MEMORY char *whole = text_format("%s/%s", folder, name);
    OWNED_PATH_WALK struct path_walk walk = path_walk_start("", whole);
    return path_walk_finish(&walk);
}

bool path_follow_links(char **path, bool also_last)
{
    enum { LINK_LIMIT = 8 };
    OWNED_FD int plain = kernel_open_path(AT_FDCWD, *path, RESOLVE_NO_SYMLINKS);
    if (plain >= 0 || errno != ELOOP)
        return false;
    OWNED_PATH_WALK struct path_walk walk = path_walk_start("", *path);
    for (enum path_step step;
         walk.links < LINK_LIMIT && (step = path_walk_next(&walk)) != PATH_END;) {
        char target[PATH_MAX] = "";
        const char *at = buffer_text(&walk.at);
        /* Links in these would lead init elsewhere than they lead the script. */
        if (path_below("/proc", at) || path_below("/dev", at) || walk.at.size >= PATH_MAX)
            break;
        if (step == PATH_DOWN && (*walk.rest || also_last) &&
            readlink(at, target, sizeof target - 1) > 0)
            path_walk_follow(&walk, target);
    }
    char *followed = path_walk_finish(&walk);
    free(*path);
    *path = followed;
    return walk.links > 0;
}

/* Through /proc/self/fd a name would lead init to its own descriptors, and so behind the masks. */
static int open_as_caller(const struct syscall_args *call, struct path_operand operand,
                          const char *name)
{
    OWNED_MEMORY char *link = folder_link(call, operand);
    OWNED_FD int folder = *name == '/' ? AT_FDCWD : open(link, O_PATH | O_CLOEXEC);
    return kernel_open_path(folder, name, RESOLVE_NO_MAGICLINKS);
}

int syscall_open(const struct syscall_args *call, struct path_operand operand)
{
    char name[PATH_MAX];
    return read_name(call, operand.name, name) ? open_as_caller(call, operand, name) : -1;
}

int syscall_open_parent(const struct syscall_args *call, struct path_operand operand,
                        char last[PATH_MAX])
{
    char name[PATH_MAX];
    if (!read_name(call, operand.name, name))
        return -1;
    memcpy(last, name, strlen(name) + 1);
    const char *base = basename(last);
    memmove(last, base, strlen(base) + 1);
    return tree_path_is_plain(last) ? open_as_caller(call, operand, dirname(name)) : -1;
}

int syscall_folder_within(const struct syscall_args *call, const char *top)
{
    char path[PATH_MAX] = "";
    OWNED_MEMORY char *link = folder_link(call, (struct path_operand){-1});
    bool within = readlink(link, path, sizeof path - 1) > 0 && path_below(top, path);
    return within ? open(link, O_PATH | O_CLOEXEC) : -1;
}

bool syscall_stays_below(const struct syscall_args *call, struct path_operand operand, int current)
{
    char name[PATH_MAX];
    if (current < 0 || folder_of(call, operand) != AT_FDCWD || !read_name(call, operand.name, name))
        return false;
    OWNED_FD int file = kernel_open_path(current, name, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    return file >= 0 || errno == ENOENT;
}

int syscall_borrow_fd(const struct syscall_args *call)
{
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, call->thread, 0);
    if (process < 0) {
        OWNED_MEMORY char *path = text_format("/proc/%d/status", call->thread);
        OWNED_MEMORY char *status = kernel_read(AT_FDCWD, path);
        process = (int)syscall(SYS_pidfd_open, (pid_t)kernel_number(status, "\nTgid:"), 0);
    }
    return (int)syscall(SYS_pidfd_getfd, process, (int)call->arguments[0], 0);
}

/* A script could keep init in this handler for good, so a signal of its making ends its processes.
 */
static void on_alarm(UNUSED int signal, siginfo_t *origin, UNUSED void *context)
{
    if (origin->si_code != SI_KERNEL && getpid() == 1)
        kill(-1, SIGKILL);
}

/* The last close of a socket waits as long as its SO_LINGER says, or until a signal is handled. */
void syscall_close_borrowed(int *borrowed)
{
    static const struct timeval patience = {.tv_usec = 10000};
    struct sigaction usual;
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO},
              &usual);
    setitimer(ITIMER_REAL, &(struct itimerval){patience, patience}, NULL);
    fd_close(borrowed);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigaction(SIGALRM, &usual, NULL);
}

bool syscall_can_block(const struct syscall_args *call)
{
    enum syscall_purpose purpose = call->watched->purpose;
    if (purpose == SYSCALL_CONNECT) {
        BORROWED_FD int socket = syscall_borrow_fd(call);
        return socket >= 0 && poll(&(struct pollfd){socket, POLLOUT}, 1, 0) == 0;
    }
    if (purpose != SYSCALL_OPEN && purpose != SYSCALL_OPEN_HOW)
        return false;
    struct stat status;
    OWNED_FD int file = syscall_open(call, call->watched->subject);
    return fstat(file, &status) == 0 && S_ISFIFO(status.st_mode);
}
