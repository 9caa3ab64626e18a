#include "engine/workspace/apply/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/blocks.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/node.h"

/* Up to this many files are synced one by one, and more by file system. */
enum { FSYNC_LIMIT = 16 };

struct sync_batch {
    struct pending_sync {
        int fd;
        dev_t device;
        ino_t inode;
    } * items;
    size_t count;
};

static void batch_free(struct sync_batch *batch)
{
    list_each (item, batch)
        fd_close(&item->fd);
    free(batch->items);
}

/* The first item whose sync covers this file, or NULL. */
static const struct pending_sync *batch_find(const struct sync_batch *batch, dev_t device,
                                             ino_t inode)
{
    list_each (item, batch) {
        if (item->device == device && (batch->count > FSYNC_LIMIT || item->inode == inode))
            return item;
    }
    return NULL;
}

/* Takes a file that is open to write, or a folder, which may be open with O_PATH. */
static bool batch_add(struct sync_batch *batch, int fd, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_system(error, "cannot sync");
    if (batch_find(batch, status.st_dev, status.st_ino))
        return true;
    int copy = S_ISDIR(status.st_mode) ? openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                                       : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return error_system(error, "cannot sync");
    *list_add(batch) = (struct pending_sync){copy, status.st_dev, status.st_ino};
    return true;
}

static bool batch_sync(const struct sync_batch *batch, struct error *error)
{
    list_each (item, batch) {
        if (batch_find(batch, item->device, item->inode) == item &&
            (batch->count > FSYNC_LIMIT ? syncfs : fsync)(item->fd) < 0)
            return error_system(error, "cannot sync");
    }
    return true;
}

static bool set_folder_mode(const struct tree_node *node, int64_t mode, struct error *error)
{
    return tree_node_type(node) != FILE_FOLDER || (node->status.st_mode & ALLPERMS) == mode ||
           fchmodat(node->folder, node->name, mode, AT_SYMLINK_NOFOLLOW) == 0 ||
           error_system(error, "cannot set the mode of %s", node->path);
}

/* A folder that the run only implied has no time of its own. */
static bool set_time(const struct tree_node *node, const struct file_version *side,
                     struct error *error)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, file_version_time(side)};
    return (tree_node_type(node) == FILE_FOLDER &&
            file_version_has_time(side, (struct timespec){0})) ||
           utimensat(node->folder, node->name, times, AT_SYMLINK_NOFOLLOW) == 0 ||
           error_system(error, "cannot set its time");
}

bool apply_make_writable(const struct plan *plan, struct error *error)
{
    list_each (readonly, &plan->journal.readonly) {
        OWNED_NODE(node);
        if (!plan_find(plan, plan->set.deltas.items[readonly->delta].path, &node, error) ||
            !set_folder_mode(&node, (node.status.st_mode & ALLPERMS) | S_IRWXU, error))
            return false;
    }
    return true;
}

/* A folder stays open to its owner until the clean-up, so that it can be filled and removed. */
static int create(const struct tree_node *node, const struct file_state *state)
{
    int flags = O_NOFOLLOW | O_CLOEXEC;
    if (state->type == FILE_REGULAR)
        return openat(node->folder, node->name, flags | O_RDWR | O_CREAT | O_EXCL, 0600);
    if (state->type == FILE_FOLDER)
        return mkdirat(node->folder, node->name, S_IRWXU) < 0
                   ? -1
                   : openat(node->folder, node->name, flags | O_PATH | O_DIRECTORY);
    return symlinkat(state->target, node->folder, node->name) < 0
               ? -1
               : openat(node->folder, node->name, flags | O_PATH);
}

/*
 * A file keeps the owner of the one that it replaces or was moved from, as far as we may give it
 * away. A new one that root makes goes to the owner of its folder.
 */
