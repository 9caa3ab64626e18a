/* The keeping and undoing that held.h declares. */
#include "engine/workspace/changes/held.h"

#include "engine/base/hash.h"
#include "engine/workspace/apply/check.h"
#include "engine/workspace/apply/choose.h"
#include "engine/workspace/apply/in_use.h"
#include "engine/workspace/apply/transaction.h"
#include "engine/workspace/changes/shelf.h"
#include "engine/workspace/node.h"

enum { TOKEN_DIGITS = 12 };

const struct schema applied_schema = SCHEMA(applied,
    FIELD(applied, paths, FIELD_STRINGS),
    FIELD(applied, conflicts, FIELD_STRINGS),
    FIELD(applied, in_use, FIELD_BOOL));

static void list_applied(const struct plan *plan, struct applied *applied)
{
    list_each (delta, &plan->set.deltas) {
        if (delta_is_listed(delta) && *plan_mark(plan, delta) != MARK_NOT_KEPT)
            strings_add(&applied->paths, delta->path);
    }
}

static bool write_to_workspace(const struct held *held, struct plan *plan, struct applied *applied,
                               struct error *error)
{
    if (!text_equal(plan->set.workspace, workspace_settings(held->workspace)->path))
        return error_set(error, "these changes belong to the workspace %s", plan->set.workspace);
    if (!plan_open_workspace(plan, error))
        return false;
    int64_t birth = node_birth(plan->top);
    if (birth && plan->set.workspace_birth && birth != plan->set.workspace_birth)
        return error_set(error,
                         "the workspace %s has been replaced by another folder since the run; put "
                         "it back, or apply `signoff show %s --patch` by hand",
                         plan->set.workspace, plan->journal.id);
    struct baseline baseline = {held->workspace, NULL, plan->top};
    return check_plan(plan, &baseline, &applied->conflicts, error) &&
           (applied->conflicts.count || in_use_find(plan, IN_PLACE, applied) ||
            transaction_run(held->folder, plan, applied, error));
}

static bool carry_out(const struct held *held, struct plan *plan, enum held_state outcome,
                      struct applied *applied, struct error *error)
{
    plan->journal.state = outcome;
    text_replace(&plan->journal.token, hash_random(TOKEN_DIGITS).hex);
    return plan->set.workspace ? write_to_workspace(held, plan, applied, error)
                               : transaction_record(held->folder, &plan->journal, error);
}

static bool keep(struct held *held, const char *id, const struct strings *chosen,
                 enum held_state outcome, struct applied *applied, struct error *error)
{
    OWNED_FD int lock = shelf_lock(held, error);
    OWNED_PLAN(plan);
    if (lock < 0 || !shelf_load(held, id, &plan, error))
        return false;
    if (plan.journal.state == HELD_UNDONE)
        return error_set(error, "these changes were kept and then undone");
    if (plan.journal.state == HELD_WAITING &&
        !(choose_deltas(&plan, chosen, error) && carry_out(held, &plan, outcome, applied, error)))
        return false;
    if (!applied->conflicts.count)
        list_applied(&plan, applied);
    return true;
}

bool held_keep(struct held *held, const char *id, const struct strings *chosen,
               struct applied *applied, struct error *error)
{
    return keep(held, id, chosen, HELD_KEPT, applied, error);
}

bool held_keep_early(struct held *held, const char *id, const struct strings *chosen,
                     struct applied *applied, struct error *error)
{
    return keep(held, id, chosen, HELD_WAITING, applied, error);
}

bool held_undo(struct held *held, const char *id, struct applied *applied, struct error *error)
{
    OWNED_FD int lock = shelf_lock(held, error);
    OWNED_PLAN(plan);
    if (lock < 0 || !shelf_load(held, id, &plan, error))
        return false;
    if (!plan.set.workspace)
        return error_set(error, "these files went back to the proposer, out of the gate's reach");
    if (plan.journal.state == HELD_WAITING)
        return error_set(error, "these changes still wait: keep or discard them first");
    if (plan.journal.state == HELD_KEPT) {
        for (char *mark = plan.journal.marks; *mark; mark++)
            *mark = *mark == MARK_KEPT ? MARK_THIS_ROUND : MARK_NOT_KEPT;
        if (!carry_out(held, &plan, HELD_UNDONE, applied, error))
            return false;
    }
    if (!applied->conflicts.count)
        list_applied(&plan, applied);
    return true;
}

bool held_took_effect(struct held *held, const char *id, enum held_state goal,
                      struct applied *applied)
{
    struct error ignored;
    OWNED_JOURNAL struct journal last = {0};
    OWNED_PLAN(plan);
    if (!shelf_read_progress(held, id, &last, &ignored) || last.state != goal ||
        (goal == HELD_WAITING && !journal_has_deltas(&last)))
        return false;
    if (shelf_load(held, id, &plan, &ignored))
        list_applied(&plan, applied);
    return true;
}
