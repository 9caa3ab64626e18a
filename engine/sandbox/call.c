#include "engine/sandbox/call.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <seccomp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "engine/sandbox/kernel.h"

const struct watched_call watched_calls[] = {
    {SCMP_SYS(openat), CALL_OPEN, {0, 1}},
    {SCMP_SYS(open), CALL_OPEN, {-1, 0}},
    {SCMP_SYS(openat2), CALL_OPEN_HOW, {0, 1}},
    {SCMP_SYS(creat), CALL_WRITE, {-1, 0}},
    {SCMP_SYS(truncate), CALL_WRITE, {-1, 0}},
    {SCMP_SYS(unlink), CALL_WRITE, {-1, 0}},
    {SCMP_SYS(unlinkat), CALL_WRITE, {0, 1}},
    {SCMP_SYS(rmdir), CALL_WRITE, {-1, 0}},
    {SCMP_SYS(chmod), CALL_WRITE, {-1, 0}},
    {SCMP_SYS(fchmodat), CALL_WRITE, {0, 1}},
    {SCMP_SYS(link), CALL_LINK, {-1, 0}, {-1, 1}},
    {SCMP_SYS(linkat), CALL_LINK, {0, 1}, {2, 3}},
    {SCMP_SYS(symlink), CALL_WRITE, {-1, 1}},
    {SCMP_SYS(symlinkat), CALL_WRITE, {1, 2}},
    {SCMP_SYS(mknod), CALL_WRITE, {-1, 0}},
    {SCMP_SYS(mknodat), CALL_WRITE, {0, 1}},
    {SCMP_SYS(mkdir), CALL_MAKE_FOLDER, {-1, 0}},
    {SCMP_SYS(mkdirat), CALL_MAKE_FOLDER, {0, 1}},
    {SCMP_SYS(rename), CALL_RENAME, {-1, 0}, {-1, 1}},
    {SCMP_SYS(renameat), CALL_RENAME, {0, 1}, {2, 3}},
    {SCMP_SYS(renameat2), CALL_RENAME, {0, 1}, {2, 3}},
    {SCMP_SYS(execve), CALL_EXEC, {-1, 0}},
    {SCMP_SYS(execveat), CALL_EXEC, {0, 1}},
    {SCMP_SYS(connect), CALL_CONNECT, {-1, 1}},
    {SCMP_SYS(sendto), CALL_CONNECT, {-1, 4}},
    {SCMP_SYS(listen), CALL_LISTEN},
    {SCMP_SYS(memfd_create), CALL_MEMORY_FILE},
    {SCMP_SYS(sched_setaffinity), CALL_AFFINITY},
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

/* Most names are short, and reading less is quicker. */
static bool read_name(const struct call *call, int argument, char name[PATH_MAX])
{
    enum { USUAL_NAME = 200 };
    return memchr(name, '\0', call_read(call, argument, name, USUAL_NAME)) ||
           memchr(name, '\0', call_read(call, argument, name, PATH_MAX));
}

static char *folder_link(const struct call *call, struct operand operand)
{
    int folder = operand.folder < 0 ? AT_FDCWD : (int)call->arguments[operand.folder];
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

char *call_route(const struct call *call, struct operand operand)
{
    char name[PATH_MAX];
    if (!read_name(call, operand.name, name))
        return NULL;
    OWNED_MEMORY char *link = folder_link(call, operand);
    return *name == '/' ? text_copy(name) : text_format("%s/%s", link, name);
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

bool call_can_block(const struct call *call)
{
    enum call_purpose purpose = call->watched->purpose;
    if (purpose == CALL_CONNECT) {
        OWNED_FD int socket = call_borrow(call);
        return socket >= 0 && poll(&(struct pollfd){socket, POLLOUT}, 1, 0) == 0;
    }
    if (purpose != CALL_OPEN && purpose != CALL_OPEN_HOW)
        return false;
    struct stat status;
    OWNED_MEMORY char *route = call_route(call, call->watched->subject);
    return route && stat(route, &status) == 0 && S_ISFIFO(status.st_mode);
}