static bool set_owner(const struct delta *origin, int folder, int file, bool *is_exact,
                      struct error *error)
{
    struct stat wanted = {.st_uid = origin->owner, .st_gid = origin->group};
    struct stat made;
    bool is_new = origin->before.state.type == FILE_NONE;
    if (fstat(file, &made) < 0 || (is_new && fstat(folder, &wanted) < 0))
        return error_system(error, "cannot examine it");
    if (!S_ISDIR(made.st_mode) && made.st_nlink != 1)
        return error_set(error, "someone replaced it");
    *is_exact = made.st_uid == wanted.st_uid && made.st_gid == wanted.st_gid;
    if (*is_exact || (is_new && (geteuid() != 0 || wanted.st_uid == 0)))
        return true;
    *is_exact = fchownat(file, "", wanted.st_uid, wanted.st_gid, AT_EMPTY_PATH) == 0;
    return *is_exact ||
           (errno == EPERM && fchownat(file, "", -1, wanted.st_gid, AT_EMPTY_PATH) == 0) ||
           errno == EPERM || errno == EINVAL || error_system(error, "cannot set its owner");
}

/* An edit in place would have left the file's access list and user attributes alone. */
static bool copy_attributes(const struct plan *plan, const struct delta *delta, int file,
                            struct error *error)
{
    OWNED_NODE(node);
    if (!plan_find(plan, delta->path, &node, error))
        return false;
    OWNED_FD int old = tree_node_type(&node) == FILE_REGULAR ? node_open(&node) : -1;
    char names[XATTR_LIST_MAX];
    char value[XATTR_SIZE_MAX];
    ssize_t size = old < 0 ? 0 : flistxattr(old, names, sizeof(names));
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        bool wanted = text_starts(name, "user.") || text_equal(name, "system.posix_acl_access");
        ssize_t length = wanted ? fgetxattr(old, name, value, sizeof(value)) : -1;
        if (length >= 0 && fsetxattr(file, name, value, length, 0) < 0)
            return error_system(error, "cannot set its attribute %s", name);
    }
    return true;
}

/* Only an undo has set-id bits, and they come back only with their owner. */
static bool fill_file(const struct plan *plan, const struct delta *delta, int file, bool has_owner,
                      struct error *error)
{
    const struct file_version *to = plan_to(plan, delta);
    int64_t mode = has_owner ? to->state.mode : mode_without_set_id(to->state.mode);
    bool replaces = plan_from(plan, delta)->state.type == FILE_REGULAR;
    return blocks_rebuild(&plan->set, delta, plan_undoes(plan) ? SIDE_BEFORE : SIDE_AFTER,
                          plan->top, file, error) &&
           (!replaces || copy_attributes(plan, delta, file, error)) &&
           (fchmod(file, mode) == 0 || error_system(error, "cannot set its mode"));
}

static bool stage_delta(const struct plan *plan, const struct delta *delta, const char *path,
                        struct sync_batch *batch, struct error *error)
{
    const struct file_version *to = plan_to(plan, delta);
    OWNED_NODE(node);
    bool has_owner;
    if (!plan_find(plan, path, &node, error))
        return false;
    if (node.folder < 0)
        return error_set(error, "its folder is gone");
    OWNED_FD int file = create(&node, &to->state);
    if (file < 0)
        return error_system(error, "cannot create it");
    if (!set_owner(delta_origin(&plan->set.deltas, delta), node.folder, file, &has_owner, error))
        return false;
    if (to->state.type == FILE_REGULAR &&
        !(fill_file(plan, delta, file, has_owner, error) && batch_add(batch, file, error)))
        return false;
    return (to->state.type == FILE_FOLDER || set_time(&node, to, error)) &&
           batch_add(batch, node.folder, error);
}

bool apply_stage(const struct plan *plan, struct strings *conflicts, struct error *error)
{
    OWNED(batch_free) struct sync_batch batch = {0};
    list_each (unit, &plan->set.deltas) {
        if (!plan_starts_unit(plan, unit))
            continue;
        struct deltas subtree = deltas_subtree(&plan->set.deltas, unit);
        list_each (delta, &subtree) {
            OWNED_MEMORY char *path = plan_path(plan, unit, delta, STAGED);
            if (!plan_includes(plan, delta) || plan_to(plan, delta)->state.type == FILE_NONE ||
                stage_delta(plan, delta, path, &batch, error))
                continue;
            if (!delta->shared.count || error->number != ESTALE)
                return error_wrap(error, "%s", delta->path);
            strings_add(conflicts, delta->path);
            return true;
        }
    }
    return batch_sync(&batch, error);
}

