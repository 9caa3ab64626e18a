#include "engine/sandbox/init/snapshot.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <time.h>

#include "engine/base/path.h"
#include "engine/base/tree.h"

static bool is_later(struct timespec time, struct timespec than)
{
    return time.tv_sec != than.tv_sec ? time.tv_sec > than.tv_sec : time.tv_nsec > than.tv_nsec;
}

static enum tree_step record_node(void *context, const struct tree_node *node,
                                  UNUSED struct error *error)
{
    struct snapshot *snapshot = context;
    const struct stat *status = &node->status;
    *list_add(snapshot) = (struct snapshot_entry){text_copy(node->path), status->st_mode,
                                                  status->st_ino, status->st_atim};
    if (is_later(status->st_ctim, snapshot->latest))
        snapshot->latest = status->st_ctim;
    return TREE_CONTINUE;
}

/* File times are coarse, so a change within the same tick would not show. */
static bool wait_for_tick(int folder, struct timespec latest, struct error *error)
{
    struct stat status;
    while (futimens(folder, NULL) == 0 && fstat(folder, &status) == 0) {
        if (is_later(status.st_ctim, latest))
            return true;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return error_system(error, "cannot set the time of the run's folder");
}

bool snapshot_take(int folder, struct snapshot *snapshot, struct error *error)
{
    struct statfs system;
    snapshot->in_memory = fstatfs(folder, &system) == 0 && system.f_type == TMPFS_MAGIC;
    return tree_walk(folder, record_node, NULL, snapshot, error) &&
           wait_for_tick(folder, snapshot->latest, error);
}

bool snapshot_is_older(const struct snapshot *snapshot, const struct stat *status)
{
    return is_later(status->st_ctim, snapshot->latest);
}

struct snapshot_diff {
    struct snapshot *snapshot;
    struct bundle_writer *writer;
};

static struct snapshot_entry *find_entry(const struct snapshot *snapshot, const char *path)
{
    size_t at = path_position(snapshot->items, snapshot->count, sizeof *snapshot->items, path);
    return at < snapshot->count && text_equal(snapshot->items[at].path, path) ? &snapshot->items[at]
                                                                              : NULL;
}

/* A file in a renamed folder keeps its times, so it is known by its inode too. */
static bool is_unchanged(const struct snapshot *snapshot, const struct snapshot_entry *old,
                         const struct stat *status)
{
    /* On tmpfs, writing through a mapping leaves no trace but the time of access. */
    bool perhaps_mapped = snapshot->in_memory && S_ISREG(status->st_mode) &&
                          is_later(status->st_atim, old->accessed);
    return old->inode == status->st_ino && !snapshot_is_older(snapshot, status) && !perhaps_mapped;
}

static enum tree_step compare_node(void *context, const struct tree_node *node, struct error *error)
{
    const struct snapshot_diff *comparing = context;
    struct snapshot_entry *old = find_entry(comparing->snapshot, node->path);
    if (old)
        old->mode_now = node->status.st_mode;
    if (old && is_unchanged(comparing->snapshot, old, &node->status))
        return TREE_CONTINUE;
    bool replaced = old && S_ISDIR(old->mode) != S_ISDIR(node->status.st_mode);
    return (!replaced || bundle_add_removal(comparing->writer, node->path, error)) &&
                   bundle_add_file(comparing->writer, node->folder, node->name, node->path, error)
               ? TREE_CONTINUE
               : TREE_FAIL;
}

/* Removing a folder, or putting a file in its place, already says that its contents are gone. */
static bool parent_remains(const struct snapshot *snapshot, const char *path)
{
    OWNED_MEMORY char *parent = path_parent(path);
    return !*parent || S_ISDIR(find_entry(snapshot, parent)->mode_now);
}

bool snapshot_bundle(struct snapshot *snapshot, int folder, struct bundle_writer *writer,
                     struct error *error)
{
    list_each (old, snapshot)
        old->mode_now = 0;
    if (!tree_walk(folder, compare_node, NULL, &(struct snapshot_diff){snapshot, writer}, error))
        return false;
    list_each (old, snapshot) {
        if (!old->mode_now && parent_remains(snapshot, old->path) &&
            !bundle_add_removal(writer, old->path, error))
            return false;
    }
    return true;
}
