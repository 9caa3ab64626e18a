/*
 * Clearing out the state folder, with or without a running gate. A prune removes old blobs and the
 * old change sets that an undo would need; a reset empties the scratch layer.
 */
#include "engine/gate/core.h"

#include "engine/audit/prune.h"
#include "engine/audit/reserve.h"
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

/* Comes after the blobs, by when the prune is in the log. */
static bool prune_held(struct audit *audit, int64_t before, struct error *error)
{
    OWNED_STRINGS struct strings open = {0};
    if (!audit_ids(audit, 0, &open, error) ||
        !held_prune(audit_folder(audit), before, &open, error))
        return false;
    reserve_refill(audit_folder(audit), &(struct error){0});
    return true;
}

/* A prune in a running gate: a task for each slow step, and a batch in the loop between two. */
struct pruning {
    struct gate *gate;
    struct ticket ticket;
    int64_t before;
    struct prune *prune;
};

static bool survey(void *context, UNUSED void *answer, struct error *error)
{
    return prune_survey(((struct pruning *)context)->prune, error);
}

static bool clear(void *context, UNUSED void *answer, struct error *error)
{
    const struct pruning *pruning = context;
    return prune_clear(pruning->prune, error) &&
           (!prune_is_done(pruning->prune) ||
            prune_held(pruning->gate->audit, pruning->before, error));
}

static bool take_batch(const struct pruning *pruning, struct error *error)
{
    return pruning->gate->stopping ? error_set(error, "the gate is stopping; prune again later")
                                   : prune_batch(pruning->prune, error);
}

static void on_prune_step(void *context, UNUSED void *answer, const struct error *failure)
{
    static const struct task_type clearing = {&no_answer, clear, on_prune_step};
    struct pruning *pruning = context;
    struct error error;
    if (!failure && !prune_is_done(pruning->prune)) {
        if (take_batch(pruning, &error)) {
            gate_task(pruning->gate, &clearing, pruning);
            return;
        }
        failure = &error;
    }
    if (failure)
        operators_conclude(pruning->gate, pruning->ticket, failure);
    else
        operators_answer(pruning->gate, pruning->ticket,
                         &(struct answer){.count = prune_removed(pruning->prune)}, -1);
    prune_free(pruning->prune);
    free(pruning);
}

bool prune_stored(struct gate *gate, int64_t before, const struct actor *actor,
                  struct ticket ticket, struct error *error)
{
    static const struct task_type surveying = {&no_answer, survey, on_prune_step};
    OWNED_JSON json_t *who = schema_to_json(&actor_schema, actor);
    sessions_forget(&gate->sessions, before);
    int64_t latest = gate->tasks > 0 ? gate->busy_since : clock_now();
    before = before < latest ? before : latest;
    struct prune *prune = prune_begin(gate->audit, before, who, error);
    if (!prune)
        return false;
    struct pruning *pruning = NEW(struct pruning);
    *pruning = (struct pruning){gate, ticket, before, prune};
    gate_task(gate, &surveying, pruning);
    return true;
}

bool gate_prune_stopped(const char *state_folder, int64_t before, int64_t *removed,
                        struct error *error)
{
    OWNED_VACANCY(vacancy);
    if (!vacancy_open(&vacancy, state_folder, error))
        return false;
    OWNED_JSON json_t *who = schema_to_json(&actor_schema, &vacancy.actor);
    return audit_prune(vacancy.audit, before, who, removed, error) &&
           prune_held(vacancy.audit, before, error);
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
