#include "engine/sandbox/init/observe/syscall_args.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/sandbox/kernel.h"

const struct watched_call watched_calls[] = {
    {SCMP_SYS(openat), CALL_OPEN, {0, 1}},
    {SCMP_SYS(open), CALL_OPEN, {-1, 0}},
    {SCMP_SYS(openat2), CALL_OPEN_HOW, {0, 1}},
    {SCMP_SYS(creat), CALL_WRITE, {-1, 0}},
    {SCMP_SYS(truncate), CALL_WRITE, {-1, 0}},
    {SCMP_SYS(unlink), CALL_NAME, {-1, 0}},
    {SCMP_SYS(unlinkat), CALL_NAME, {0, 1}},
    {SCMP_SYS(rmdir), CALL_NAME, {-1, 0}},
    {SCMP_SYS(chmod), CALL_WRITE, {-1, 0}},
    {SCMP_SYS(fchmodat), CALL_WRITE, {0, 1}},
    {SCMP_SYS(link), CALL_LINK, {-1, 0}, {-1, 1}},
    {SCMP_SYS(linkat), CALL_LINK, {0, 1}, {2, 3}},
    {SCMP_SYS(symlink), CALL_NAME, {-1, 1}},
    {SCMP_SYS(symlinkat), CALL_NAME, {1, 2}},
    {SCMP_SYS(mknod), CALL_NAME, {-1, 0}},
    {SCMP_SYS(mknodat), CALL_NAME, {0, 1}},
    {SCMP_SYS(mkdir), CALL_MAKE_FOLDER, {-1, 0}},
    {SCMP_SYS(mkdirat), CALL_MAKE_FOLDER, {0, 1}},
    {SCMP_SYS(rename), CALL_RENAME, {-1, 0}, {-1, 1}},
    {SCMP_SYS(renameat), CALL_RENAME, {0, 1}, {2, 3}},
    {SCMP_SYS(renameat2), CALL_RENAME, {0, 1}, {2, 3}},
    {SCMP_SYS(chdir), CALL_CHANGE_FOLDER},
    {SCMP_SYS(fchdir), CALL_CHANGE_FOLDER},
    {SCMP_SYS(execve), CALL_EXEC, {-1, 0}},
    {SCMP_SYS(execveat), CALL_EXEC, {0, 1}},
    {SCMP_SYS(connect), CALL_CONNECT, {-1, 1}},
    {SCMP_SYS(sendto), CALL_CONNECT, {-1, 4}},
    {SCMP_SYS(listen), CALL_LISTEN},
    {SCMP_SYS(memfd_create), CALL_MEMORY_FILE},
    {SCMP_SYS(sched_setaffinity), CALL_AFFINITY},
    {SCMP_SYS(sysinfo), CALL_MACHINE},
    {SCMP_SYS(ptrace), CALL_TRACE},
};

const size_t watched_call_count = COUNT_OF(watched_calls);

const struct watched_call *call_find(long number)
{
    for (size_t i = 0; number >= 0 && i < watched_call_count; i++) {
        if (watched_calls[i].number == number)
            return &watched_calls[i];
    }
    return NULL;
}

