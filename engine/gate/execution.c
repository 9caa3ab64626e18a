#include "engine/gate/execution.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "engine/audit/reserve.h"
#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/gate/feed.h"
#include "engine/gate/outcome.h"
#include "engine/sandbox/host/capture.h"

enum execution_phase { PHASE_QUEUED, PHASE_PREPARING, PHASE_RUNNING, PHASE_ENDED, PHASE_STORING };

struct execution {
    struct executions *executions;
    struct parts *parts;
    struct entry *entry;
    enum execution_phase phase;
    struct run *run;
    struct feed *feed;       /* while it runs */
    int64_t draft_version;   /* before it ran */
    struct session *session; /* if it runs on a draft; else */
    struct run_view *view;
    struct strings notes; /* from the draft */
    struct draft_reply followed;
    int64_t secrets; /* the session's, when it asked for that */
    bool is_cleared; /* it has ended, and no secret had appeared in its overlays */
    int inputs;
    struct buffer output[2]; /* by stream */
    size_t released[2];      /* how much of that is known to hold no secret from an overlay */
    struct output_check *check;
    struct ended_run ended;
    bool awaits_keep;     /* it must not start on a workspace that is half changed */
    bool may_know_secret; /* one appeared while it ran */
    TAILQ_ENTRY(execution) link;
};

/* A look for new secrets, after which the output up to its start may go to the proposer. */
struct output_check {
    struct execution *execution; /* NULL once that has gone */
    struct timer *timer;         /* until it begins */
    size_t sizes[2];
};

struct executions {
    struct queue *queue;
    struct sessions *sessions;
    struct review *review;
    TAILQ_HEAD(, execution) queued;
    int64_t started;
};

static void on_session_secret(void *context, struct session *session, const char *path);

struct executions *executions_new(struct queue *queue, struct sessions *sessions,
                                  struct review *review)
{
    struct executions *executions = NEW(struct executions);
    *executions = (struct executions){queue, sessions, review};
    TAILQ_INIT(&executions->queued);
    sessions->on_secret = on_session_secret;
    sessions->context = executions;
    return executions;
}

void executions_add(struct executions *executions, struct entry *entry)
{
    entry->execution = NEW(struct execution);
    *entry->execution = (struct execution){
        .executions = executions,
        .parts = executions->queue->parts,
        .entry = entry,
        .inputs = -1,
        .ended = {.outcome = OUTCOME_EMPTY, .collected = -1},
    };
    TAILQ_INSERT_TAIL(&executions->queued, entry->execution, link);
}

static void remove_execution(struct entry *entry)
{
    OWNED_MEMORY struct execution *execution = take(entry->execution);
    if (execution->phase == PHASE_QUEUED)
        TAILQ_REMOVE(&execution->executions->queued, execution, link);
    else
        execution->executions->started--;
    entry_set_queued(entry, false);
    if (execution->session)
        session_leave(execution->session, &entry->story->proposed, &entry->story->finished.carried);
    feed_free(execution->feed);
    if (execution->check)
        execution->check->execution = NULL;
    if (execution->check && execution->check->timer) {
        timer_free(execution->check->timer);
        free(execution->check);
    }
    strings_free(&execution->notes);
    schema_free(&draft_reply_schema, &execution->followed);
    strings_free(&execution->ended.scratch);
    fd_discard(&execution->ended.collected);
    workspace_leave(execution->parts->workspace, execution->view);
    fd_close(&execution->inputs);
    fd_discard(&execution->ended.outcome.written);
    schema_free(&outcome_schema, &execution->ended.outcome);
    buffer_free(&execution->output[STREAM_OUT]);
    buffer_free(&execution->output[STREAM_ERR]);
    free(execution->ended.refusal);
}

void executions_free(struct executions *executions)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &executions->queue->entries, link) {
        if (entry->execution)
            remove_execution(entry);
    }
    free(executions);
}

bool executions_are_idle(const struct executions *executions)
{
    return executions->started == 0;
}

const struct buffer *execution_output(const struct execution *execution, enum stream stream)
{
    return &execution->output[stream];
}

static bool takes_interrupts(const struct execution *execution)
{
    return execution->feed && execution->session && execution->session->name;
}