/* A unit's names, all in one folder. */
struct unit_names {
    struct tree_node node;
    char *staged;
    char *spare; /* where two files cannot be exchanged in one call, as on NFS */
};

static void names_free(struct unit_names *names)
{
    node_close(&names->node);
    free(names->staged);
    free(names->spare);
}

static bool names_find(const struct plan *plan, const struct delta *unit, struct unit_names *names,
                       struct error *error)
{
    OWNED_MEMORY char *path = plan_path(plan, unit, unit, STAGED);
    names->staged = text_copy(path_name(path));
    names->spare = text_format("%s-spare", names->staged);
    return plan_find(plan, unit->path, &names->node, error);
}

static bool exists(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Never replaces a file. EINVAL comes from a file system that lacks the flag. */
static bool move(int folder, const char *from, const char *to)
{
    if (renameat2(folder, from, folder, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL)
        return false;
    if (!exists(folder, to))
        return renameat(folder, from, folder, to) == 0;
    errno = EEXIST;
    return false;
}

/* Sets errno on failure. */
static bool swap(const struct unit_names *names, const struct file_version *from,
                 const struct file_version *to)
{
    int folder = names->node.folder;
    const char *name = names->node.name;
    if (from->state.type == FILE_NONE)
        return move(folder, names->staged, name);
    if (to->state.type == FILE_NONE)
        return move(folder, name, names->staged);
    return renameat2(folder, name, folder, names->staged, RENAME_EXCHANGE) == 0 ||
           (errno == EINVAL && move(folder, name, names->spare) &&
            move(folder, names->staged, name) && move(folder, names->spare, names->staged));
}

bool apply_swap(const struct plan *plan, struct strings *conflicts, struct error *error)
{
    OWNED(batch_free) struct sync_batch batch = {0};
    list_each (unit, &plan->set.deltas) {
        if (!plan_starts_unit(plan, unit))
            continue;
        OWNED(names_free) struct unit_names names = {.node.folder = -1};
        if (!names_find(plan, unit, &names, error))
            return false;
        if (names.node.folder < 0 || !swap(&names, plan_from(plan, unit), plan_to(plan, unit))) {
            if (names.node.folder >= 0 && errno != ENOENT && errno != EEXIST)
                return error_system(error, "cannot replace %s", unit->path);
            strings_add(conflicts, unit->path);
            return true;
        }
        if (!batch_add(&batch, names.node.folder, error))
            return false;
    }
    return batch_sync(&batch, error);
}

/* Someone has built on the new file, so it stays, and what it displaced gets a name beside it. */
static bool rescue(const struct unit_names *names, const char *displaced)
{
    OWNED_MEMORY char *name = text_format("signoff-rescued-%s",
                                          displaced + sizeof(STAGED_PREFIX) - 1);
    return move(names->node.folder, displaced, name) || errno == ENOENT;
}

/* Ends an exchange in three renames that was cut short, at whichever end is nearer. */
static bool mend_exchange(const struct unit_names *names)
{
    int folder = names->node.folder;
    return !exists(folder, names->spare) || move(folder, names->spare, names->staged) ||
           (errno == EEXIST && move(folder, names->spare, names->node.name)) ||
           (errno == EEXIST && rescue(names, names->spare));
}

/*
 * No record says which units were swapped. One was, unless its temporary name still holds the new
 * version.
 */
static bool swap_back(const struct plan *plan, const struct delta *unit, struct sync_batch *batch,
                      struct error *error)
{
    OWNED(names_free) struct unit_names names = {.node.folder = -1};
    OWNED_STRINGS struct strings staged = {0};
    OWNED_STRINGS struct strings in_place = {0};
    if (!names_find(plan, unit, &names, error))
        return false;
    if (names.node.folder < 0)
        return true;
    if (!mend_exchange(&names))
        return error_system(error, "cannot put %s back", unit->path);
    if (!plan_check_unit(plan, unit, STAGED, true, &staged, error) ||
        (staged.count && !plan_check_unit(plan, unit, IN_PLACE, true, &in_place, error)))
        return false;
    bool mended = in_place.count
                      ? rescue(&names, names.staged)
                      : !staged.count || swap(&names, plan_to(plan, unit), plan_from(plan, unit));
    return mended ? batch_add(batch, names.node.folder, error)
                  : error_system(error, "cannot put %s back", unit->path);
}

bool apply_swap_back(const struct plan *plan, struct error *error)
{
    OWNED(batch_free) struct sync_batch batch = {0};
    list_each (delta, &plan->set.deltas) {
        if (plan_starts_unit(plan, delta) && !swap_back(plan, delta, &batch, error))
            return false;
    }
    return batch_sync(&batch, error);
}

static bool remove_staged(const struct plan *plan, const struct delta *unit,
                          struct sync_batch *batch, struct error *error)
{
    OWNED_MEMORY char *path = plan_path(plan, unit, unit, STAGED);
    OWNED_NODE(node);
    if (!plan_find(plan, path, &node, error))
        return false;
    return tree_node_type(&node) == FILE_NONE || (folder_remove(node.folder, node.name, error) &&
                                                  (!batch || batch_add(batch, node.folder, error)));
}

/* A file that the run wrote again with the same bytes, and that nobody has touched since. */
static bool retime(const struct plan *plan, const struct delta *delta, const struct tree_node *node,
                   struct error *error)
{
    const struct file_version *from = plan_from(plan, delta);
    bool untouched = tree_node_type(node) == FILE_REGULAR && !delta->disturbed &&
                     node->status.st_size == from->state.size &&
                     file_version_has_time(from, node->status.st_mtim);
    return !untouched || set_time(node, plan_to(plan, delta), error) || error->number == EPERM;
}

/* A new folder keeps the set-group-id bit that the kernel handed down to it. */
static bool finish_delta(const struct plan *plan, const struct delta *delta, bool applied,
                         const struct readonly_folder *readonly, struct error *error)
{
    const struct file_version *to = plan_to(plan, delta);
    OWNED_NODE(node);
    bool sets_folder = applied && !delta->quiet && to->state.type == FILE_FOLDER;
    if (!readonly && !sets_folder && !(applied && delta->quiet && !delta->repository))
        return true;
    if (!plan_find(plan, delta->path, &node, error))
        return false;
    if (!sets_folder)
        return readonly ? set_folder_mode(&node, readonly->mode, error)
                        : retime(plan, delta, &node, error);
    if (tree_node_type(&node) != FILE_FOLDER)
        return true;
    int64_t inherited = plan_undoes(plan) ? 0 : node.status.st_mode & S_ISGID;
    return (!plan_swaps(plan, delta) || set_time(&node, to, error)) &&
           set_folder_mode(&node, to->state.mode | inherited, error);
}

/* Bottom up, so that a folder becomes read-only only after all that is in it is done. */
bool apply_clean_up(const struct plan *plan, bool committed, bool sync, struct error *error)
{
    OWNED(batch_free) struct sync_batch batch = {0};
    size_t left = plan->journal.readonly.count;
    bool done = true;
    for (size_t i = plan->set.deltas.count; i-- > 0;) {
        const struct delta *delta = &plan->set.deltas.items[i];
        const struct readonly_folder *readonly = NULL;
        if (left && plan->journal.readonly.items[left - 1].delta == (int64_t)i)
            readonly = &plan->journal.readonly.items[--left];
        if (plan_starts_unit(plan, delta))
            done &= remove_staged(plan, delta, sync ? &batch : NULL, error);
        done &= finish_delta(plan, delta, committed && plan_includes(plan, delta), readonly, error);
    }
    return done && batch_sync(&batch, error);
}
