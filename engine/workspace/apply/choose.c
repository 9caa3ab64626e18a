#include "engine/workspace/apply/choose.h"

static void take_step(const struct plan *plan, const struct step *step)
{
    if (!step->skipped && *plan_mark(plan, step) == MARK_NOT_KEPT)
        *plan_mark(plan, step) = MARK_THIS_ROUND;
}

static void take_tree(const struct plan *plan, const struct step *top)
{
    for (const struct step *step = top, *end = plan_end_of(plan, top); step < end; step++) {
        if (!step->quiet || step->repository)
            take_step(plan, step);
        if (step->partner)
            take_step(plan, &plan->set.steps.items[step->partner - 1]);
    }
}

static bool take_path(const struct plan *plan, const char *chosen, struct error *error)
{
    const struct step *step = steps_find(&plan->set.steps, chosen);
    if (!step || (step->repository && step->parent))
        return error_set(error, "%s is not among the changes", chosen);
    take_tree(plan, step);
    return true;
}

/* A new folder comes with its file, but never at the cost of a file that nobody chose to lose. */
static bool take_folder_of(const struct plan *plan, const struct step *step, struct error *error)
{
    const struct step *folder = step->parent;
    if (!folder || !plan_takes(plan, step) || folder->before.state.type == FILE_FOLDER ||
        *plan_mark(plan, folder) != MARK_NOT_KEPT)
        return true;
    take_step(plan, folder);
    return folder->before.state.type == FILE_NONE ||
           error_set(error, "%s can be kept only with %s, a folder that replaces a file",
                     step->path, folder->path);
}

/* New times alone come only with all the rest: else they could make stale output look fresh. */
static void take_times(const struct plan *plan)
{
    list_each (step, &plan->set.steps) {
        if (!step->quiet && !step->skipped && *plan_mark(plan, step) == MARK_NOT_KEPT)
            return;
    }
    list_each (step, &plan->set.steps) {
        if (step->quiet && !step->repository && step->after.state.type == FILE_REGULAR)
            take_step(plan, step);
    }
}

bool choose_steps(const struct plan *plan, const struct strings *chosen, struct error *error)
{
    const struct steps *steps = &plan->set.steps;
    list_each (step, steps) {
        if (!chosen && !step->parent)
            take_tree(plan, step);
    }
    for (size_t i = 0; chosen && i < chosen->count; i++) {
        if (!take_path(plan, chosen->items[i], error))
            return false;
    }
    for (size_t i = steps->count; i-- > 0;) {
        if (!take_folder_of(plan, &steps->items[i], error))
            return false;
    }
    take_times(plan);
    return true;
}
