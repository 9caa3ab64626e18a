/* Jobs on workers, from the engine's side. Nothing that a worker says is trusted. */
#include <signal.h>
#include <sys/queue.h>

#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/base/task.h"
#include "engine/sandbox/interpreters/interpreter.h"
#include "engine/sandbox/remote/remote_process.h"
#include "engine/sandbox/remote/wire.h"
#include "engine/sandbox/runner.h"

enum {
    SILENCE_MS = 12 * WIRE_ALIVE_MS,     /* after which a worker counts as lost */
    RETURN_MS = 30 * 60 * 1000,          /* for the files and the outcome */
    GRACE_MS = 5000,                     /* to confirm a cancellation, and to exit */
    MESSAGE_ROOM = 4 << 20,              /* for all of an outcome but its output */
    OUTPUT_SPELLING = 2 * 8,             /* two streams, each byte escaped and again in base64 */
    BUNDLE_ROOM = 2 * WIRE_FOLDER_LIMIT, /* past the disk limit: names, and moved folders */
};

#define WORKER_LOST "the worker was lost; the script may have run, and is not tried again"

struct remote {
    struct runner runner;
    struct loop *loop;
    struct sandbox_plan plan;
    struct strings command;
    LIST_HEAD(, run) runs;
};

/* A run only ever moves down this list. */
enum remote_phase {
    PHASE_WAITING,   /* for the worker's greeting, perhaps in a scheduler's queue */
    PHASE_RUNNING,   /* the worker has the job, or will soon */
    PHASE_RETURNING, /* the script has ended; its files and outcome are on their way */
    PHASE_OVER,      /* the result is known, and is told once the runner has exited */
};

struct run {
    LIST_ENTRY(run) link;
    struct remote *remote; /* NULL if it was closed while a task was at work */
    struct run_events events;
    struct job job; /* without its bundles */
    struct remote_process *process;
    struct channel *channel;
    struct timer *deadline;
    struct task_type task;
    enum remote_phase phase;
    bool sent; /* the job */
    bool cancelled;
    bool busy;  /* a task holds the run */
    int folder; /* the bundle being packed */
    int64_t streamed[2];

    struct outcome outcome;
    bool failed;
    struct error failure;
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

static void report_if_ready(struct run *run)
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
    if (run->sent && run->phase != PHASE_WAITING)
        strings_add(&run->outcome.notes, "the worker did not confirm that it stopped the script");
}

/* Ends the talk with the worker. `failure` is NULL if run->outcome stands. */
static void conclude(struct run *run, const struct error *failure)
{
    if (failure && run->cancelled) {
        become_cancelled(run);
    } else if (failure && !run->failed) {
        run->failed = true;
        run->failure = *failure;
    }
    if (run->phase != PHASE_OVER) {
        /* A runner that waits in a queue would not notice its input closing. */
        bool unheard = run->phase == PHASE_WAITING && (run->cancelled || !run->sent);
        remote_process_stop_after(run->process, unheard ? 0 : GRACE_MS);
    }
    run->phase = PHASE_OVER;
    channel_free(take(run->channel));
    timer_start(run->deadline, 0);
}

static void on_close(void *context, const struct error *error)
{
    struct run *run = context;
    struct error failure;
    if (run->phase != PHASE_WAITING)
        error_format(&failure, WORKER_LOST "%s%.300s", error ? ": " : "", error ? error->text : "");
    else if (error)
        error_format(&failure,
                     "the runner printed something other than a worker's greeting, as a shell "
                     "start-up file might (%.300s)",
                     error->text);
    else
        error_format(&failure, "the runner started no worker");
    conclude(run, &failure);
}

static void on_deadline(void *context)
{
    struct run *run = context;
    struct error failure;
    if (run->phase == PHASE_OVER) {
        report_if_ready(run);
    } else if (remote_process_is_gone(run->process)) {
        on_close(run, NULL);
    } else {
        error_format(&failure, WORKER_LOST ": it stopped answering");
        conclude(run, &failure);
    }
}

/* What it wrote last may still be in the pipe, which something it started may keep open. */
static void on_runner_exit(void *context)
{
    struct run *run = context;
    timer_start(run->deadline, run->phase == PHASE_OVER ? 0 : GRACE_MS);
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
    else if (failure || run->phase == PHASE_OVER)
        conclude(run, failure);
    else if (!send_job(run, &error))
        conclude(run, &error);
}

