/*
 * Sandboxes on workers, from the engine's side. Nothing that a worker says is trusted. A worker
 * does a whole one-off, so such a sandbox takes one command, and its changes wait here to be
 * collected.
 */
#include <signal.h>

#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/base/task.h"
#include "engine/sandbox/interpreters/interpreter.h"
#include "engine/sandbox/remote/remote.h"
#include "engine/sandbox/remote/remote_process.h"

enum {
    MESSAGE_ROOM = 4 << 20,  /* for all of an outcome but its output */
    OUTPUT_SPELLING = 2 * 8, /* two streams, each byte escaped and again in base64 */
};

/* A run only ever moves down this list. */
enum remote_phase {
    PHASE_WAITING,   /* for the worker's greeting, perhaps in a scheduler's queue */
    PHASE_RUNNING,   /* the worker has the job, or will soon */
    PHASE_RETURNING, /* the script has ended; its files and outcome are on their way */
    PHASE_OVER,      /* the result is known, and is told once the runner has exited */
};

struct remote_sandbox {
    struct sandbox sandbox;
    struct remote *remote; /* NULL if it was closed while a task was at work */
    struct job job;
    struct remote_process *process;
    struct channel *channel;
    struct timer *deadline;
    struct task_type task;
    enum remote_phase phase;
    bool started;  /* by its one command */
    bool reported; /* its exit, or its failure */
    bool collect_asked;
    bool collected;
    bool sent; /* the job */
    bool cancelled;
    bool busy;  /* a task holds the run */
    int folder; /* the bundle being packed */
    int64_t streamed[2];

    struct outcome outcome;
    bool failed;
    struct error failure;
};

static void run_free(struct remote_sandbox *run)
{
    channel_free(take(run->channel));
    remote_process_free(take(run->process));
    timer_free(take(run->deadline));
    run->remote = NULL;
    if (run->busy)
        return;
    fd_close(&run->folder);
    fd_close(&run->job.sandbox.inputs);
    outcome_free(&run->outcome);
    schema_free(&job_schema, &run->job);
    free(run);
}

/* One event a call, since each may close the sandbox. */
static void report_if_ready(struct remote_sandbox *run)
{
    const struct sandbox_events *events = &run->sandbox.events;
    bool is_due = !run->reported || (!run->failed && run->collect_asked && !run->collected);
    if (!is_due || run->busy || !remote_process_is_gone(run->process))
        return;
    OWNED_OUTCOME struct outcome outcome = run->outcome;
    run->outcome = OUTCOME_EMPTY;
    bool is_first = !run->reported;
    run->reported = true;
    if (run->failed) {
        struct error failure = run->failure;
        remote_process_explain(run->process, &failure);
        events->on_failure(events->context, &failure);
    } else if (is_first) {
        run->outcome.written = take_fd(&outcome.written);
        if (run->collect_asked)
            timer_start(run->deadline, 0);
        events->on_exit(events->context, &outcome);
    } else {
        run->collected = true;
        events->on_collected(events->context, &outcome);
    }
}

/* Closing the channel ends a worker's run too, whether or not it can still answer. */
static void become_cancelled(struct remote_sandbox *run)
{
    outcome_free(&run->outcome);
    run->outcome.report = (struct run_report){.exit_code = EXIT_SIGNALLED + SIGKILL,
                                              .stop_reason = STOP_CANCELLED};
    if (run->sent && run->phase != PHASE_WAITING)
        strings_add(&run->outcome.notes, WORKER_UNCONFIRMED);
}

/* Ends the talk with the worker. `failure` is NULL if run->outcome stands. */
static void conclude(struct remote_sandbox *run, const struct error *failure)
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
        remote_process_stop_after(run->process, unheard ? 0 : REMOTE_GRACE_MS);
    }
    run->phase = PHASE_OVER;
    channel_free(take(run->channel));
    timer_start(run->deadline, 0);
}

void remote_explain_close(bool has_greeted, const struct error *cause, struct error *error)
{
    if (has_greeted)
        error_format(error, WORKER_LOST "%s%.300s", cause ? ": " : "", cause ? cause->text : "");
    else if (cause)
        error_format(error,
                     "the runner printed something other than a worker's greeting, as a shell "
                     "start-up file might (%.300s)",
                     cause->text);
    else
        error_format(error, "the runner started no worker");
}

