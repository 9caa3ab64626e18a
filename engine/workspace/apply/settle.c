#include "engine/workspace/apply/settle.h"

#include <errno.h>
#include <fcntl.h>

#include "engine/base/file.h"
#include "engine/workspace/apply/stage.h"
#include "engine/workspace/node.h"

static bool set_mode(const struct tree_node *node, int64_t mode, struct error *error)
{
    return tree_node_type(node) != FILE_FOLDER || (node->status.st_mode & ALLPERMS) == mode ||
           fchmodat(node->folder, node->name, mode, AT_SYMLINK_NOFOLLOW) == 0 ||
           error_system(error, "cannot set the mode of %s", node->path);
}

static bool unlock(const struct plan *plan, const struct delta *delta, struct error *error)
{
    OWNED_NODE(node);
    return plan_find(plan, delta->path, &node, error) &&
           set_mode(&node, (node.status.st_mode & ALLPERMS) | S_IRWXU, error);
}

bool settle_unlock(const struct plan *plan, struct error *error)
{
    list_each (lock, &plan->journal.readonly) {
        if (!unlock(plan, &plan->set.deltas.items[lock->delta], error))
            return false;
    }
    return true;
}

static bool remove_aside(const struct plan *plan, const struct delta *unit, struct flush *flush,
                         struct error *error)
{
    OWNED_MEMORY char *path = plan_path(plan, unit, unit, STAGED);
    OWNED_NODE(node);
    if (!plan_find(plan, path, &node, error))
        return false;
    return tree_node_type(&node) == FILE_NONE || (folder_remove(node.folder, node.name, error) &&
                                                  (!flush || flush_add(flush, node.folder, error)));
}

/* A file that the run wrote again with the same bytes, and that nobody has touched since. */
static bool retime(const struct plan *plan, const struct delta *delta, const struct tree_node *node,
                   struct error *error)
{
    const struct file_version *from = plan_from(plan, delta);
    bool untouched = tree_node_type(node) == FILE_REGULAR && !delta->disturbed &&
                     node->status.st_size == from->state.size &&
                     file_version_has_time(from, node->status.st_mtim);
    return !untouched || stage_set_time(node, plan_to(plan, delta), error) ||
           error->number == EPERM;
}

/* A new folder keeps the set-group-id bit that the kernel handed down to it. */
static bool settle_delta(const struct plan *plan, const struct delta *delta, bool taken,
                         const struct readonly_folder *lock, struct error *error)
{
    const struct file_version *to = plan_to(plan, delta);
    OWNED_NODE(node);
    bool sets_folder = taken && !delta->quiet && to->state.type == FILE_FOLDER;
    if (!lock && !sets_folder && !(taken && delta->quiet && !delta->repository))
        return true;
    if (!plan_find(plan, delta->path, &node, error))
        return false;
    if (!sets_folder)
        return lock ? set_mode(&node, lock->mode, error) : retime(plan, delta, &node, error);
    if (tree_node_type(&node) != FILE_FOLDER)
        return true;
    int64_t inherited = plan_undoes(plan) ? 0 : node.status.st_mode & S_ISGID;
    return (!plan_swaps(plan, delta) || stage_set_time(&node, to, error)) &&
           set_mode(&node, to->state.mode | inherited, error);
}

/* Upwards, so that a folder is closed only after all that is in it. */
bool settle_round(const struct plan *plan, bool took_effect, struct flush *flush,
                  struct error *error)
{
    const struct deltas *deltas = &plan->set.deltas;
    size_t locks = plan->journal.readonly.count;
    bool settled = true;
    for (size_t i = deltas->count; i-- > 0;) {
        const struct delta *delta = &deltas->items[i];
        const struct readonly_folder *lock = NULL;
        if (locks && plan->journal.readonly.items[locks - 1].delta == (int64_t)i)
            lock = &plan->journal.readonly.items[--locks];
        if (plan_starts_unit(plan, delta))
            settled &= remove_aside(plan, delta, flush, error);
        settled &= settle_delta(plan, delta, took_effect && plan_takes(plan, delta), lock, error);
    }
    return settled;
}
