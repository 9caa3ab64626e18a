#include "engine/workspace/apply/plan.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

static const char *const state_names[] = {"", "waiting", "kept", "undone", NULL};

static const struct schema lock_schema = SCHEMA(lock,
    FIELD(lock, step, FIELD_NUMBER),
    FIELD(lock, mode, FIELD_NUMBER));

const struct schema round_schema = SCHEMA(round,
    FIELD(round, format, FIELD_NUMBER),
    FIELD(round, id, FIELD_STRING, .required = true),
    FIELD(round, token, FIELD_STRING, .required = true),
    FIELD(round, state, FIELD_CHOICE, .choices = state_names, .required = true),
    FIELD(round, marks, FIELD_STRING, .required = true),
    FIELD(round, locks, FIELD_LIST, .schema = &lock_schema));

void round_free(struct round *round)
{
    schema_free(&round_schema, round);
}

bool round_read(int folder, const char *name, struct round *round, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    if (!file_read(folder, name, INT32_MAX, &text, error))
        return false;
    OWNED_JSON json_t *json = json_parse_object(text.data, text.size, error);
    return (json && held_check_format(json, error) &&
            schema_from_json(&round_schema, json, round, error)) ||
           error_wrap(error, "held/%s", name);
}

bool round_has_steps(const struct round *round)
{
    return round->marks && round->marks[strspn(round->marks, (char[]){MARK_NOT_KEPT, '\0'})];
}

void plan_free(struct plan *plan)
{
    changeset_free(&plan->set);
    round_free(&plan->round);
    fd_close(&plan->top);
    fd_close(&plan->git);
}

bool plan_load(struct plan *plan, int folder, struct error *error)
{
    struct round *round = &plan->round;
    if (!changeset_load(folder, round->id, &plan->set, error))
        return false;
    size_t count = plan->set.steps.count;
    if (!round->marks)
        round->marks = memset(must_allocate(count + 1, 1), MARK_NOT_KEPT, count);
    bool sound = strlen(round->marks) == count;
    list_each (lock, &round->locks)
        sound = sound && (size_t)lock->step < count;
    return sound || error_set(error, "the record of what was kept of %s is damaged", round->id);
}

static bool open_top(const char *path, int *top, struct error *error)
{
    *top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *top >= 0 || error_system(error, "cannot open %s", path);
}

bool plan_open_workspace(struct plan *plan, struct error *error)
{
    return open_top(plan->set.workspace, &plan->top, error) &&
           (!plan->set.git_folder || open_top(plan->set.git_folder, &plan->git, error));
}

bool plan_find(const struct plan *plan, const char *path, struct tree_node *place,
               struct error *error)
{
    const char *in_git = plan->git >= 0 ? path_below(GIT_NAME, path) : NULL;
    return in_git && *in_git ? place_find(plan->git, in_git, place, error)
                             : place_find(plan->top, path, place, error);
}

char *plan_mark(const struct plan *plan, const struct step *step)
{
    return &plan->round.marks[step - plan->set.steps.items];
}

bool plan_takes(const struct plan *plan, const struct step *step)
{
    return step && *plan_mark(plan, step) == MARK_THIS_ROUND;
}

bool plan_undoes(const struct plan *plan)
{
    return plan->round.state == HELD_UNDONE;
}

const struct imprint *plan_from(const struct plan *plan, const struct step *step)
{
    return plan_undoes(plan) ? &step->after : &step->before;
}

const struct imprint *plan_to(const struct plan *plan, const struct step *step)
{
    return plan_undoes(plan) ? &step->before : &step->after;
}

bool plan_swaps(const struct plan *plan, const struct step *step)
{
    return plan_takes(plan, step) && !step->quiet &&
           (step->before.state.type != FILE_FOLDER || step->after.state.type != FILE_FOLDER);
}

bool plan_starts_unit(const struct plan *plan, const struct step *step)
{
    return plan_swaps(plan, step) && !plan_swaps(plan, step->parent);
}

const struct step *plan_end_of(const struct plan *plan, const struct step *step)
{
    const struct step *end = step + 1;
    while (end < plan->set.steps.items + plan->set.steps.count && path_below(step->path, end->path))
        end++;
    return end;
}

char *plan_aside_name(const struct plan *plan, const struct step *unit)
{
    return text_format(STAGED_PREFIX "%s-%td", plan->round.token, unit - plan->set.steps.items);
}

char *plan_path(const struct plan *plan, const struct step *unit, const struct step *step,
                enum where where)
{
    if (where == IN_PLACE)
        return text_copy(step->path);
    OWNED_MEMORY char *name = plan_aside_name(plan, unit);
    return text_format("%.*s%s%s", (int)(path_name(unit->path) - unit->path), unit->path, name,
                       step->path + strlen(unit->path));
}