static void on_close(void *context, const struct error *cause)
{
    struct remote_sandbox *run = context;
    struct error failure;
    remote_explain_close(run->phase != PHASE_WAITING, cause, &failure);
    conclude(run, &failure);
}

static void on_deadline(void *context)
{
    struct remote_sandbox *run = context;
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
    struct remote_sandbox *run = context;
    timer_start(run->deadline, run->phase == PHASE_OVER ? 0 : REMOTE_GRACE_MS);
}

static bool send_job(struct remote_sandbox *run, struct error *error)
{
    struct wire_job sent = {run->remote->plan, run->job};
    sent.plan.spool = NULL;
    sent.job.sandbox.folder = (struct job_folder){
        .path = run->job.sandbox.folder.path,
        .read_only = run->job.sandbox.folder.read_only,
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
    struct remote_sandbox *run = context;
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
static bool start_task(struct remote_sandbox *run, bool (*work)(void *, void *, struct error *),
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
    const struct remote_sandbox *run = context;
    return wire_pack_folder(&run->job.sandbox.folder, &run->remote->plan.concealed, run->folder,
                            error);
}

static bool pass_output(struct remote_sandbox *run, const json_t *message, struct error *error)
{
    struct wire_item output = {0};
    bool valid = schema_from_json(&wire_item_schema, message, &output, error);
    enum stream stream = output.err ? STREAM_ERR : STREAM_OUT;
    run->streamed[stream] += (int64_t)output.data.size;
    if (valid && run->streamed[stream] <= run->job.sandbox.limits.output)
        run->sandbox.events.on_output(run->sandbox.events.context, stream,
                                      buffer_text(&output.data), output.data.size);
    schema_free(&wire_item_schema, &output);
    return valid;
}

static bool check_written(void *context, UNUSED void *answer, struct error *error)
{
    const struct remote_sandbox *run = context;
    return wire_check_written(run->outcome.written, &run->job.sandbox.folder.read_only, error) ||
           error_wrap(error, "the worker's changes are refused");
}

static bool accept_outcome(struct remote_sandbox *run, const json_t *message, struct error *error)
{
    if (!wire_read_outcome(message, &run->job.sandbox.limits, &run->outcome, error))
        return error_wrap(error, "the worker's outcome is refused");
    if (run->outcome.written >= 0 && run->job.sandbox.folder.read_only.count &&
        !start_task(run, check_written, error))
        return false;
    conclude(run, NULL);
    return true;
}

static bool while_waiting(struct remote_sandbox *run, const json_t *message, struct error *error)
{
    run->phase = PHASE_RUNNING;
    return wire_check_hello(message, "worker", error);
}

static bool out_of_turn(struct error *error)
{
    return error_set(error, "the worker sent a message out of turn");
}

static bool while_running(struct remote_sandbox *run, const json_t *message, struct error *error)
{
    enum wire_type type = wire_type_of(message);
    if (type == WIRE_ENDED && run->sent) {
        run->phase = PHASE_RETURNING;
        if (!run->cancelled)
            timer_start(run->deadline, REMOTE_RETURN_MS);
        return true;
    }
    return type == WIRE_OUTPUT ? pass_output(run, message, error)
                               : type == WIRE_ALIVE || out_of_turn(error);
}

static bool while_returning(struct remote_sandbox *run, const json_t *message, int attachment,
                            struct error *error)
{
    switch (wire_type_of(message)) {
    case WIRE_WRITTEN:
        return wire_keep_bundle(attachment, &run->outcome.written, error);
    case WIRE_OUTCOME:
        return accept_outcome(run, message, error);
    default:
        return out_of_turn(error);
    }
}

static bool receive(struct remote_sandbox *run, const json_t *message, int attachment,
                    struct error *error)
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
    struct remote_sandbox *run = context;
    struct error error;
    if (!receive(run, message, attachment, &error))
        conclude(run, &error);
    else if (run->phase == PHASE_RUNNING && !run->cancelled)
        timer_start(run->deadline, REMOTE_SILENCE_MS);
}

size_t remote_line_limit(const struct limits *limits)
{
    return (size_t)limits->output * OUTPUT_SPELLING + MESSAGE_ROOM;
}

static bool connect_worker(struct remote_sandbox *run, struct error *error)
{
    const struct limits *limits = &run->job.sandbox.limits;
    struct channel_setup setup = {
        .line_limit = remote_line_limit(limits),
        .attachment_limit = limits->disk + REMOTE_BUNDLE_ROOM,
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

static bool send_all(struct remote_sandbox *run, struct error *error)
{
    const struct sandbox_spec *spec = &run->job.sandbox;
    if (!wire_send_bundle(run->channel, WIRE_INPUTS, spec->inputs, error))
        return false;
    if (!spec->folder.path)
        return send_job(run, error);
    run->folder = fd_from_bytes(NULL, 0, error);
    return run->folder >= 0 && start_task(run, pack_folder, error);
}

/* Nothing leaves this machine until there is a command. */
static struct sandbox *remote_sandbox_open(struct runner *runner, const struct sandbox_spec *spec,
                                           const struct sandbox_events *events, struct error *error)
{
    struct remote *remote = (struct remote *)runner;
    struct remote_sandbox *run = NEW(struct remote_sandbox);
    *run = (struct remote_sandbox){
        .sandbox.events = *events,
        .remote = remote,
        .deadline = timer_new(remote->loop, on_deadline, run),
        .folder = -1,
        .outcome = OUTCOME_EMPTY,
    };
    struct sandbox_spec *kept = &run->job.sandbox;
    schema_copy(&sandbox_spec_schema, kept, spec);
    kept->inputs = -1;
    if (spec->inputs < 0 || wire_keep_bundle(spec->inputs, &kept->inputs, error))
        return &run->sandbox;
    run_free(run);
    return NULL;
}

static bool remote_run(struct sandbox *sandbox, const struct command_spec *command,
                       struct error *error)
{
    struct remote_sandbox *run = (struct remote_sandbox *)sandbox;
    if (run->started)
        return error_set(error, "a sandbox on a worker runs only one command");
    if (!connect_worker(run, error))
        return false;
    run->started = true;
    schema_copy(&command_spec_schema, &run->job.command, command);
    /* Through on_failure, so that the runner is waited for. */
    if (!send_all(run, error))
        conclude(run, error);
    return true;
}

static bool remote_collect(struct sandbox *sandbox, struct error *error)
{
    struct remote_sandbox *run = (struct remote_sandbox *)sandbox;
    if (!run->started || run->collect_asked)
        return error_set(error, "a sandbox on a worker is collected once, after its command");
    if (run->reported && run->failed)
        return error_set(error, "the sandbox has ended");
    run->collect_asked = true;
    if (run->reported)
        timer_start(run->deadline, 0);
    return true;
}

static void remote_close(struct sandbox *sandbox)
{
    run_free((struct remote_sandbox *)sandbox);
}

static void remote_cancel(struct sandbox *sandbox)
{
    struct remote_sandbox *run = (struct remote_sandbox *)sandbox;
    if (!run->started || run->cancelled || run->phase == PHASE_OVER)
        return;
    run->cancelled = true;
    if (run->sent && run->phase != PHASE_WAITING) {
        wire_send(run->channel, WIRE_CANCEL, NULL);
        timer_start(run->deadline, REMOTE_GRACE_MS);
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

static void remote_free(struct runner *runner)
{
    struct remote *remote = (struct remote *)runner;
    remote_sessions_free(remote);
    schema_free(&sandbox_plan_schema, &remote->plan);
    strings_free(&remote->command);
    free(remote);
}

struct runner *remote_open(struct loop *loop, const struct sandbox_plan *plan, const char *command,
                           struct error *error)
{
    static const struct runner_type type = {
        .interpreter = remote_interpreter,
        .open = remote_sandbox_open,
        .run = remote_run,
        .cancel = remote_cancel,
        .collect = remote_collect,
        .close = remote_close,
        .open_session = remote_session_open,
        .free = remote_free,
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