bool execution_send(struct entry *entry, enum input_kind kind, const struct buffer *data,
                    struct error *error)
{
    const struct execution *execution = entry->execution;
    if (kind != INPUT_INTERRUPT && !entry->story->proposed.takes_input)
        return error_set(error, "%s was not proposed as taking input", entry->row.id);
    if (entry->row.status == STATUS_PENDING || (execution && execution->phase < PHASE_RUNNING))
        return error_set(error, "%s has not started", entry->row.id);
    if (!execution || !execution->feed)
        return true;
    if (kind != INPUT_INTERRUPT)
        return feed_add(execution->feed, data, error);
    return takes_interrupts(execution)
               ? feed_interrupt(execution->feed, error)
               : error_set(error, "%s is in no session, so it can only be withdrawn",
                           entry->row.id);
}

bool execution_is_full(const struct execution *execution)
{
    return execution && feed_is_full(execution->feed);
}

struct progress execution_progress(const struct execution *execution)
{
    const struct entry *entry = execution->entry;
    const struct story *story = entry->story;
    const struct buffer *out = &execution->output[STREAM_OUT];
    const struct buffer *err = &execution->output[STREAM_ERR];
    bool goes_on = !story->cancelled.actor.kind;
    struct progress progress = {
        .id = story->id,
        .on_draft = sessions_take(execution->executions->sessions, &story->proposed),
        .queued = entry->row.queued,
        .copied_files = execution->phase == PHASE_PREPARING ? entry->row.copied_files : 0,
        .wants_input = goes_on && feed_is_open(execution->feed),
        .wants_interrupts = goes_on && takes_interrupts(execution),
    };
    if (!progress.on_draft)
        return progress;
    size_t head = capture_head_size(
        &(struct capture){(size_t)story_vote(story, QUESTION_RUN)->limits.output});
    progress.out = (struct buffer){out->data, MIN(execution->released[STREAM_OUT], head)};
    progress.err = (struct buffer){err->data, MIN(execution->released[STREAM_ERR], head)};
    progress.output_paused = execution->phase == PHASE_RUNNING && MAX(out->size, err->size) > head;
    return progress;
}

static void fail(struct entry *entry, const char *what, const struct error *error)
{
    OWNED_MEMORY char *message = text_format("%s: %s", what, error->text);
    struct actor gate = parts_actor(entry->queue->parts);
    remove_execution(entry);
    entry_remark(entry, EVENT_FAILED, &gate, message);
}

void execution_resume(struct entry *entry)
{
    struct actor gate = parts_actor(entry->queue->parts);
    struct error ignored;
    if (entry->row.status != STATUS_RUNNING)
        return;
    held_drop(entry->queue->parts->held, entry->row.id, &ignored);
    entry_remark(entry, EVENT_FAILED, &gate,
                 "interrupted: the gate stopped after this was approved. It may have run, in whole "
                 "or in part; none of its changes were kept, and it will not run again");
}

static void finish(struct entry *entry, struct finished *finished)
{
    struct review *review = entry->execution->executions->review;
    bool is_logged = entry_record(entry, EVENT_FINISHED, finished);
    if (is_logged && entry->row.changes_status == CHANGES_REFUSED)
        sessions_settle(entry->execution->executions->sessions, entry->story);
    remove_execution(entry);
    if (is_logged && entry->row.status == STATUS_HELD)
        review_by_policy(review, entry);
}

static void finish_unstarted(struct entry *entry)
{
    struct finished finished = {
        .report = {.exit_code = EXIT_NOT_RUN, .stop_reason = STOP_CANCELLED}};
    strings_add(&finished.notes, "It was stopped before it started.");
    finish(entry, &finished);
}

bool execution_cancel(struct entry *entry, const struct actor *actor, const char *message,
                      struct error *error)
{
    if (!story_allows(entry->story, EVENT_CANCELLED, error))
        return false;
    if (entry->story->cancelled.actor.kind)
        return true;
    entry_remark(entry, EVENT_CANCELLED, actor, message);
    if (entry->execution->phase == PHASE_QUEUED)
        finish_unstarted(entry);
    else if (entry->execution->phase == PHASE_RUNNING)
        run_cancel(entry->execution->run);
    return true;
}

static bool store(void *context, void *finished, struct error *error)
{
    struct execution *execution = context;
    return outcome_store(execution->parts, &execution->ended, finished, error);
}

/* A task leaves the outcome as it was, so it can be stored again without the changes. */
static void on_stored(void *context, void *finished, const struct error *failure)
{
    static const struct task_type again = {&finished_schema, store, on_stored};
    struct execution *execution = context;
    if (!failure) {
        finish(execution->entry, finished);
        return;
    }
    /* If there were none, then no task is to be had, and the rest cannot fail. */
    bool had_changes = outcome_has_changes(&execution->ended);
    outcome_refuse_changes(&execution->ended, failure);
    task_group_run(&execution->parts->tasks, had_changes, &again, execution);
}

