#include "engine/workspace/git/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/workspace/git/files.h"
#include "engine/workspace/node.h"

#define TWO "[0-9a-f][0-9a-f]"

enum { GRACE_MILLISECONDS = 60 * 60 * 1000, LARGE = 1 << 20 };

static const char *const ways[] = {"objects", "lfs", "lfs/objects", ("lfs/objects/" TWO), NULL};
static const char *const holders[] = {"objects/" TWO, "objects/pack", "lfs/objects/" TWO "/" TWO,
                                      NULL};
static const char *const objects[] = {"objects/" TWO "/+([0-9a-f])",
                                      "objects/pack/*-+([0-9a-f]).@(pack|idx|promisor)",
                                      "lfs/objects/*/*/+([0-9a-f])", NULL};

static bool matches(const char *const *globs, const char *path)
{
    return git_matches(globs, path, FNM_PATHNAME | FNM_PERIOD | FNM_EXTMATCH);
}

bool objects_is_lfs(const char *path)
{
    return text_starts(path, "lfs/");
}

struct object_walk {
    tree_visitor *visit;
    void *context;
    int64_t since;
};

static enum tree_step find_objects(void *context, const struct tree_node *node, struct error *error)
{
    const struct object_walk *walk = context;
    if (tree_node_type(node) == FILE_REGULAR && matches(objects, node->path))
        return walk->visit(walk->context, node, error);
    bool may_hold = matches(holders, node->path) &&
                    clock_milliseconds(node->status.st_ctim) >= walk->since;
    return may_hold || matches(ways, node->path) ? TREE_CONTINUE : TREE_SKIP;
}

bool objects_walk(int folder, tree_visitor *visit, void *context, struct error *error)
{
    return tree_walk(folder, find_objects, NULL, &(struct object_walk){visit, context}, error);
}

static bool has(int folder, const char *path)
{
    struct error ignored;
    OWNED_NODE(node);
    return node_find(folder, path, &node, &ignored) && tree_node_type(&node) == FILE_REGULAR;
}

static bool copy_content(int from, int to, int64_t size, struct error *error)
{
    if (ioctl(to, FICLONE, from) == 0)
        return true;
    struct statvfs disk;
    /* A file that is all holes costs its maker nothing. */
    if (size > LARGE && fstatvfs(to, &disk) == 0 && disk.f_blocks &&
        (uint64_t)size > disk.f_bavail * disk.f_frsize / 2) {
        errno = ENOSPC;
        return error_system(error, "cannot copy an object of %s", size_label(size).text);
    }
    ssize_t count;
    while (size > 0 && (count = copy_file_range(from, NULL, to, NULL, size, 0)) > 0)
        size -= count;
    return fd_copy(from, to, size, error) >= 0;
}

static bool copy_object(const struct tree_node *node, int to, struct error *error)
{
    const char *name;
    OWNED_FD int source = node_open(node);
    if (source < 0)
        return errno == ENOENT || error_system(error, "cannot open %s", node->path);
    OWNED_FD int folder = tree_open_parent(to, node->path, true, &name, error);
    if (folder < 0)
        return false;
    unlinkat(folder, TEMPORARY_PREFIX, 0);
    OWNED_FD int file = openat(folder, TEMPORARY_PREFIX, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               0444);
    bool copied =
        (file >= 0 || error_system(error, "cannot copy %s", node->path)) &&
        copy_content(source, file, node->status.st_size, error) &&
        ((futimens(file, (struct timespec[]){node->status.st_atim, node->status.st_mtim}) == 0 &&
          renameat(folder, TEMPORARY_PREFIX, folder, name) == 0) ||
         error_system(error, "cannot copy %s", node->path));
    if (!copied)
        unlinkat(folder, TEMPORARY_PREFIX, 0);
    return copied;
}

static enum tree_step copy_if_missing(void *context, const struct tree_node *node,
                                      struct error *error)
{
    struct object_transfer *transfer = context;
    if (has(transfer->known, node->path) || has(transfer->to, node->path))
        return TREE_CONTINUE;
    transfer->copied++;
    return copy_object(node, transfer->to, error) ? TREE_CONTINUE : TREE_FAIL;
}

bool objects_copy(struct object_transfer *transfer, struct error *error)
{
    struct object_walk walk = {copy_if_missing, transfer, transfer->since};
    return transfer->from < 0 || tree_walk(transfer->from, find_objects, NULL, &walk, error);
}

static enum tree_step remove_if_changed(void *context, const struct tree_node *node,
                                        struct error *error)
{
    if (!path_below("objects", node->path) && !path_below("lfs", node->path))
        return TREE_SKIP;
    bool is_sound = tree_node_type(node) == FILE_FOLDER
                        ? (node->status.st_mode & S_IRWXU) == S_IRWXU &&
                              (matches(ways, node->path) || matches(holders, node->path))
                        : clock_milliseconds(node->status.st_ctim) < *(int64_t *)context;
    if (is_sound)
        return TREE_CONTINUE;
    return folder_remove(node->folder, node->name, error) ? TREE_SKIP : TREE_FAIL;
}

bool objects_remove_changed(int folder, int64_t since, struct error *error)
{
    return tree_walk(folder, remove_if_changed, NULL, &since, error);
}

static enum tree_step remove_if_dropped(void *context, const struct tree_node *node,
                                        UNUSED struct error *error)
{
    if (clock_milliseconds(node->status.st_mtim) < clock_now() - GRACE_MILLISECONDS &&
        !has(*(int *)context, node->path))
        unlinkat(node->folder, node->name, 0);
    return TREE_CONTINUE;
}

bool objects_prune(int folder, int known, struct error *error)
{
    return objects_walk(folder, remove_if_dropped, &known, error);
}
