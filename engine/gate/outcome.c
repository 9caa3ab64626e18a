/* From a run's outcome to its "finished" record: output, changes and session state are stored. */
#include "engine/gate/execution.h"

#include <signal.h>

#include "engine/gate/policy.h"

static bool collect_changes(const struct execution *execution, struct finished *finished,
                            struct error *error)
{
    struct gate *gate = execution->entry->gate;
    const char *id = execution->entry->row.id;
    struct finished_run run = {id, execution->outcome.written,
                               gate->settings->workspace ? -1 : execution->inputs,
                               execution->visit};
    /* What a stopped run left half done must not live on in scratch. */
    bool trusted = !execution->entry->story->cancelled.actor.by;
    if (!layering_collect(gate->layering, gate->held, run, trusted, &finished->changes,
                          &finished->notes, error))
        return false;
    if (finished->changes.count == 0)
        return true;
    OWNED_FD int patch = held_patch(gate->held, id, error);
    return patch >= 0 && blobs_put_file(gate->blobs, patch, INT64_MAX, &finished->patch, error);
}

static bool store_output(struct blobs *blobs, const struct buffer *output, struct content *content,
                         struct error *error)
{
    return output->size == 0 || blobs_put(blobs, output->data, output->size, content, error);
}

static bool collect(void *context, void *answer, struct error *error)
{
    struct execution *execution = context;
    struct finished *finished = answer;
    struct outcome *outcome = &execution->outcome;
    struct blobs *blobs = execution->entry->gate->blobs;
    finished->report = take(outcome->report);
    finished->notes = take(outcome->notes);
    policy_alerts(execution->entry->story, &finished->report, &finished->alerts);
    if (execution->entry->story->proposed.origin && outcome->tmp >= 0)
        session_collect(&execution->entry->story->proposed, outcome->tmp, blobs, finished);
    return store_output(blobs, &outcome->out, &finished->out, error) &&
           store_output(blobs, &outcome->err, &finished->err, error) &&
           (outcome->written < 0 || collect_changes(execution, finished, error));
}

static void on_collected(void *context, void *finished, const struct error *failure)
{
    struct entry *entry = ((struct execution *)context)->entry;
    if (failure)
        execution_fail(entry,
                       "the script ran, but its outcome could not be stored and no change was kept",
                       failure);
    else
        execution_finish(entry, finished);
}

/* A script can read a new secret in the moment before it is stopped, and put it anywhere. */
static void withhold(struct outcome *outcome)
{
    buffer_free(&outcome->out);
    buffer_free(&outcome->err);
    fd_close(&outcome->written);
    fd_close(&outcome->tmp);
    schema_free_list(&observation_schema, &outcome->report.observed);
    strings_free(&outcome->notes);
    outcome->report.stop_reason = STOP_CANCELLED;
    outcome->report.exit_code = 128 + SIGKILL;
    strings_add(&outcome->notes, "Its output and changes were dropped, since they could hold the "
                                 "secret. It is hidden now, so propose the script again.");
}

void execution_on_end(void *context, struct outcome *outcome, const struct error *failure)
{
    static const struct task_type type = {&finished_schema, collect, on_collected};
    struct execution *execution = context;
    struct gate *gate = execution->entry->gate;
    struct error error;
    execution->phase = PHASE_ENDED;
    if (failure) {
        execution_fail(execution->entry,
                       gate->settings->runner ? "the worker failed" : "the sandbox failed",
                       failure);
        return;
    }
    execution->outcome = *outcome;
    *outcome = (struct outcome){.written = -1, .tmp = -1};
    outcome = &execution->outcome;
    bool refreshed = workspace_refresh(gate->workspace, &error);
    execution->phase = PHASE_COLLECTING;
    if (execution->may_know_secret)
        withhold(outcome);
    if (!refreshed)
        on_collected(execution, NULL, &error);
    else if (outcome->written >= 0 || outcome->tmp >= 0 ||
             outcome->out.size + outcome->err.size > SLOW_SIZE)
        gate_task(gate, &type, execution);
    else
        gate_task_now(&type, execution);
}
