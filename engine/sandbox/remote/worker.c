#include "engine/sandbox/remote/worker.h"

#include <fcntl.h>
#include <signal.h>

#include "engine/base/bundle/bundle.h"
#include "engine/sandbox/remote/worker_session.h"

enum { JOB_LINE_LIMIT = 256 << 20 };

struct worker {
    const struct worker_options *options;
    const struct strings *concealed;
    struct loop *loop;
    struct channel *channel;
    struct timer *heartbeat;
    bool greeted;
    bool answered;
    struct wire_job given;
    int folder; /* a bundle, or -1 */
    struct spool spool;
    struct runner *runner;
    struct run *run;
    struct wire_session opening;
    struct worker_session *session;
    struct error *error;
};

static void on_heartbeat(void *context)
{
    struct worker *worker = context;
    wire_send(worker->channel, WIRE_ALIVE, NULL);
    timer_start(worker->heartbeat, WIRE_ALIVE_MS);
}

static void finish(struct worker *worker, enum wire_type type, json_t *body)
{
    worker->answered = true;
    timer_stop(worker->heartbeat);
    wire_send(worker->channel, type, body);
    channel_finish(worker->channel);
}

static void fail(void *context, const struct error *failure)
{
    struct worker *worker = context;
    worker_session_free(take(worker->session));
    if (!worker->answered)
        finish(worker, WIRE_FAILURE, json_pack("{s:o}", "error", json_text(failure->text)));
}

static void on_output(void *context, enum stream stream, const char *data, size_t size)
{
    struct worker *worker = context;
    struct wire_item output = {.err = stream == STREAM_ERR, .data = {(char *)data, size}};
    if (!worker->answered)
        wire_send(worker->channel, WIRE_OUTPUT, schema_to_json(&wire_item_schema, &output));
}

static void on_end(void *context, struct outcome *outcome, const struct error *failure)
{
    struct worker *worker = context;
    struct error error;
    worker->run = NULL;
    if (failure || worker->answered) {
        fail(worker, failure);
        return;
    }
    wire_send(worker->channel, WIRE_ENDED, NULL);
    if (wire_send_bundle(worker->channel, WIRE_WRITTEN, outcome->written, &error))
        finish(worker, WIRE_OUTCOME, schema_to_json(&outcome_schema, outcome));
    else
        fail(worker, &error);
}