/* By now any secret that appeared during the run has been reported. */
static void begin_storing(void *context, const struct error *failure)
{
    static const struct task_type storing = {&finished_schema, store, on_stored};
    struct execution *execution = context;
    struct outcome *outcome = &execution->ended.outcome;
    execution->phase = PHASE_STORING;
    if (execution->may_know_secret) {
        /* A script can read a new secret in the moment before it is stopped. */
        outcome_withhold(outcome, "Its output and changes were dropped, since they could hold the "
                                  "secret. It is hidden now, so propose the script again.");
        outcome->report.stop_reason = STOP_CANCELLED;
        outcome->report.exit_code = EXIT_SIGNALLED + SIGKILL;
    } else if (failure) {
        OWNED_MEMORY char *note = text_format(
            "Its output was dropped, since nobody can tell whether it saw a new secret: %s.",
            failure->text);
        outcome_refuse_changes(&execution->ended, failure);
        outcome_withhold(outcome, note);
    }
    task_group_run(&execution->parts->tasks, outcome_is_slow_to_store(&execution->ended), &storing,
                   execution);
}

static bool changes_gather(const struct execution *execution)
{
    return execution->parts->policy.changes == MODE_LATER && execution->session->name &&
           execution->entry->story->proposed.workspace;
}

/* What a draft cannot store is still in it, and the next collection tries again. */
static void on_collected(void *context, struct draft_reply *reply, const struct error *failure)
{
    struct execution *execution = context;
    struct ended_run *ended = &execution->ended;
    const char *refusal = failure ? failure->text : reply->refusal;
    if (!failure) {
        ended->collected = take_fd(&reply->changes);
        ended->scratch = take(reply->scratch);
        ended->draft_changes = changes_gather(execution) &&
                                       reply->version != execution->draft_version
                                   ? reply->unkept
                                   : 0;
        session_tell_of_scratch(execution->session, &ended->scratch, &ended->outcome.notes);
        strings_add_all(&ended->outcome.notes, &reply->notes);
    }
    if (refusal && execution->session->name)
        strings_add(&ended->outcome.notes, "The changed files are still in the session's draft.");
    if (ended->collected >= 0 && reply->stored == 0)
        fd_close(&ended->collected);
    ended->refusal = text_copy(refusal);
    begin_storing(execution, NULL);
}

/* Under `--changes later` a session's changes gather, but for those approved with their script. */
static void collect_from_draft(struct execution *execution)
{
    struct session *session = execution->session;
    const struct story *story = execution->entry->story;
    bool gathers = changes_gather(execution);
    struct draft_request request = {
        .operation = DRAFT_COLLECT,
        .id = !gathers || story_vote(story, QUESTION_RUN)->keep ? story->id : NULL,
        .author = gathers ? story->id : NULL,
        .only_authors = gathers,
        .distrusted = story->cancelled.actor.kind && !session->name,
    };
    strings_add_all(&execution->ended.outcome.notes, &execution->notes);
    strings_add_all(&execution->ended.outcome.notes, &session->notes);
    strings_free(&session->notes);
    execution->ended.draft = session->slot->name;
    session_end_run(session);
    draft_slot_ask(session->slot, request, on_collected, execution);
}

/* What it wrote must not pass for the work of the next run on its draft. */
static void leave_uncollected(const struct execution *execution)
{
    if (execution->session)
        execution->session->slot->was_written = true;
}

/* By now any secret that appeared in its overlays has been reported. */
static void on_overlays_checked(void *context, const struct error *failure)
{
    struct execution *execution = context;
    execution->is_cleared = true;
    if (failure) {
        leave_uncollected(execution);
        begin_storing(execution, failure);
    } else {
        collect_from_draft(execution);
    }
}

static void on_end(void *context, struct outcome *outcome, const struct error *failure)
{
    struct execution *execution = context;
    struct parts *parts = execution->parts;
    execution->phase = PHASE_ENDED;
    feed_free(take(execution->feed));
    if (failure) {
        leave_uncollected(execution);
        fail(execution->entry, parts->settings->runner ? "the worker failed" : "the sandbox failed",
             failure);
        return;
    }
    execution->ended = (struct ended_run){execution->entry->story, *outcome, execution->inputs,
                                          execution->view, .collected = -1};
    *outcome = OUTCOME_EMPTY;
    if (execution->session && execution->session->overlays) {
        session_end_run(execution->session);
        overlay_guard_check(execution->session->overlays);
        workspace_await(parts->workspace, on_overlays_checked, execution);
    } else if (execution->session) {
        collect_from_draft(execution);
    } else {
        workspace_await(parts->workspace, begin_storing, execution);
    }
}