/* Does slow work in a task. If that fails so does the run, even one that has concluded. */
static bool start_task(struct run *run, bool (*work)(void *, void *, struct error *),
                       struct error *error)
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

static bool pass_output(struct run *run, const json_t *message, struct error *error)
{
    struct wire_output output = {0};
    bool valid = schema_from_json(&wire_output_schema, message, &output, error);
    enum stream stream = output.err ? STREAM_ERR : STREAM_OUT;
    run->streamed[stream] += (int64_t)output.data.size;
    if (valid && run->events.on_output && run->streamed[stream] <= run->job.limits.output)
        run->events.on_output(run->events.context, stream, buffer_text(&output.data),
                              output.data.size);
    schema_free(&wire_output_schema, &output);
    return valid;
}

static bool check_written(void *context, UNUSED void *answer, struct error *error)
{
    const struct run *run = context;
    return wire_check_written(run->outcome.written, &run->job.folder.read_only, error) ||
           error_wrap(error, "the worker's changes are refused");
}

static bool accept_outcome(struct run *run, const json_t *message, struct error *error)
{
    if (!wire_read_outcome(message, &run->job.limits, &run->outcome, error))
        return error_wrap(error, "the worker's outcome is refused");
    if (!run->job.return_tmp)
        fd_close(&run->outcome.tmp);
    if (run->outcome.written >= 0 && run->job.folder.read_only.count &&
        !start_task(run, check_written, error))
        return false;
    conclude(run, NULL);
    return true;
}

static bool while_waiting(struct run *run, const json_t *message, struct error *error)
{
    run->phase = PHASE_RUNNING;
    return wire_check_hello(message, "worker", error);
}

static bool out_of_turn(struct error *error)
{
    return error_set(error, "the worker sent a message out of turn");
}

static bool while_running(struct run *run, const json_t *message, struct error *error)
{
    enum wire_type type = wire_type_of(message);
    if (type == WIRE_ENDED && run->sent) {
        run->phase = PHASE_RETURNING;
        if (!run->cancelled)
            timer_start(run->deadline, RETURN_MS);
        return true;
    }
    return type == WIRE_OUTPUT ? pass_output(run, message, error)
                               : type == WIRE_ALIVE || out_of_turn(error);
}

static bool while_returning(struct run *run, const json_t *message, int attachment,
                            struct error *error)
{
    switch (wire_type_of(message)) {
    case WIRE_WRITTEN:
        return wire_keep_bundle(attachment, &run->outcome.written, error);
    case WIRE_TMP:
        return wire_keep_bundle(attachment, &run->outcome.tmp, error);
    case WIRE_OUTCOME:
        return accept_outcome(run, message, error);
    default:
        return out_of_turn(error);
    }
}

static bool receive(struct run *run, const json_t *message, int attachment, struct error *error)
{
    if (run->phase == PHASE_WAITING)
        return while_waiting(run, message, error);
    if (wire_type_of(message) == WIRE_FAILURE)
        return error_set(error, "on the worker: %.800s", json_member_text(message, "error") ?: "");
    return run->phase == PHASE_RUNNING ? while_running(run, message, error)
                                       : while_returning(run, message, attachment, error);
}

static void on_message(void *context, const json_t *message, int attachment)
{
    struct run *run = context;
    struct error error;
    if (!receive(run, message, attachment, &error))
        conclude(run, &error);
    else if (run->phase == PHASE_RUNNING && !run->cancelled)
        timer_start(run->deadline, SILENCE_MS);
}

static bool connect_worker(struct run *run, struct error *error)
{
    const struct limits *limits = &run->job.limits;
    struct channel_setup setup = {
        .line_limit = (size_t)limits->output * OUTPUT_SPELLING + MESSAGE_ROOM,
        .attachment_limit = limits->disk + BUNDLE_ROOM,
        .on_message = on_message,
        .on_close = on_close,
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
    return run->folder >= 0 && start_task(run, pack_folder, error);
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
        conclude(run, error);
    return run;
}

static void remote_cancel(struct run *run)
{
    if (run->cancelled || run->phase == PHASE_OVER)
        return;
    run->cancelled = true;
    if (run->sent && run->phase != PHASE_WAITING) {
        wire_send(run->channel, WIRE_CANCEL, NULL);
        timer_start(run->deadline, GRACE_MS);
    } else {
        conclude(run, &(struct error){0});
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
