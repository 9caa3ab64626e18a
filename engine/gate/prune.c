#include "engine/gate/prune.h"

#include "engine/audit/prune.h"
#include "engine/audit/reserve.h"
#include "engine/base/clock.h"

#define RESET_EVENT "reset"

/* Whoever runs this process, as the members of a record. */
static json_t *this_operator(void)
{
    struct actor actor = operator_of(geteuid(), getpid());
    return schema_to_json(&actor_schema, &actor);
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
    struct parts *parts;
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
            prune_held(pruning->parts->state.audit, pruning->before, error));
}

static bool take_batch(const struct pruning *pruning, struct error *error)
{
    return pruning->parts->stopping ? error_set(error, "the gate is stopping; prune again later")
                                    : prune_batch(pruning->prune, error);
}

static void on_prune_step(void *context, UNUSED void *answer, const struct error *failure)
{
    static const struct task_type clearing = {&no_answer, clear, on_prune_step};
    struct pruning *pruning = context;
    struct error error;
    if (!failure && !prune_is_done(pruning->prune)) {
        if (take_batch(pruning, &error)) {
            task_group_start(&pruning->parts->tasks, &clearing, pruning);
            return;
        }
        failure = &error;
    }
    if (failure)
        ticket_conclude(pruning->ticket, failure);
    else
        ticket_reply(pruning->ticket,
                     &(struct control_reply){.count = prune_removed(pruning->prune)}, -1);
    prune_free(pruning->prune);
    free(pruning);
}

bool prune_start(struct parts *parts, int64_t before, const struct actor *actor,
                 struct ticket ticket, struct error *error)
{
    static const struct task_type surveying = {&no_answer, survey, on_prune_step};
    OWNED_JSON json_t *who = schema_to_json(&actor_schema, actor);
    int64_t latest = parts->tasks.count > 0 ? parts->tasks.busy_since : clock_now();
    before = before < latest ? before : latest;
    struct prune *prune = prune_begin(parts->state.audit, before, who, error);
    if (!prune)
        return false;
    struct pruning *pruning = NEW(struct pruning);
    *pruning = (struct pruning){parts, ticket, before, prune};
    task_group_start(&parts->tasks, &surveying, pruning);
    return true;
}

bool gate_prune_stopped(const char *state_folder, int64_t before, int64_t *removed,
                        struct error *error)
{
    OWNED_STATE_FOLDER struct state_folder state = {0};
    if (!state_folder_open(&state, state_folder, error))
        return false;
    OWNED_JSON json_t *who = this_operator();
    return audit_prune(state.audit, before, who, removed, error) &&
           prune_held(state.audit, before, error);
}

void reset_start(struct drafts *drafts, const struct actor *actor, struct ticket ticket)
{
    commit_event(drafts->queue->parts->committer, RESET_EVENT, NULL, NULL,
                 schema_to_json(&actor_schema, actor));
    drafts_reset(drafts, ticket);
}

bool gate_reset_stopped(const char *state_folder, struct error *error)
{
    OWNED_STATE_FOLDER struct state_folder state = {0};
    if (!state_folder_open(&state, state_folder, error))
        return false;
    OWNED_JSON json_t *who = this_operator();
    struct audit_record record = {.time = clock_now(), .event = RESET_EVENT, .body = who};
    return audit_append(state.audit, &record, error) && audit_sync(state.audit, error) &&
           drafts_reset_stopped(state.fd, error);
}
