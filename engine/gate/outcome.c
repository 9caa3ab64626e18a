/* From a run's outcome to its "finished" record: output, changes and session state are stored. */
#include "engine/gate/execution.h"

#include <signal.h>
#include <string.h>

#include "engine/audit/reserve.h"
#include "engine/model/policy.h"

/* More than a change takes in the log, less its paths: two hashes, modes, sizes and keys. */
enum { CHANGE_RECORD_SIZE = 400 };

/* Changes must not be what leaves no room for the record that says that the script ran. */
static bool check_room(const struct gate *gate, const struct changes *changes, int patch,
                       struct error *error)
{
    struct stat status;
    int64_t size = fstat(patch, &status) == 0 ? status.st_size : 0;
    list_each (change, changes)
        size += CHANGE_RECORD_SIZE + (int64_t)(strlen(change->path) + strlen(change->from ?: ""));
    return reserve_check_free(gate->state_folder, size, error) ||
           error_wrap(error, "cannot log them");
}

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
    return patch >= 0 && check_room(gate, &finished->changes, patch, error) &&
           blobs_put_file(gate->blobs, patch, INT64_MAX, &finished->patch, error);
}

/* Output that cannot be stored still leaves its start and its end, which the record has room for.
 */
static void store_output(struct blobs *blobs, const struct buffer *output, struct content *content,
                         struct finished *finished)
{
    enum { HALF = INLINE_LIMIT / 2 };
    struct error error;
    if (output->size == 0 || blobs_put_urgently(blobs, output->data, output->size, content, &error))
        return;
    strings_add_owned(
        &finished->notes,
        text_format("Only the first and last %s of its %s were kept: %s.", size_label(HALF).text,
                    content == &finished->out ? "output" : "error output", error.text));
    OWNED_BUFFER struct buffer ends = {0};
    buffer_add(&ends, output->data, HALF);
    buffer_add(&ends, output->data + output->size - HALF, HALF);
    finished->report.dropped_bytes += (int64_t)(output->size - ends.size);
    blobs_put(blobs, ends.data, ends.size, content, &error);
}

/* First of all, since whatever the failed attempt left may be what fills the disk. */
static void refuse_changes(const struct execution *execution, struct finished *finished)
{
    struct gate *gate = execution->entry->gate;
    struct error error;
    finished->changes_refused = text_copy(execution->refusal);
    strings_add_owned(&finished->alerts,
                      text_format("Its file changes were refused: %s.", execution->refusal));
    if (!held_drop(gate->held, execution->entry->row.id, &error) ||
        !blobs_sweep_drafts(gate->blobs, &error))
        strings_add_owned(&finished->alerts,
                          text_format("It left files in the state folder: %s.", error.text));
}

static bool collect(void *context, void *answer, struct error *error)
{
    struct execution *execution = context;
    struct finished *finished = answer;
    struct outcome *outcome = &execution->outcome;
    struct blobs *blobs = execution->entry->gate->blobs;
    finished->report = take(outcome->report);
    finished->notes = take(outcome->notes);
    if (execution->refusal)
        refuse_changes(execution, finished);
    policy_alerts(execution->entry->story, &finished->report, &finished->alerts);
    store_output(blobs, &outcome->out, &finished->out, finished);
    store_output(blobs, &outcome->err, &finished->err, finished);
    if (execution->entry->story->proposed.origin && outcome->tmp >= 0)
        session_collect(&execution->entry->story->proposed, outcome->tmp, blobs, finished);
    return outcome->written < 0 || collect_changes(execution, finished, error);
}

static void give_up_changes(struct execution *execution, const struct error *why)
{
    if (execution->outcome.written >= 0)
        execution->refusal = text_copy(why->text);
    fd_close(&execution->outcome.written);
}

static void on_collected(void *context, void *finished, const struct error *failure);

static const struct task_type collecting = {&finished_schema, collect, on_collected};

/* A task leaves the outcome as it was, so it can be stored again without the changes. */
static void on_collected(void *context, void *finished, const struct error *failure)
{
    struct execution *execution = context;
    if (!failure) {
        execution_finish(execution->entry, finished);
    } else if (execution->outcome.written >= 0) {
        give_up_changes(execution, failure);
        gate_task(execution->entry->gate, &collecting, execution);
    } else {
        gate_task_now(&collecting, execution); /* no task is to be had, and the rest cannot fail */
    }
}

/* Drops all in which a script could have put a secret. */
static void withhold(struct outcome *outcome, const char *note)
{
    buffer_free(&outcome->out);
    buffer_free(&outcome->err);
    fd_close(&outcome->written);
    fd_close(&outcome->tmp);
    schema_free_list(&observation_schema, &outcome->report.observed);
    strings_free(&outcome->notes);
    strings_add(&outcome->notes, note);
}

/* By now any secret that appeared during the run has been reported. */
static void begin_collecting(void *context, const struct error *failure)
{
    struct execution *execution = context;
    struct gate *gate = execution->entry->gate;
    struct outcome *outcome = &execution->outcome;
    execution->phase = PHASE_COLLECTING;
    if (execution->may_know_secret) {
        /* A script can read a new secret in the moment before it is stopped. */
        withhold(outcome, "Its output and changes were dropped, since they could hold the secret. "
                          "It is hidden now, so propose the script again.");
        outcome->report.stop_reason = STOP_CANCELLED;
        outcome->report.exit_code = 128 + SIGKILL;
    } else if (failure) {
        OWNED_MEMORY char *note = text_format(
            "Its output was dropped, since nobody can tell whether it saw a new secret: %s.",
            failure->text);
        give_up_changes(execution, failure);
        withhold(outcome, note);
    }
    if (outcome->written >= 0 || outcome->tmp >= 0 ||
        outcome->out.size + outcome->err.size > SLOW_SIZE)
        gate_task(gate, &collecting, execution);
    else
        gate_task_now(&collecting, execution);
}

void execution_on_end(void *context, struct outcome *outcome, const struct error *failure)
{
    struct execution *execution = context;
    struct gate *gate = execution->entry->gate;
    execution->phase = PHASE_ENDED;
    if (failure) {
        execution_fail(execution->entry,
                       gate->settings->runner ? "the worker failed" : "the sandbox failed",
                       failure);
        return;
    }
    execution->outcome = *outcome;
    *outcome = (struct outcome){.written = -1, .tmp = -1};
    gate_refresh(gate, begin_collecting, execution);
}
