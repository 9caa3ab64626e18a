#include "engine/workspace/node.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "engine/base/path.h"

int node_open_top(const char *path, struct error *error)
{
    int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        error_format_errno(error, "cannot open %s", path);
    return top;
}

bool node_find(int top, const char *path, struct tree_node *node, struct error *error)
{
    node_close(node);
    *node = (struct tree_node){.folder = -1, .name = path_name(path), .path = path};
    if (top < 0)
        return true;
    node->folder = tree_open_parent(top, path, false, &node->name, error);
    if (node->folder < 0)
        return tree_is_absent(error->number);
    return fstatat(node->folder, node->name, &node->status, AT_SYMLINK_NOFOLLOW) == 0 ||
           errno == ENOENT || error_system(error, "cannot examine %s", path);
}

void node_close(struct tree_node *node)
{
    fd_close(&node->folder);
}

int node_open(const struct tree_node *node)
{
    int kind = tree_node_type(node) == FILE_FOLDER ? O_DIRECTORY : O_NONBLOCK | O_NOCTTY;
    int fd = openat(node->folder, node->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC | kind);
    /* Reading a pipe that has taken the file's place could wait for ever. */
    if (fd >= 0 && kind != O_DIRECTORY && lseek(fd, 0, SEEK_CUR) < 0) {
        fd_close(&fd);
        errno = ENOENT;
    }
    return fd;
}

char *node_target(const struct tree_node *node)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(node->folder, node->name, target, sizeof(target));
    return size < 0 ? NULL : text_slice(target, size);
}

/* On an overlay, a folder is made anew when it is first written to. */
int64_t node_birth(int folder)
{
    struct statfs disk;
    struct statx status;
    if (fstatfs(folder, &disk) < 0 || disk.f_type == OVERLAYFS_SUPER_MAGIC ||
        statx(folder, "", AT_EMPTY_PATH, STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return 0;
    return (int64_t)((uint64_t)status.stx_btime.tv_sec * 1000000000 + status.stx_btime.tv_nsec);
}

bool node_allows(const struct tree_node *node, int wanted)
{
    return faccessat(node->folder, node->name, wanted, 0) == 0 || errno != EACCES;
}