static void release_output(struct execution *execution, size_t out, size_t err)
{
    execution->released[STREAM_OUT] = out;
    execution->released[STREAM_ERR] = err;
    if (execution->session && execution->entry->audience)
        entry_unsettle(execution->entry);
}

static void check_output(struct execution *execution);

static void on_output_checked(void *context, const struct error *failure)
{
    OWNED_MEMORY struct output_check *check = context;
    struct execution *execution = check->execution;
    if (!execution)
        return;
    execution->check = NULL;
    if (failure || execution->may_know_secret)
        return;
    release_output(execution, check->sizes[STREAM_OUT], check->sizes[STREAM_ERR]);
    if (execution->output[STREAM_OUT].size > check->sizes[STREAM_OUT] ||
        execution->output[STREAM_ERR].size > check->sizes[STREAM_ERR])
        check_output(execution);
}

static void begin_output_check(void *context)
{
    struct output_check *check = context;
    timer_free(take(check->timer));
    check->sizes[STREAM_OUT] = check->execution->output[STREAM_OUT].size;
    check->sizes[STREAM_ERR] = check->execution->output[STREAM_ERR].size;
    workspace_await(check->execution->parts->workspace, on_output_checked, check);
}

/* From the loop, since a secret closes the sandbox, which a handler of output may not do. */
static void check_output(struct execution *execution)
{
    if (execution->check)
        return;
    struct output_check *check = execution->check = NEW(struct output_check);
    *check = (struct output_check){execution,
                                   timer_new(execution->parts->loop, begin_output_check, check)};
    timer_start(check->timer, 0);
}

static void on_output(void *context, enum stream stream, const char *data, size_t size)
{
    struct execution *execution = context;
    struct control_event event = {
        .kind = CONTROL_OUTPUT,
        .id = execution->entry->row.id,
        .is_stderr = stream == STREAM_ERR,
        .data = {(char *)data, size},
    };
    buffer_add(&execution->output[stream], data, size);
    if (execution->session)
        session_note_output(execution->session, data, size);
    control_server_tell(execution->parts->operators, &event);
    if (execution->session && execution->session->overlays)
        check_output(execution);
    else
        release_output(execution, execution->output[STREAM_OUT].size,
                       execution->output[STREAM_ERR].size);
}

static void on_secret(void *context, const char *path)
{
    struct execution *execution = context;
    if (execution->phase == PHASE_STORING)
        return;
    execution->may_know_secret = true;
    struct actor gate = parts_actor(execution->parts);
    OWNED_MEMORY char *message = text_format(
        "a secret, %s, appeared in the workspace during the run", path);
    struct error error;
    execution_cancel(execution->entry, &gate, message, &error);
}

static void on_session_secret(void *context, struct session *session, const char *path)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &((struct executions *)context)->queue->entries, link) {
        struct execution *execution = entry->execution;
        if (!execution || execution->session != session || execution->phase < PHASE_RUNNING ||
            execution->is_cleared)
            continue;
        bool was_running = execution->phase == PHASE_RUNNING;
        execution->phase = PHASE_ENDED;
        on_secret(execution, path);
        if (was_running)
            on_end(execution, &OUTCOME_EMPTY, NULL);
    }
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
    const struct vote *approval = story_vote(story, QUESTION_RUN);
    return (struct job){
        .sandbox = {.folder = {.path = proposed->workspace,
                               .hidden = execution->view->hidden,
                               .read_only = execution->view->read_only,
                               .mixed_owners = execution->view->mixed_owners},
                    .limits = approval->limits,
                    .inputs = execution->inputs},
        .command = {.language = proposed->language,
                    .arguments = proposed->args,
                    .takes_input = proposed->takes_input,
                    .environment = proposed->variables,
                    .hosts = approval->hosts,
                    .start = proposed->start},
    };
}

typedef int bundle_opener(struct blobs *blobs, const struct content *content, struct error *error);

