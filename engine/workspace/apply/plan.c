#include "engine/workspace/apply/plan.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/node.h"
#include "engine/workspace/path_set.h"

static const char *const state_names[] = {"", "waiting", "kept", "undone", NULL};

static const struct schema readonly_folder_schema = SCHEMA(readonly_folder,
    FIELD_NAMED("step", readonly_folder, delta, FIELD_NUMBER),
    FIELD(readonly_folder, mode, FIELD_NUMBER));

const struct schema journal_schema = SCHEMA(journal,
    FIELD(journal, format, FIELD_NUMBER),
    FIELD(journal, id, FIELD_STRING, .required = true),
    FIELD(journal, token, FIELD_STRING, .required = true),
    FIELD(journal, state, FIELD_CHOICE, .choices = state_names, .required = true),
    FIELD(journal, marks, FIELD_STRING, .required = true),
    FIELD_NAMED("locks", journal, readonly, FIELD_LIST, .schema = &readonly_folder_schema));

void journal_free(struct journal *journal)
{
    schema_free(&journal_schema, journal);
}

bool journal_read(int folder, const char *name, struct journal *journal, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    if (!file_read(folder, name, INT32_MAX, &text, error))
        return false;
    OWNED_JSON json_t *json = json_parse_object(text.data, text.size, error);
    return (json && held_check_format(json, error) &&
            schema_from_json(&journal_schema, json, journal, error)) ||
           error_wrap(error, "held/%s", name);
}

bool journal_has_deltas(const struct journal *journal)
{
    return journal->marks && journal->marks[strspn(journal->marks, (char[]){MARK_NOT_KEPT, '\0'})];
}

void plan_free(struct plan *plan)
{
    changeset_free(&plan->set);
    journal_free(&plan->journal);
    fd_close(&plan->top);
    fd_close(&plan->git);
}

bool plan_load(struct plan *plan, int folder, struct error *error)
{
    struct journal *journal = &plan->journal;
    if (!changeset_load(folder, journal->id, &plan->set, error))
        return false;
    size_t count = plan->set.deltas.count;
    if (!journal->marks)
        journal->marks = memset(must_allocate(count + 1, 1), MARK_NOT_KEPT, count);
    bool sound = strlen(journal->marks) == count;
    list_each (lock, &journal->readonly)
        sound = sound && (size_t)lock->delta < count;
    return sound || error_set(error, "the record of what was kept of %s is damaged", journal->id);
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

bool plan_find(const struct plan *plan, const char *path, struct tree_node *node,
               struct error *error)
{
    const char *in_git = plan->git >= 0 ? path_below(GIT_NAME, path) : NULL;
    return in_git && *in_git ? node_find(plan->git, in_git, node, error)
                             : node_find(plan->top, path, node, error);
}

char *plan_mark(const struct plan *plan, const struct delta *delta)
{
    return &plan->journal.marks[delta - plan->set.deltas.items];
}

bool plan_takes(const struct plan *plan, const struct delta *delta)
{
    return delta && *plan_mark(plan, delta) == MARK_THIS_ROUND;
}

bool plan_undoes(const struct plan *plan)
{
    return plan->journal.state == HELD_UNDONE;
}

const struct file_version *plan_from(const struct plan *plan, const struct delta *delta)
{
    return plan_undoes(plan) ? &delta->after : &delta->before;
}

const struct file_version *plan_to(const struct plan *plan, const struct delta *delta)
{
    return plan_undoes(plan) ? &delta->before : &delta->after;
}

bool plan_swaps(const struct plan *plan, const struct delta *delta)
{
    return plan_takes(plan, delta) && !delta->quiet &&
           (delta->before.state.type != FILE_FOLDER || delta->after.state.type != FILE_FOLDER);
}

bool plan_starts_unit(const struct plan *plan, const struct delta *delta)
{
    return plan_swaps(plan, delta) && !plan_swaps(plan, delta->parent);
}

const struct delta *plan_end_of(const struct plan *plan, const struct delta *delta)
{
    const struct delta *end = delta + 1;
    while (end < plan->set.deltas.items + plan->set.deltas.count &&
           path_below(delta->path, end->path))
        end++;
    return end;
}

char *plan_staged_name(const struct plan *plan, const struct delta *unit)
{
    return text_format(STAGED_PREFIX "%s-%td", plan->journal.token, unit - plan->set.deltas.items);
}

char *plan_path(const struct plan *plan, const struct delta *unit, const struct delta *delta,
                enum unit_location where)
{
    if (where == IN_PLACE)
        return text_copy(delta->path);
    OWNED_MEMORY char *name = plan_staged_name(plan, unit);
    return text_format("%.*s%s%s", (int)(path_name(unit->path) - unit->path), unit->path, name,
                       delta->path + strlen(unit->path));
}
