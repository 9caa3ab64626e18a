#include "engine/gate/shell_state.h"

#include <string.h>

enum { SHELL_LIMIT = 64 };

struct shell_state {
    char *name;   /* NULL for the session's own, which is the first */
    char *origin; /* the folder that its proposer last said it was in */
    char *start;
    struct strings variables;
};

static const struct schema state_schema = SCHEMA(shell_state,
    FIELD(shell_state, name, FIELD_STRING),
    FIELD(shell_state, origin, FIELD_STRING),
    FIELD(shell_state, start, FIELD_STRING),
    FIELD(shell_state, variables, FIELD_STRINGS));

void shell_states_free(struct shell_states *shells)
{
    schema_free_list(&state_schema, shells);
}

static struct shell_state *find(const struct shell_states *shells, const char *name)
{
    list_each (shell, shells) {
        if (text_equal(shell->name, name))
            return shell;
    }
    return NULL;
}

/* A subagent starts as its session stands. A proposer that has moved means the new place. */
void shell_state_resume(const struct shell_states *shells, bool keeps_folder,
                        struct proposed *proposed)
{
    const struct shell_state *shell = find(shells, proposed->shell) ?: find(shells, NULL);
    if (!proposed->start)
        proposed->start = text_copy(SANDBOX_FOLDER);
    proposed->origin = text_copy(proposed->start);
    if (!shell)
        return;
    if (!keeps_folder && shell->start && text_equal(shell->origin, proposed->origin))
        text_replace(&proposed->start, shell->start);
    strings_add_all(&proposed->variables, &shell->variables);
}

/* `variable` is NAME=VALUE. */
static void unset(struct strings *variables, const char *variable)
{
    for (size_t i = variables->count; i-- > 0;) {
        if (strncmp(variables->items[i], variable, strcspn(variable, "=") + 1) == 0) {
            free(variables->items[i]);
            list_remove(variables, i);
        }
    }
}

/* Does to `variables` what turned `before` into `after`. */
static void follow_changes(struct strings *variables, const struct strings *before,
                           const struct strings *after)
{
    list_each (old, before) {
        if (!strings_contain(after, *old))
            unset(variables, *old);
    }
    list_each (new, after) {
        if (!strings_contain(before, *new)) {
            unset(variables, *new);
            strings_add(variables, *new);
        }
    }
}

static struct shell_state *add(struct shell_states *shells, const struct proposed *proposed)
{
    if (shells->count == 0)
        list_add(shells);
    if (!proposed->shell)
        return shells->items;
    if (shells->count == SHELL_LIMIT) {
        schema_free(&state_schema, &shells->items[1]);
        list_remove(shells, 1);
    }
    struct shell_state first = {proposed->shell, NULL, NULL, proposed->variables};
    struct shell_state *shell = list_add(shells);
    schema_copy(&state_schema, shell, &first);
    return shell;
}

/* Runs side by side each contribute what they changed. */
void shell_state_update(struct shell_states *shells, const struct proposed *proposed,
                        const struct carried *left)
{
    if (!left->start)
        return;
    struct shell_state *shell = find(shells, proposed->shell);
    if (!shell)
        shell = add(shells, proposed);
    if (!text_equal(left->start, proposed->start) || !text_equal(shell->origin, proposed->origin))
        text_replace(&shell->start, left->start);
    text_replace(&shell->origin, proposed->origin);
    follow_changes(&shell->variables, &proposed->variables, &left->variables);
}
