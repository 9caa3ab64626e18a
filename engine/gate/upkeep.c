/*
 * Clearing out the state folder, with or without a running gate. A prune removes old blobs and the
 * old change sets that an undo would need; a reset empties the scratch layer.
 */
#include "engine/gate/core.h"

#include "engine/base/clock.h"
#include "engine/gate/state_folder.h"
#include "engine/workspace/scratch.h"

#define RESET_EVENT "reset"

/* A state folder that no gate is using, and who has taken it. */
struct vacancy {
    int folder;
    int lock;
    struct audit *audit;
    struct actor actor;
};

#define OWNED_VACANCY(name) OWNED(vacancy_close) struct vacancy name = {-1, -1}

static void vacancy_close(struct vacancy *vacancy)
{
    free(vacancy->actor.by);
    if (vacancy->audit)
        audit_close(vacancy->audit);
    fd_close(&vacancy->lock);
    fd_close(&vacancy->folder);
}

static bool vacancy_open(struct vacancy *vacancy, const char *path, struct error *error)
{
    actor_from_process(&vacancy->actor, geteuid(), getpid());
    return (vacancy->folder = state_folder_open(path, error)) >= 0 &&
           (vacancy->lock = state_folder_lock(vacancy->folder, path, error)) >= 0 &&
           (vacancy->audit = audit_open(vacancy->folder, error));
}

static bool prune(struct audit *audit, int state_folder, int64_t before, const struct actor *actor,
                  int64_t *removed, struct error *error)
{
    OWNED_JSON json_t *who = schema_to_json(&actor_schema, actor);
    OWNED_STRINGS struct strings open = {0};
    return audit_prune(audit, before, who, removed, error) && audit_ids(audit, 0, &open, error) &&
           held_prune(state_folder, before, &open, error);
}

bool prune_stored(struct gate *gate, int64_t before, const struct actor *actor, int64_t *removed,
                  struct error *error)
{
    sessions_forget(&gate->sessions, before);
    int64_t latest = gate->tasks > 0 ? gate->busy_since : clock_now();
    return prune(gate->audit, gate->state_folder, before < latest ? before : latest, actor, removed,
                 error);
}

bool gate_prune_stopped(const char *state_folder, int64_t before, int64_t *removed,
                        struct error *error)
{
    OWNED_VACANCY(vacancy);
    return vacancy_open(&vacancy, state_folder, error) &&
           prune(vacancy.audit, vacancy.folder, before, &vacancy.actor, removed, error);
}

struct reset {
    struct gate *gate;
    struct ticket ticket;
};

static bool empty_layer(void *context, UNUSED void *answer, struct error *error)
{
    return scratch_reset(((struct reset *)context)->gate->state_folder, error);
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
    OWNED_VACANCY(vacancy);
    if (!vacancy_open(&vacancy, state_folder, error))
        return false;
    OWNED_JSON json_t *who = schema_to_json(&actor_schema, &vacancy.actor);
    struct audit_record record = {.time = clock_now(), .event = RESET_EVENT, .body = who};
    return audit_append(vacancy.audit, &record, error) && audit_sync(vacancy.audit, error) &&
           scratch_reset(vacancy.folder, error);
}
