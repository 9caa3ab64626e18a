#include "engine/workspace/apply/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "engine/workspace/changes/content.h"
#include "engine/workspace/node.h"

static int create(const struct tree_node *node, const struct file_state *state)
{
    int flags = O_NOFOLLOW | O_CLOEXEC;
    if (state->type == FILE_REGULAR)
        return openat(node->folder, node->name, flags | O_WRONLY | O_CREAT | O_EXCL, 0600);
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
    return bundle_extract(plan->set.bundle, changeset_content(&plan->set, to), file, error) &&
           (!replaces || copy_attributes(plan, delta, file, error)) &&
           (fchmod(file, mode) == 0 || error_system(error, "cannot set its mode"));
}

bool stage_set_time(const struct tree_node *node, const struct file_version *side,
                    struct error *error)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, file_version_time(side)};
    return (tree_node_type(node) == FILE_FOLDER &&
            file_version_has_time(side, (struct timespec){0})) ||
           utimensat(node->folder, node->name, times, AT_SYMLINK_NOFOLLOW) == 0 ||
           error_system(error, "cannot set its time");
}

static bool stage_delta(const struct plan *plan, const struct delta *delta, const char *path,
                        struct flush *flush, struct error *error)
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
        !(fill_file(plan, delta, file, has_owner, error) && flush_add(flush, file, error)))
        return false;
    return (to->state.type == FILE_FOLDER || stage_set_time(&node, to, error)) &&
           flush_add(flush, node.folder, error);
}

bool stage_unit(const struct plan *plan, const struct delta *unit, struct flush *flush,
                struct error *error)
{
    for (const struct delta *delta = unit, *end = plan_end_of(plan, unit); delta < end; delta++) {
        if (!plan_takes(plan, delta) || plan_to(plan, delta)->state.type == FILE_NONE)
            continue;
        OWNED_MEMORY char *path = plan_path(plan, unit, delta, STAGED);
        if (!stage_delta(plan, delta, path, flush, error))
            return error_wrap(error, "%s", delta->path);
    }
    return true;
}
