/* Emptying the scratch layer, with or without a running gate. */
#include "engine/gate/core.h"

#include "engine/base/clock.h"
#include "engine/gate/state_folder.h"

#define RESET_EVENT "reset"

struct reset {
    struct gate *gate;
    struct ticket ticket;
};

static bool empty_layer(void *context, UNUSED void *answer, struct error *error)
{
    return layering_reset(((struct reset *)context)->gate->state_folder, error);
}

static void on_emptied(void *context, UNUSED void *answer, const struct error *failure)
{
    OWNED_MEMORY struct reset *reset = context;
    operators_conclude(reset->gate, reset->ticket, failure);
}

void reset_begin(struct gate *gate, const struct actor *actor, struct ticket ticket)
{
    static const struct task_type type = {&no_answer, empty_layer, on_emptied};
    if (!journal_write(gate, RESET_EVENT, NULL, NULL, schema_to_json(&actor_schema, actor)))
        return;
    struct reset *reset = NEW(struct reset);
    *reset = (struct reset){gate, ticket};
    gate_task(gate, &type, reset);
}

bool gate_reset_stopped(const char *state_folder, struct error *error)
{
    OWNED_FD int folder = state_folder_open(state_folder, error);
    OWNED_FD int lock = folder < 0 ? -1 : state_folder_lock(folder, state_folder, error);
    struct audit *audit = lock < 0 ? NULL : audit_open(folder, error);
    if (!audit)
        return false;
    struct actor actor = {0};
    actor_from_process(&actor, geteuid(), getpid());
    OWNED_JSON json_t *who = schema_to_json(&actor_schema, &actor);
    struct audit_record record = {.time = clock_now(), .event = RESET_EVENT, .body = who};
    bool logged = audit_append(audit, &record, error) && audit_sync(audit, error);
    free(actor.by);
    audit_close(audit);
    return logged && layering_reset(folder, error);
}