static bool open_inputs(const struct execution *execution, bundle_opener *open_bundle, int *inputs,
                        struct error *error)
{
    const struct content *bundle = &execution->entry->story->proposed.inputs_bundle;
    return !bundle->sha256 || (*inputs = open_bundle(execution->parts->blobs, bundle, error)) >= 0;
}

/* A proposal that version 0.1.0 logged has its session's /tmp with it. */
static bool restore_tmp(const struct execution *execution, struct error *error)
{
    const struct content *stored = &execution->entry->story->proposed.tmp;
    if (!stored->sha256 || !execution->session)
        return true;
    OWNED_MEMORY char *path = text_format("%s/" SESSION_TMP, execution->session->folder);
    OWNED_FD int bundle = blobs_open_file(execution->parts->blobs, stored, error);
    OWNED_FD int tmp = bundle < 0 ? -1 : folder_ensure(AT_FDCWD, path, 0700, error);
    return tmp >= 0 && bundle_unpack(bundle, tmp, error);
}

/* The decision is on disk before the script begins. */
static bool may_begin(void *context)
{
    return commit_promises(((struct execution *)context)->parts->committer);
}

static void on_input_failure(struct entry *entry, const struct error *failure)
{
    struct actor gate = parts_actor(entry->queue->parts);
    struct error ignored;
    execution_cancel(entry, &gate, failure->text, &ignored);
}

/* `run` is NULL if it failed to start. */
static bool adopt_run(struct execution *execution, struct run *run)
{
    execution->run = run;
    execution->feed = run ? feed_new(execution->entry, run, on_input_failure) : NULL;
    entry_unsettle(execution->entry);
    return run;
}

static bool launch_on_draft(struct execution *execution, const struct draft_reply *draft,
                            struct error *error)
{
    const struct story *story = execution->entry->story;
    const struct proposed *proposed = &story->proposed;
    const struct vote *approval = story_vote(story, QUESTION_RUN);
    OWNED_BUFFER struct buffer script = {0};
    OWNED_MEMORY char *name = file_name_of(proposed);
    struct session_sandbox *sandbox = session_sandbox_of(execution->session, draft,
                                                         &approval->limits, error);
    if (!sandbox ||
        !blobs_read(execution->parts->blobs, &story_version(story)->script, &script, error))
        return false;
    struct command_spec command = {
        .name = name,
        .language = proposed->language,
        .script = script,
        .arguments = proposed->args,
        .takes_input = proposed->takes_input,
        .environment = proposed->variables,
        .hosts = approval->hosts,
        .start = proposed->start,
        .save_state = execution->session->name,
    };
    execution->phase = PHASE_RUNNING;
    execution->draft_version = draft->version;
    return adopt_run(execution,
                     session_run(sandbox, &command, &approval->limits,
                                 proposed->workspace ? execution->inputs : -1,
                                 &(struct run_events){on_output, on_end, execution, may_begin},
                                 error));
}

static void on_followed(void *context, struct draft_reply *reply, const struct error *failure);

static void ask_to_follow(struct execution *execution)
{
    int inputs = execution->entry->story->proposed.workspace ? -1 : execution->inputs;
    execution->secrets = execution->session->secrets;
    draft_slot_ask(execution->session->slot, (struct draft_request){DRAFT_FOLLOW, .inputs = inputs},
                   on_followed, execution);
}

/* A secret that appeared meanwhile has the draft put back first. */
static void on_draft_ready(void *context, const struct error *failure)
{
    struct execution *execution = context;
    struct error error;
    if (execution->entry->story->cancelled.actor.kind)
        finish_unstarted(execution->entry);
    else if (!failure && execution->secrets != execution->session->secrets)
        ask_to_follow(execution);
    else if (failure || !launch_on_draft(execution, &execution->followed, &error))
        fail(execution->entry, "the script did not run", failure ?: &error);
}

static void on_followed(void *context, struct draft_reply *reply, const struct error *failure)
{
    struct execution *execution = context;
    if (!failure) {
        strings_add_all(&execution->notes, &reply->notes);
        schema_free(&draft_reply_schema, &execution->followed);
        schema_copy(&draft_reply_schema, &execution->followed, reply);
    }
    if (!failure && (reply->overlays.count > 0 || execution->session->overlays))
        workspace_await(execution->parts->workspace, on_draft_ready, execution);
    else
        on_draft_ready(execution, failure);
}

static void follow(struct execution *execution)
{
    struct error error;
    if (!open_inputs(execution, blobs_open_verified, &execution->inputs, &error)) {
        on_followed(execution, NULL, &error);
        return;
    }
    ask_to_follow(execution);
}

