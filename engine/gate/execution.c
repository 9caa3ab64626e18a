/* From an approval on disk to a running sandbox, and the stopping of one. */
#include "engine/gate/execution.h"

#include <limits.h>
#include <string.h>

#include "engine/audit/reserve.h"
#include "engine/base/file.h"
#include "engine/base/tree.h"

void execution_queue(struct entry *entry)
{
    entry->execution = NEW(struct execution);
    *entry->execution = (struct execution){
        .entry = entry, .inputs = -1, .tmp = -1, .outcome = {.written = -1, .tmp = -1}};
    TAILQ_INSERT_TAIL(&entry->gate->to_run, entry, work_link);
}

void execution_free(struct execution *execution)
{
    if (!execution)
        return;
    workspace_leave(execution->entry->gate->workspace, execution->visit);
    layering_finish(execution->entry->gate->layering, execution->entry->row.id);
    fd_close(&execution->inputs);
    fd_close(&execution->tmp);
    fd_close(&execution->outcome.written);
    fd_close(&execution->outcome.tmp);
    schema_free(&outcome_schema, &execution->outcome);
    buffer_free(&execution->output[STREAM_OUT]);
    buffer_free(&execution->output[STREAM_ERR]);
    free(execution->refusal);
    free(execution);
}

const struct buffer *execution_output(const struct execution *execution, enum stream stream)
{
    return &execution->output[stream];
}

static void release(struct entry *entry)
{
    if (entry->execution->phase == PHASE_QUEUED)
        TAILQ_REMOVE(&entry->gate->to_run, entry, work_link);
    else
        entry->gate->running--;
    execution_free(take(entry->execution));
}

void execution_fail(struct entry *entry, const char *what, const struct error *error)
{
    OWNED_MEMORY char *message = text_format("%s: %s", what, error->text);
    release(entry);
    decide_fail(entry, message);
}

void execution_finish(struct entry *entry, struct finished *finished)
{
    release(entry);
    entry->story->finished = take(*finished);
    sessions_update(&entry->gate->sessions, entry->story);
    if (journal_event(entry, EVENT_FINISHED) && entry->row.status == STATUS_HELD)
        review_by_policy(entry);
}

static void finish_unstarted(struct entry *entry)
{
    struct finished finished = {
        .report = {.exit_code = EXIT_NOT_RUN, .stop_reason = STOP_CANCELLED}};
    strings_add(&finished.notes, "It was stopped before it started.");
    execution_finish(entry, &finished);
}

static void on_output(void *context, enum stream stream, const char *data, size_t size)
{
    struct execution *execution = context;
    struct news news = {
        .kind = NEWS_OUTPUT,
        .id = execution->entry->row.id,
        .is_stderr = stream == STREAM_ERR,
        .data = {(char *)data, size},
    };
    buffer_add(&execution->output[stream], data, size);
    operators_tell(execution->entry->gate, &news);
}

static void on_secret(void *context, const char *path)
{
    struct execution *execution = context;
    if (execution->phase == PHASE_COLLECTING)
        return;
    execution->may_know_secret = true;
    struct actor actor = gate_actor(execution->entry->gate, "gate");
    OWNED_MEMORY char *message = text_format(
        "a secret, %s, appeared in the workspace during the run", path);
    struct error error;
    execution_cancel(execution->entry, &actor, message, &error);
}

/* The script stands in front of any file of its name, so a nameless one gets a rare name. */
static char *file_name_of(const struct proposed *proposed)
{
    const char *name = path_name(proposed->name);
    if (proposed->named && tree_path_is_plain(name) && strlen(name) <= NAME_MAX)
        return text_copy(name);
    return text_format(NAMELESS_SCRIPT "%s", language_extension(proposed->language));
}

/* Borrows from the story. */
static struct job job_of(const struct execution *execution)
{
    const struct story *story = execution->entry->story;
    const struct proposed *proposed = &story->proposed;
    return (struct job){
        .language = proposed->language,
        .arguments = proposed->args,
        .environment = proposed->variables,
        .hosts = story->decided.hosts,
        .limits = story->decided.limits,
        .folder = {.path = proposed->workspace,
                   .hidden = execution->visit->hidden,
                   .read_only = execution->visit->read_only,
                   .mixed_owners = execution->visit->mixed_owners},
        .start = proposed->start,
        .inputs = execution->inputs,
        .tmp = execution->tmp,
        .return_tmp = proposed->origin != NULL,
        .save_state = proposed->origin != NULL,
    };
}

typedef int bundle_opener(struct blobs *blobs, const struct content *content, struct error *error);

