#include <signal.h>

#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/sandbox/interpreters/interpreter.h"
#include "engine/sandbox/remote/run.h"

enum {
    GRACE_MS = 5000,                     /* to confirm a cancellation, and to exit */
    MESSAGE_ROOM = 4 << 20,              /* for all of an outcome but its output */
    OUTPUT_SPELLING = 2 * 8,             /* two streams, each byte escaped and again in base64 */
    BUNDLE_ROOM = 2 * WIRE_FOLDER_LIMIT, /* past the disk limit: names, and moved folders */
};

static void run_free(struct run *run)
{
    channel_free(take(run->channel));
    remote_process_free(take(run->process));
    timer_free(take(run->deadline));
    if (take(run->remote))
        LIST_REMOVE(run, link);
    if (run->busy)
        return;
    fd_close(&run->folder);
    fd_close(&run->outcome.written);
    fd_close(&run->outcome.tmp);
    schema_free(&outcome_schema, &run->outcome);
    schema_free(&job_schema, &run->job);
    free(run);
}

static void tell_if_ready(struct run *run)
{
    if (run->busy || !remote_process_is_gone(run->process))
        return;
    if (run->failed)
        remote_process_explain(run->process, &run->failure);
    run->events.on_end(run->events.context, run->failed ? NULL : &run->outcome,
                       run->failed ? &run->failure : NULL);
    run_free(run);
}

/* Closing the channel ends a worker's run too, whether or not it can still answer. */
static void become_cancelled(struct run *run)
{
    schema_free(&outcome_schema, &run->outcome);
    fd_close(&run->outcome.written);
    fd_close(&run->outcome.tmp);
    run->outcome.report = (struct run_report){.exit_code = 128 + SIGKILL,
                                              .stop_reason = STOP_CANCELLED};
    if (run->sent && run->stage != STAGE_WAITING)
        strings_add(&run->outcome.notes, "the worker did not confirm that it stopped the script");
}

void remote_run_conclude(struct run *run, const struct error *failure)
{
    if (failure && run->cancelled) {
        become_cancelled(run);
    } else if (failure && !run->failed) {
        run->failed = true;
        run->failure = *failure;
    }
    if (run->stage != STAGE_OVER) {
        /* A runner that waits in a queue would not notice its input closing. */
        bool unheard = run->stage == STAGE_WAITING && (run->cancelled || !run->sent);
        remote_process_dismiss(run->process, unheard ? 0 : GRACE_MS);
    }
    run->stage = STAGE_OVER;
    channel_free(take(run->channel));
    timer_start(run->deadline, 0);
}

static void on_deadline(void *context)
{
    struct run *run = context;
    struct error failure;
    if (run->stage == STAGE_OVER) {
        tell_if_ready(run);
    } else if (remote_process_is_gone(run->process)) {
        remote_run_on_close(run, NULL);
    } else {
        error_format(&failure, WORKER_LOST ": it stopped answering");
        remote_run_conclude(run, &failure);
    }
}

/* What it wrote last may still be in the pipe, which something it started may keep open. */
static void on_runner_exit(void *context)
{
    struct run *run = context;
    timer_start(run->deadline, run->stage == STAGE_OVER ? 0 : GRACE_MS);
}

static bool send_job(struct run *run, struct error *error)
{
    struct wire_job sent = {run->remote->plan, run->job};
    sent.plan.spool = NULL;
    sent.job.folder = (struct job_folder){
        .path = run->job.folder.path,
        .read_only = run->job.folder.read_only,
    };
    OWNED_FD int folder = take_fd(&run->folder);
    if (!wire_send_bundle(run->channel, WIRE_FOLDER, folder, error))
        return false;
    wire_send(run->channel, WIRE_JOB, schema_to_json(&wire_job_schema, &sent));
    run->sent = true;
    return true;
}

static void on_work_done(void *context, UNUSED void *nothing, const struct error *failure)
{
    struct run *run = context;
    struct error error;
    run->busy = false;
    if (!run->remote)
        run_free(run);
    else if (failure || run->stage == STAGE_OVER)
        remote_run_conclude(run, failure);
    else if (!send_job(run, &error))
        remote_run_conclude(run, &error);
}