/* The script sees the copy at the workspace's own path, and nothing of this machine's there. */
static bool unpack_folder(struct worker *worker, struct job_folder *folder, struct error *error)
{
    free(take(folder->source));
    if (!folder->path)
        return true;
    if (worker->folder < 0)
        return error_set(error, "the job came without its workspace");
    folder->source = spool_add(&worker->spool, "workspace", error);
    if (!folder->source)
        return false;
    OWNED_FD int bundle = take_fd(&worker->folder);
    OWNED_FD int copy = open(folder->source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return bundle_unpack(bundle, copy, error) || error_wrap(error, "cannot unpack the workspace");
}

static bool open_runner(struct worker *worker, struct sandbox_plan *plan, struct error *error)
{
    if (!spool_open(&worker->spool, error))
        return false;
    if (worker->options->rootfs)
        text_replace(&plan->rootfs, worker->options->rootfs);
    strings_add_all(&plan->exposed, &worker->options->expose);
    strings_add_all(&plan->interpreters, &worker->options->interpreter);
    strings_add_all(&plan->concealed, worker->concealed);
    strings_add(&plan->concealed, worker->spool.path);
    free(plan->spool);
    plan->spool = spool_add(&worker->spool, "sandbox", error);
    worker->runner = plan->spool ? local_runner_open(worker->loop, plan, error) : NULL;
    return worker->runner != NULL;
}

static bool start_job(struct worker *worker, const json_t *message, struct error *error)
{
    struct wire_job *given = &worker->given;
    if (!schema_from_json(&wire_job_schema, message, given, error) ||
        !open_runner(worker, &given->plan, error) ||
        !unpack_folder(worker, &given->job.sandbox.folder, error))
        return false;
    struct run_events events = {on_output, on_end, worker};
    worker->run = run_start(worker->runner, &given->job, &events, error);
    return worker->run != NULL;
}

static bool start_session(struct worker *worker, const json_t *message, int attachment,
                          struct error *error)
{
    struct wire_session *opening = &worker->opening;
    if (!schema_from_json(&wire_session_schema, message, opening, error) ||
        !open_runner(worker, &opening->plan, error))
        return false;
    struct worker_session_setup setup = {worker->loop,   worker->channel, worker->runner,
                                         &worker->spool, &opening->spec,  fail,
                                         worker};
    worker->session = worker_session_open(&setup, attachment, error);
    return worker->session != NULL;
}

static bool receive(struct worker *worker, const json_t *message, int attachment,
                    struct error *error)
{
    enum wire_type type = wire_type_of(message);
    if (!worker->greeted)
        return worker->greeted = wire_check_hello(message, "engine", error);
    if (worker->session)
        return worker_session_receive(worker->session, message, attachment, error);
    if (type == WIRE_CANCEL && worker->run) {
        run_cancel(worker->run);
        return true;
    }
    switch (worker->run ? WIRE_UNKNOWN : type) {
    case WIRE_INPUTS:
        return wire_keep_bundle(attachment, &worker->given.job.sandbox.inputs, error);
    case WIRE_FOLDER:
        return wire_keep_bundle(attachment, &worker->folder, error);
    case WIRE_JOB:
        return start_job(worker, message, error);
    case WIRE_OPEN:
        return start_session(worker, message, attachment, error);
    default:
        return error_set(error, "the engine sent a message out of turn");
    }
}

static void on_message(void *context, const json_t *message, int attachment)
{
    struct worker *worker = context;
    struct error error;
    if (!worker->answered && !receive(worker, message, attachment, &error))
        fail(worker, &error);
}

static void on_close(void *context, const struct error *failure)
{
    struct worker *worker = context;
    worker->answered |= worker->session && !failure; /* that is how a session ends */
    if (failure)
        error_format(worker->error, "cannot read a job: %.900s", failure->text);
    else
        error_format(worker->error, worker->run ? "the engine has gone, so its job was stopped"
                                                : "no job came; an engine with --runner sends one");
    loop_stop(worker->loop);
}

static void on_signal(void *context)
{
    struct worker *worker = context;
    error_format(worker->error, "the worker was told to stop");
    loop_stop(worker->loop);
}

static void worker_free(struct worker *worker)
{
    worker_session_free(worker->session);
    if (worker->runner)
        runner_close(worker->runner);
    spool_close(&worker->spool);
    channel_free(worker->channel);
    timer_free(worker->heartbeat);
    fd_close(&worker->folder);
    fd_close(&worker->given.job.sandbox.inputs);
    schema_free(&wire_job_schema, &worker->given);
    schema_free(&wire_session_schema, &worker->opening);
    loop_free(worker->loop);
}

bool worker_serve(int input, int output, const struct worker_options *options,
                  const struct strings *concealed, struct error *error)
{
    struct loop *loop = loop_new(error);
    if (!loop)
        return false;
    OWNED(worker_free)
    struct worker worker = {
        .options = options,
        .concealed = concealed,
        .loop = loop,
        .given.job.sandbox.inputs = -1,
        .folder = -1,
        .error = error,
    };
    worker.channel = channel_new(loop,
                                 &(struct channel_setup){input, output, JOB_LINE_LIMIT, INT64_MAX,
                                                         on_message, on_close, &worker});
    static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        if (!loop_on_signal(loop, stop_signals[i], on_signal, &worker, error))
            return false;
    wire_send_hello(worker.channel);
    worker.heartbeat = timer_new(loop, on_heartbeat, &worker);
    timer_start(worker.heartbeat, WIRE_ALIVE_MS);
    loop_run(loop);
    return worker.answered;
}