static bool open_bundles(const struct entry *entry, bundle_opener *open_bundle, int *inputs,
                         int *tmp, struct error *error)
{
    const struct proposed *proposed = &entry->story->proposed;
    struct blobs *blobs = entry->gate->blobs;
    return (!proposed->inputs_bundle.sha256 ||
            (*inputs = open_bundle(blobs, &proposed->inputs_bundle, error)) >= 0) &&
           (!proposed->tmp.sha256 || (*tmp = open_bundle(blobs, &proposed->tmp, error)) >= 0);
}

/* The decision is on disk before the script begins. */
static bool may_begin(void *context)
{
    return journal_keep_promises(((struct execution *)context)->entry->gate);
}

static bool launch(struct execution *execution, struct error *error)
{
    struct gate *gate = execution->entry->gate;
    const struct story *story = execution->entry->story;
    OWNED_BUFFER struct buffer script = {0};
    if (!blobs_read(gate->blobs, &story_version(story)->script, &script, error))
        return false;
    if (!open_bundles(execution->entry, blobs_open_verified, &execution->inputs, &execution->tmp,
                      error))
        return false;
    execution->visit = workspace_enter(gate->workspace, on_secret, execution, error);
    if (!execution->visit)
        return false;
    struct job job = job_of(execution);
    OWNED_MEMORY char *name = file_name_of(&story->proposed);
    OWNED_STRINGS struct strings layers = {0};
    layering_list(gate->layering, story->id, &layers);
    job.folder.layers = layers;
    job.name = name;
    job.script = script;
    execution->phase = PHASE_RUNNING;
    execution->run = gate->runner->type->start(
        gate->runner, &job, &(struct run_events){on_output, execution_on_end, execution, may_begin},
        error);
    return execution->run;
}

static bool prepare(void *context, UNUSED void *answer, struct error *error)
{
    OWNED_FD int inputs = -1;
    OWNED_FD int tmp = -1;
    const struct entry *entry = ((struct execution *)context)->entry;
    return reserve_refill(entry->gate->state_folder, error) &&
           (!((struct execution *)context)->awaits_keep || held_settle(entry->gate->held, error)) &&
           open_bundles(entry, blobs_open_file, &inputs, &tmp, error) &&
           layering_prepare(entry->gate->layering, entry->row.id, error);
}

static void on_ready(void *context, const struct error *failure)
{
    struct execution *execution = context;
    struct error error;
    if (execution->entry->story->cancelled.actor.by)
        finish_unstarted(execution->entry);
    else if (failure || !launch(execution, &error))
        execution_fail(execution->entry, "the script did not run", failure ?: &error);
}

static void on_prepared(void *context, UNUSED void *answer, const struct error *failure)
{
    struct execution *execution = context;
    if (failure)
        on_ready(execution, failure);
    else
        gate_refresh(execution->entry->gate, on_ready, execution);
}

static void begin_preparing(void *context, const struct error *failure)
{
    static const struct task_type type = {&no_answer, prepare, on_prepared};
    struct execution *execution = context;
    struct gate *gate = execution->entry->gate;
    const struct proposed *proposed = &execution->entry->story->proposed;
    execution->awaits_keep = held_is_unsettled(gate->held);
    if (failure)
        on_ready(execution, failure);
    else if (layering_is_used(gate->layering) || execution->awaits_keep ||
             proposed->inputs_bundle.size + proposed->tmp.size > SLOW_SIZE)
        gate_task(gate, &type, execution);
    else
        gate_task_now(&type, execution);
}

bool execution_start_next(struct gate *gate)
{
    struct entry *entry = TAILQ_FIRST(&gate->to_run);
    if (!entry || gate->running >= gate->settings->jobs)
        return false;
    TAILQ_REMOVE(&gate->to_run, entry, work_link);
    gate->running++;
    entry->execution->phase = PHASE_PREPARING;
    /* Layers are made from what is hidden. */
    if (layering_is_used(gate->layering))
        gate_refresh(gate, begin_preparing, entry->execution);
    else
        begin_preparing(entry->execution, NULL);
    return true;
}

bool execution_cancel(struct entry *entry, const struct actor *actor, const char *message,
                      struct error *error)
{
    if (!story_allows(entry->story, EVENT_CANCELLED, error))
        return false;
    if (entry->story->cancelled.actor.by)
        return true;
    remark_set(&entry->story->cancelled, actor, message);
    journal_event(entry, EVENT_CANCELLED);
    if (entry->execution->phase == PHASE_QUEUED)
        finish_unstarted(entry);
    else if (entry->execution->phase == PHASE_RUNNING)
        entry->gate->runner->type->cancel(entry->execution->run);
    return true;
}