bool remote_run_aside(struct run *run, remote_work *work, struct error *error)
{
    static const struct field no_fields[] = {{0}};
    static const struct schema nothing = {1, no_fields};
    run->task = (struct task_type){.answer = &nothing, .work = work, .done = on_work_done};
    run->busy = task_start(run->remote->loop, &run->task, run, error);
    return run->busy;
}

static bool pack_folder(void *context, UNUSED void *nothing, struct error *error)
{
    const struct run *run = context;
    return wire_pack_folder(&run->job.folder, &run->remote->plan.concealed, run->folder, error);
}

static bool connect_worker(struct run *run, struct error *error)
{
    const struct limits *limits = &run->job.limits;
    struct channel_setup setup = {
        .line_limit = (size_t)limits->output * OUTPUT_SPELLING + MESSAGE_ROOM,
        .attachment_limit = limits->disk + BUNDLE_ROOM,
        .on_message = remote_run_on_message,
        .on_close = remote_run_on_close,
        .context = run,
    };
    struct loop *loop = run->remote->loop;
    run->process = remote_process_start(loop, run->remote->command.items, on_runner_exit, &setup,
                                        error);
    if (!run->process)
        return error_wrap(error, "--runner");
    run->channel = channel_new(loop, &setup);
    wire_send_hello(run->channel);
    return true;
}

static bool send_all(struct run *run, const struct job *job, struct error *error)
{
    if (!wire_send_bundle(run->channel, WIRE_INPUTS, job->inputs, error) ||
        !wire_send_bundle(run->channel, WIRE_TMP, job->tmp, error))
        return false;
    if (!job->folder.path)
        return send_job(run, error);
    run->folder = fd_from_bytes(NULL, 0, error);
    return run->folder >= 0 && remote_run_aside(run, pack_folder, error);
}

static struct run *remote_start(struct runner *runner, const struct job *job,
                                const struct run_events *events, struct error *error)
{
    if (events->may_begin && !events->may_begin(events->context)) {
        error_format(error, "the script was not cleared to begin");
        return NULL;
    }
    struct remote *remote = (struct remote *)runner;
    struct run *run = NEW(struct run);
    *run = (struct run){
        .remote = remote,
        .events = *events,
        .deadline = timer_new(remote->loop, on_deadline, run),
        .folder = -1,
        .outcome = {.written = -1, .tmp = -1},
    };
    schema_copy(&job_schema, &run->job, job);
    LIST_INSERT_HEAD(&remote->runs, run, link);
    if (!connect_worker(run, error)) {
        run_free(run);
        return NULL;
    }
    /* Through on_end, so that the runner is waited for. */
    if (!send_all(run, job, error))
        remote_run_conclude(run, error);
    return run;
}

static void remote_cancel(struct run *run)
{
    if (run->cancelled || run->stage == STAGE_OVER)
        return;
    run->cancelled = true;
    if (run->sent && run->stage != STAGE_WAITING) {
        wire_send(run->channel, WIRE_CANCEL, NULL);
        timer_start(run->deadline, GRACE_MS);
    } else {
        remote_run_conclude(run, &(struct error){0});
    }
}

/* Which program that is, only the worker can tell. */
static const char *remote_interpreter(UNUSED struct runner *runner, enum language language,
                                      struct error *error)
{
    const char *name = interpreter_usual_name(language);
    if (!name)
        error_format(error, "the script's language is not known");
    return name;
}

static void remote_close(struct runner *runner)
{
    struct remote *remote = (struct remote *)runner;
    for (struct run *run = LIST_FIRST(&remote->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        run_free(run);
    }
    schema_free(&sandbox_plan_schema, &remote->plan);
    strings_free(&remote->command);
    free(remote);
}

struct runner *remote_open(struct loop *loop, const struct sandbox_plan *plan, const char *command,
                           struct error *error)
{
    static const struct runner_type type = {
        .interpreter = remote_interpreter,
        .start = remote_start,
        .cancel = remote_cancel,
        .close = remote_close,
    };
    OWNED_STRINGS struct strings words = {0};
    if (!process_split(command, &words, error)) {
        error_prefix(error, "--runner");
        return NULL;
    }
    struct remote *remote = NEW(struct remote);
    *remote = (struct remote){.runner = {&type}, .loop = loop, .command = take(words)};
    schema_copy(&sandbox_plan_schema, &remote->plan, plan);
    return &remote->runner;
}