size_t call_read(const struct call *call, int argument, void *data, size_t size)
{
    struct iovec here = {data, size};
    struct iovec there = {(void *)(uintptr_t)call->arguments[argument], size};
    ssize_t count = process_vm_readv(call->thread, &here, 1, &there, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

bool call_write(const struct call *call, int argument, void *data, size_t size)
{
    struct iovec here = {data, size};
    struct iovec there = {(void *)(uintptr_t)call->arguments[argument], size};
    return process_vm_writev(call->thread, &here, 1, &there, 1, 0) == (ssize_t)size;
}

/* Most names are short, and reading less is quicker. */
static bool read_name(const struct call *call, int argument, char name[PATH_MAX])
{
    enum { USUAL_NAME = 200 };
    return memchr(name, '\0', call_read(call, argument, name, USUAL_NAME)) ||
           memchr(name, '\0', call_read(call, argument, name, PATH_MAX));
}

static int folder_of(const struct call *call, struct operand operand)
{
    return operand.folder < 0 ? AT_FDCWD : (int)call->arguments[operand.folder];
}

static char *folder_link(const struct call *call, struct operand operand)
{
    int folder = folder_of(call, operand);
    return folder == AT_FDCWD ? text_format("/proc/%d/cwd", call->thread)
                              : text_format("/proc/%d/fd/%d", call->thread, folder);
}

static void follow_spelling(struct buffer *path, char *parts)
{
    while (parts) {
        const char *part = strsep(&parts, "/");
        if (text_equal(part, "..") && path->size > 0) {
            buffer_resize(path, (size_t)(strrchr(path->data, '/') - path->data));
        } else if (*part && !text_equal(part, ".") && !text_equal(part, "..")) {
            buffer_add_byte(path, '/');
            buffer_add_text(path, part);
        }
    }
}

char *call_path(const struct call *call, struct operand operand)
{
    char name[PATH_MAX];
    OWNED_BUFFER struct buffer path = {0};
    if (!read_name(call, operand.name, name))
        return NULL;
    if (*name != '/') {
        char folder[PATH_MAX];
        OWNED_MEMORY char *link = folder_link(call, operand);
        ssize_t size = readlink(link, folder, sizeof folder - 1);
        if (size <= 0)
            return NULL;
        folder[size] = '\0';
        follow_spelling(&path, folder);
    }
    follow_spelling(&path, name);
    return path.size > 0 ? buffer_take(&path) : text_copy("/");
}

static int open_path(int folder, const char *name, uint64_t resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve};
    return (int)syscall(SYS_openat2, folder, name, &how, sizeof how);
}

/* Links in /proc and /dev would lead init elsewhere than they lead the script. */
static bool follow_first_link(char **path, bool also_last)
{
    if (path_below("/proc", *path) || path_below("/dev", *path))
        return false;
    for (const char *end = *path; *end;) {
        end = strchrnul(end + 1, '/');
        char target[PATH_MAX] = "";
        OWNED_MEMORY char *link = text_slice(*path, (size_t)(end - *path));
        if ((!*end && !also_last) || readlink(link, target, sizeof target - 1) < 0)
            continue;
        OWNED_MEMORY char *spelling = text_format("%s/../%s%s", *target == '/' ? "" : link, target,
                                                  end);
        OWNED_BUFFER struct buffer followed = {0};
        follow_spelling(&followed, spelling);
        text_replace(path, followed.size > 0 ? followed.data : "/");
        return true;
    }
    return false;
}

bool path_follow_links(char **path, bool also_last)
{
    enum { LINK_LIMIT = 8 };
    OWNED_FD int plain = open_path(AT_FDCWD, *path, RESOLVE_NO_SYMLINKS);
    int followed = 0;
    if (plain >= 0 || errno != ELOOP)
        return false;
    while (followed < LINK_LIMIT && strlen(*path) < PATH_MAX && follow_first_link(path, also_last))
        followed++;
    return followed > 0;
}

/* Through /proc/self/fd a name would lead init to its own descriptors, and so behind the masks. */
static int open_as_caller(const struct call *call, struct operand operand, const char *name)
{
    OWNED_MEMORY char *link = folder_link(call, operand);
    OWNED_FD int folder = *name == '/' ? AT_FDCWD : open(link, O_PATH | O_CLOEXEC);
    return open_path(folder, name, RESOLVE_NO_MAGICLINKS);
}

int call_open(const struct call *call, struct operand operand)
{
    char name[PATH_MAX];
    return read_name(call, operand.name, name) ? open_as_caller(call, operand, name) : -1;
}

int call_open_parent(const struct call *call, struct operand operand, char last[PATH_MAX])
{
    char name[PATH_MAX];
    if (!read_name(call, operand.name, name))
        return -1;
    memcpy(last, name, strlen(name) + 1);
    const char *base = basename(last);
    memmove(last, base, strlen(base) + 1);
    return tree_path_is_plain(last) ? open_as_caller(call, operand, dirname(name)) : -1;
}

int call_folder_within(const struct call *call, const char *top)
{
    char path[PATH_MAX] = "";
    OWNED_MEMORY char *link = folder_link(call, (struct operand){-1});
    bool within = readlink(link, path, sizeof path - 1) > 0 && path_below(top, path);
    return within ? open(link, O_PATH | O_CLOEXEC) : -1;
}

bool call_stays_below(const struct call *call, struct operand operand, int current)
{
    char name[PATH_MAX];
    if (current < 0 || folder_of(call, operand) != AT_FDCWD || !read_name(call, operand.name, name))
        return false;
    OWNED_FD int file = open_path(current, name, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    return file >= 0 || errno == ENOENT;
}

int call_borrow(const struct call *call)
{
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, call->thread, 0);
    if (process < 0) {
        OWNED_MEMORY char *path = text_format("/proc/%d/status", call->thread);
        OWNED_MEMORY char *status = kernel_read(AT_FDCWD, path);
        process = (int)syscall(SYS_pidfd_open, (pid_t)kernel_number(status, "\nTgid:"), 0);
    }
    return (int)syscall(SYS_pidfd_getfd, process, (int)call->arguments[0], 0);
}

/* A script could keep init in this handler for good, so a signal of its making ends the sandbox. */
static void on_alarm(UNUSED int signal, siginfo_t *origin, UNUSED void *context)
{
    if (origin->si_code != SI_KERNEL)
        _exit(1);
}

/* The last close of a socket waits as long as its SO_LINGER says, or until a signal is handled. */
void call_give_back(int *borrowed)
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

bool call_can_block(const struct call *call)
{
    enum call_purpose purpose = call->watched->purpose;
    if (purpose == CALL_CONNECT) {
        BORROWED_FD int socket = call_borrow(call);
        return socket >= 0 && poll(&(struct pollfd){socket, POLLOUT}, 1, 0) == 0;
    }
    if (purpose != CALL_OPEN && purpose != CALL_OPEN_HOW)
        return false;
    struct stat status;
    OWNED_FD int file = call_open(call, call->watched->subject);
    return fstat(file, &status) == 0 && S_ISFIFO(status.st_mode);
}