static bool launch(struct execution *execution, struct error *error)
{
    struct parts *parts = execution->parts;
    const struct story *story = execution->entry->story;
    OWNED_BUFFER struct buffer script = {0};
    if (!blobs_read(parts->blobs, &story_version(story)->script, &script, error) ||
        !open_inputs(execution, blobs_open_verified, &execution->inputs, error) ||
        !(execution->view = workspace_enter(parts->workspace, on_secret, execution, error)))
        return false;
    struct job job = job_of(execution);
    OWNED_MEMORY char *name = file_name_of(&story->proposed);
    job.command.name = name;
    job.command.script = script;
    execution->phase = PHASE_RUNNING;
    return adopt_run(
        execution, run_start(parts->runner, &job,
                             &(struct run_events){on_output, on_end, execution, may_begin}, error));
}

static bool prepare(void *context, UNUSED void *answer, struct error *error)
{
    const struct execution *execution = context;
    const struct parts *parts = execution->parts;
    OWNED_FD int inputs = -1;
    return reserve_refill(parts->state.fd, error) &&
           (!execution->awaits_keep || held_settle(parts->held, error)) &&
           open_inputs(execution, blobs_open_file, &inputs, error) && restore_tmp(execution, error);
}

static void on_ready(void *context, const struct error *failure)
{
    struct execution *execution = context;
    struct error error;
    if (execution->entry->story->cancelled.actor.kind)
        finish_unstarted(execution->entry);
    else if (failure || !launch(execution, &error))
        fail(execution->entry, "the script did not run", failure ?: &error);
}

static void on_prepared(void *context, UNUSED void *answer, const struct error *failure)
{
    struct execution *execution = context;
    if (failure)
        on_ready(execution, failure);
    else if (execution->session)
        follow(execution);
    else
        workspace_await(execution->parts->workspace, on_ready, execution);
}

static void begin_preparing(void *context, const struct error *failure)
{
    static const struct task_type preparing = {&no_answer, prepare, on_prepared};
    struct execution *execution = context;
    struct parts *parts = execution->parts;
    const struct proposed *proposed = &execution->entry->story->proposed;
    execution->awaits_keep = held_is_unsettled(parts->held);
    bool is_slow = execution->awaits_keep ||
                   proposed->inputs_bundle.size + proposed->tmp.size > SLOW_SIZE;
    if (failure)
        on_ready(execution, failure);
    else
        task_group_run(&parts->tasks, is_slow, &preparing, execution);
}

/* A draft must first have heard of each keep, discard and undo that its proposer has. */
static bool must_wait(const struct execution *execution)
{
    const struct executions *executions = execution->executions;
    const struct proposed *proposed = &execution->entry->story->proposed;
    if (executions->started >= execution->parts->settings->jobs)
        return true;
    return sessions_take(executions->sessions, proposed) &&
           (!review_is_idle(executions->review) ||
            sessions_must_wait(executions->sessions, proposed));
}

bool executions_start_next(struct executions *executions)
{
    struct execution *execution = TAILQ_FIRST(&executions->queued);
    for (; execution && must_wait(execution); execution = TAILQ_NEXT(execution, link))
        entry_set_queued(execution->entry, true);
    if (!execution)
        return false;
    const struct proposed *proposed = &execution->entry->story->proposed;
    struct error error;
    TAILQ_REMOVE(&executions->queued, execution, link);
    executions->started++;
    execution->phase = PHASE_PREPARING;
    entry_set_queued(execution->entry, false);
    if (sessions_take(executions->sessions, proposed)) {
        execution->session = session_enter(executions->sessions, proposed, &error);
        begin_preparing(execution, execution->session ? NULL : &error);
    } else {
        begin_preparing(execution, NULL);
    }
    return true;
}

void executions_note_progress(struct executions *executions, const struct draft_slot *slot)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &executions->queue->entries, link) {
        const struct session *session = entry->execution ? entry->execution->session : NULL;
        if (session && session->slot == slot)
            entry_set_copied(entry, slot->copied_files);
    }
}

void executions_cancel_all(struct executions *executions, const struct session *session,
                           const struct actor *actor, const char *message)
{
    struct error ignored;
    struct entry *entry;
    TAILQ_FOREACH (entry, &executions->queue->entries, link) {
        if (entry->execution && (!session || sessions_find_for(executions->sessions,
                                                               &entry->story->proposed) == session))
            execution_cancel(entry, actor, message, &ignored);
    }
}
