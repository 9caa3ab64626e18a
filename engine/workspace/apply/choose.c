#include "engine/workspace/apply/choose.h"

static void take_delta(const struct plan *plan, const struct delta *delta)
{
    if (!delta->skipped && *plan_mark(plan, delta) == MARK_NOT_KEPT)
        *plan_mark(plan, delta) = MARK_THIS_ROUND;
}

static void take_tree(const struct plan *plan, const struct delta *top)
{
    for (const struct delta *delta = top, *end = plan_end_of(plan, top); delta < end; delta++) {
        if (!delta->quiet || delta->repository)
            take_delta(plan, delta);
        if (delta->partner)
            take_delta(plan, &plan->set.deltas.items[delta->partner - 1]);
    }
}

static bool take_path(const struct plan *plan, const char *chosen, struct error *error)
{
    const struct delta *delta = deltas_find(&plan->set.deltas, chosen);
    if (!delta || (delta->repository && delta->parent))
        return error_set(error, "%s is not among the changes", chosen);
    take_tree(plan, delta);
    return true;
}

/* A new folder comes with its file, but never at the cost of a file that nobody chose to lose. */
static bool take_folder_of(const struct plan *plan, const struct delta *delta, struct error *error)
{
    const struct delta *folder = delta->parent;
    if (!folder || !plan_takes(plan, delta) || folder->before.state.type == FILE_FOLDER ||
        *plan_mark(plan, folder) != MARK_NOT_KEPT)
        return true;
    take_delta(plan, folder);
    return folder->before.state.type == FILE_NONE ||
           error_set(error, "%s can be kept only with %s, a folder that replaces a file",
                     delta->path, folder->path);
}

/* New times alone come only with all the rest: else they could make stale output look fresh. */
static void take_times(const struct plan *plan)
{
    list_each (delta, &plan->set.deltas) {
        if (!delta->quiet && !delta->skipped && *plan_mark(plan, delta) == MARK_NOT_KEPT)
            return;
    }
    list_each (delta, &plan->set.deltas) {
        if (delta->quiet && !delta->repository && delta->after.state.type == FILE_REGULAR)
            take_delta(plan, delta);
    }
}

bool choose_deltas(const struct plan *plan, const struct strings *chosen, struct error *error)
{
    const struct deltas *deltas = &plan->set.deltas;
    list_each (delta, deltas) {
        if (!chosen && !delta->parent)
            take_tree(plan, delta);
    }
    for (size_t i = 0; chosen && i < chosen->count; i++) {
        if (!take_path(plan, chosen->items[i], error))
            return false;
    }
    for (size_t i = deltas->count; i-- > 0;) {
        if (!take_folder_of(plan, &deltas->items[i], error))
            return false;
    }
    take_times(plan);
    return true;
}
