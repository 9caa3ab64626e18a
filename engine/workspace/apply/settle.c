#include "engine/workspace/apply/settle.h"

#include <errno.h>
#include <fcntl.h>

#include "engine/base/file.h"
#include "engine/workspace/apply/stage.h"
#include "engine/workspace/place.h"

static bool set_mode(const struct tree_node *place, int64_t mode, struct error *error)
{
    return tree_node_type(place) != FILE_FOLDER || (place->status.st_mode & ALLPERMS) == mode ||
           fchmodat(place->folder, place->name, mode, AT_SYMLINK_NOFOLLOW) == 0 ||
           error_system(error, "cannot set the mode of %s", place->path);
}

static bool unlock(const struct plan *plan, const struct step *step, struct error *error)
{
    OWNED_PLACE(place);
    return plan_find(plan, step->path, &place, error) &&
           set_mode(&place, (place.status.st_mode & ALLPERMS) | S_IRWXU, error);
}

bool settle_unlock(const struct plan *plan, struct error *error)
{
    list_each (lock, &plan->round.locks) {
        if (!unlock(plan, &plan->set.steps.items[lock->step], error))
            return false;
    }
    return true;
}

static bool remove_aside(const struct plan *plan, const struct step *unit, struct flush *flush,
                         struct error *error)
{
    OWNED_MEMORY char *path = plan_path(plan, unit, unit, ASIDE);
    OWNED_PLACE(place);
    if (!plan_find(plan, path, &place, error))
        return false;
    return tree_node_type(&place) == FILE_NONE ||
           (folder_remove(place.folder, place.name, error) &&
            (!flush || flush_add(flush, place.folder, error)));
}

/* A file that the run wrote again with the same bytes, and that nobody has touched since. */
static bool retime(const struct plan *plan, const struct step *step, const struct tree_node *place,
                   struct error *error)
{
    const struct imprint *from = plan_from(plan, step);
    bool untouched = tree_node_type(place) == FILE_REGULAR && !step->disturbed &&
                     place->status.st_size == from->state.size &&
                     imprint_has_time(from, place->status.st_mtim);
    return !untouched || stage_set_time(place, plan_to(plan, step), error) ||
           error->number == EPERM;
}

/* A new folder keeps the set-group-id bit that the kernel handed down to it. */
static bool settle_step(const struct plan *plan, const struct step *step, bool taken,
                        const struct lock *lock, struct error *error)
{
    const struct imprint *to = plan_to(plan, step);
    OWNED_PLACE(place);
    bool sets_folder = taken && !step->quiet && to->state.type == FILE_FOLDER;
    if (!lock && !sets_folder && !(taken && step->quiet && !step->repository))
        return true;
    if (!plan_find(plan, step->path, &place, error))
        return false;
    if (!sets_folder)
        return lock ? set_mode(&place, lock->mode, error) : retime(plan, step, &place, error);
    if (tree_node_type(&place) != FILE_FOLDER)
        return true;
    int64_t inherited = plan_undoes(plan) ? 0 : place.status.st_mode & S_ISGID;
    return (!plan_swaps(plan, step) || stage_set_time(&place, to, error)) &&
           set_mode(&place, to->state.mode | inherited, error);
}

/* Upwards, so that a folder is closed only after all that is in it. */
bool settle_round(const struct plan *plan, bool took_effect, struct flush *flush,
                  struct error *error)
{
    const struct steps *steps = &plan->set.steps;
    size_t locks = plan->round.locks.count;
    bool settled = true;
    for (size_t i = steps->count; i-- > 0;) {
        const struct step *step = &steps->items[i];
        const struct lock *lock = NULL;
        if (locks && plan->round.locks.items[locks - 1].step == (int64_t)i)
            lock = &plan->round.locks.items[--locks];
        if (plan_starts_unit(plan, step))
            settled &= remove_aside(plan, step, flush, error);
        settled &= settle_step(plan, step, took_effect && plan_takes(plan, step), lock, error);
    }
    return settled;
}
