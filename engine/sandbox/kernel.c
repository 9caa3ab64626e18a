#include "engine/sandbox/kernel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "engine/base/file.h"

/* <sys/mount.h> has these, but clashes with the kernel's header in some versions of glibc. */
enum { UNMOUNT_DETACH = 2, UNMOUNT_NO_FOLLOW = 8 };

pid_t kernel_fork(uint64_t namespaces, int cgroup)
{
    if (cgroup < 0)
        return (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0);
    struct clone_args arguments = {
        .flags = namespaces | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = cgroup};
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

bool kernel_await_exit(pid_t process, int milliseconds)
{
    OWNED_FD int handle = (int)syscall(SYS_pidfd_open, process, 0);
    return handle >= 0 &&
           TEMP_FAILURE_RETRY(poll(&(struct pollfd){handle, POLLIN}, 1, milliseconds)) > 0;
}

int kernel_watch_children(struct error *error)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    int signals = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0)
        error_format_errno(error, "cannot watch for processes that end");
    return signals;
}

char *kernel_read(int folder, const char *path)
{
    OWNED_BUFFER struct buffer text = {0};
    struct error ignored;
    return file_read(folder, path, SIZE_MAX, &text, &ignored) ? buffer_take(&text) : NULL;
}

bool kernel_write(int folder, const char *path, const char *text, struct error *error)
{
    OWNED_FD int file = openat(folder, path, O_WRONLY | O_CLOEXEC);
    return (file >= 0 && write(file, text, strlen(text)) >= 0) ||
           error_system(error, "cannot write %s", path);
}

int64_t kernel_number(const char *text, const char *key)
{
    const char *found = text ? strstr(text, key) : NULL;
    return found ? strtoll(found + strlen(key), NULL, 10) : -1;
}

int kernel_open_path(int folder, const char *name, uint64_t resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve};
    return (int)syscall(SYS_openat2, folder, name, &how, sizeof how);
}

struct label fd_path(int fd)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "/proc/self/fd/%d", fd);
    return label;
}

int kernel_bind(int type, const char *host, int port, struct error *error)
{
    struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(host)}};
    OWNED_FD int bound = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    /* An earlier command's connections may linger on the port. */
    if (type == SOCK_STREAM)
        setsockopt(bound, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bound >= 0 && bind(bound, (struct sockaddr *)&address, sizeof address) == 0 &&
        (type != SOCK_STREAM || listen(bound, SOMAXCONN) == 0))
        return take_fd(&bound);
    error_format_errno(error, "cannot listen on the sandbox's loopback");
    return -1;
}

bool mount_new(const char *type, const char *target, unsigned long flags, const char *options,
               struct error *error)
{
    return syscall(SYS_mount, type, target, type, flags | MS_NOSUID, options) == 0 ||
           error_system(error, "cannot mount %s", type);
}

static bool move_clone(int clone, int target)
{
    return syscall(SYS_move_mount, clone, "", target, "",
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

static bool attach_copy(int folder, const char *source, unsigned depth, int target,
                        struct mount_attr *change)
{
    OWNED_FD int tree = (int)syscall(SYS_open_tree, folder, source,
                                     OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | depth);
    change->propagation = MS_PRIVATE;
    return tree >= 0 &&
           syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | depth, change, sizeof *change) ==
               0 &&
           move_clone(tree, target);
}

bool mount_bind(int folder, const char *source, int target, uint64_t attributes,
                struct error *error)
{
    struct mount_attr change = {.attr_set = attributes};
    return attach_copy(folder, source, AT_RECURSIVE, target, &change) ||
           error_system(error, "cannot bind it");
}

bool mount_idmapped(int source, int target, int user_namespace, uint64_t attributes,
                    struct error *error)
{
    struct mount_attr change = {.attr_set = attributes | MOUNT_ATTR_IDMAP,
                                .userns_fd = user_namespace};
    return attach_copy(source, "", 0, target, &change) ||
           error_system(error, "cannot map its owner");
}

static int clone_with(int folder, const char *path, unsigned depth, struct mount_attr change,
                      struct error *error)
{
    OWNED_FD int clone = (int)syscall(SYS_open_tree, folder, path,
                                      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW |
                                          depth);
    if (clone >= 0 &&
        syscall(SYS_mount_setattr, clone, "", AT_EMPTY_PATH, &change, sizeof change) == 0)
        return take_fd(&clone);
    error_format_errno(error, "cannot copy a mount");
    return -1;
}

int mount_clone(int folder, const char *path, struct error *error)
{
    return clone_with(folder, path, 0, (struct mount_attr){.attr_set = MOUNT_HARMLESS}, error);
}

int mount_clone_writable(const char *path, struct error *error)
{
    return clone_with(AT_FDCWD, path, AT_RECURSIVE,
                      (struct mount_attr){.attr_clr = MOUNT_ATTR_RDONLY}, error);
}

int mount_clone_alone(int source, struct error *error)
{
    int clone = (int)syscall(SYS_open_tree, source, "",
                             OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    if (clone < 0)
        error_format_errno(error, "cannot bind it");
    return clone;
}

bool mount_attach(int clone, int target, struct error *error)
{
    return move_clone(clone, target) || error_system(error, "cannot mount it");
}

bool mount_restrict(const char *path, uint64_t attributes, struct error *error)
{
    struct mount_attr change = {.attr_set = attributes};
    return syscall(SYS_mount_setattr, AT_FDCWD, path, 0, &change, sizeof change) == 0 ||
           error_system(error, "cannot restrict the mount at %s", path);
}

bool mount_stop_sharing(struct error *error)
{
    return syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 ||
           error_system(error, "cannot change mounts in a new namespace");
}

bool mount_detach(const char *path)
{
    return syscall(SYS_umount2, path, UNMOUNT_DETACH) == 0;
}

void mount_detach_all(int folder, const char *name)
{
    while (fchdir(folder) == 0 &&
           syscall(SYS_umount2, name, UNMOUNT_DETACH | UNMOUNT_NO_FOLLOW) == 0)
        continue;
}

bool mount_pivot(const char *path, struct error *error)
{
    return (chdir(path) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 && mount_detach(".") &&
            chdir("/") == 0) ||
           error_system(error, "cannot change the root folder");
}

uint64_t mount_id(int folder, const char *name)
{
    struct statx status = {0};
    statx(folder, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &status);
    return status.stx_mnt_id;
}
