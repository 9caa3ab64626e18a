/* The built-in runner, as the engine sees it. The sandbox's own side starts in launcher.c. */
#include "engine/sandbox/runner.h"

#include <string.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/proxy/egress.h"
#include "engine/sandbox/host/capture.h"
#include "engine/sandbox/host/pool.h"
#include "engine/sandbox/init/supervisor.h"

/* To copy the largest workspace in, or the largest changes out, on a slow disk. */
enum { COPY_MS = 10 * 60 * 1000 };

struct output {
    struct run *run;
    enum stream stream;
    struct watch *watch;
    struct capture capture;
};

struct run {
    struct sandbox_runner *runner;
    struct run_events events;
    struct sandbox_fds ends;
    struct watch *watch;
    struct output outputs[STREAM_COUNT];
    struct strings hosts;
    struct egress *egress;
    struct outcome outcome;

    /* Init keeps the time limit. The engine's own deadline is for an init that hangs. */
    struct limits limits;
    enum message_kind phase; /* the last that init announced, or MESSAGE_JOB */
    int64_t began;           /* the script, or 0 */
    struct timer *deadline;
    bool cancelled;
    bool killed;
};

struct sandbox_runner {
    struct runner runner;
    struct loop *loop;
    struct interpreters interpreters;
    struct strings environment;
    struct facts facts;
    struct pool *pool;
    struct {
        struct run **items;
        size_t count;
    } runs;
};

static const char *const base_environment[] = {
    ("HOME=" SANDBOX_HOME), "USER=sandbox", "LOGNAME=sandbox", "SHELL=/bin/sh",
    "LANG=C.UTF-8",         "TERM=xterm",   "TMPDIR=/tmp",
};

/* Each variable replaces an earlier one of its name. */
static void set_variables(struct strings *environment, const struct strings *variables)
{
    list_each (variable, variables) {
        size_t name_size = strcspn(*variable, "=") + 1;
        size_t at = 0;
        while (at < environment->count &&
               strncmp(environment->items[at], *variable, name_size) != 0)
            at++;
        if (at < environment->count)
            text_replace(&environment->items[at], *variable);
        else
            strings_add(environment, *variable);
    }
}

static bool describe_launch(const struct sandbox_runner *runner, const struct job *job,
                            struct launch *launch, struct error *error)
{
    OWNED_STRINGS struct strings proxy = {0};
    if (job->hosts.count > 0)
        egress_add_environment(&job->hosts, &proxy);
    strings_add_all(&launch->environment, &runner->environment);
    set_variables(&launch->environment, &job->environment);
    set_variables(&launch->environment, &proxy);
    return interpreters_command(&runner->interpreters, job, &launch->argv, error);
}

/* Returns whether there was anything to read. */
static bool read_output(struct output *output)
{
    struct run *run = output->run;
    char data[1 << 16];
    ssize_t size = read(run->ends.streams[output->stream], data, sizeof data);
    if (size == 0)
        watch_free(take(output->watch));
    size_t shown = size > 0 ? capture_add(&output->capture, data, (size_t)size) : 0;
    if (shown > 0 && run->events.on_output)
        run->events.on_output(run->events.context, output->stream, data, shown);
    return size > 0;
}

static void on_output(void *context, UNUSED int events)
{
    read_output(context);
}

static void finish_output(struct output *output, struct buffer *kept, struct outcome *outcome)
{
    while (read_output(output))
        continue;
    long long dropped = capture_finish(&output->capture);
    *kept = take(output->capture.kept);
    outcome->report.dropped_bytes += dropped;
    if (dropped > 0)
        strings_add_owned(
            &outcome->notes,
            text_format("%s was too long: %lld bytes were dropped after its first %zu",
                        output->stream == STREAM_OUT ? "stdout" : "stderr", dropped,
                        capture_head_size(&output->capture)));
}

/* Leaves only the outcome. */
static void run_detach(struct run *run)
{
    struct sandbox_runner *runner = run->runner;
    for (size_t i = runner->runs.count; i-- > 0;) {
        if (runner->runs.items[i] == run)
            list_remove(&runner->runs, i);
    }
    egress_stop(run->egress, &run->outcome.notes);
    watch_free(run->watch);
    timer_free(run->deadline);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        watch_free(run->outputs[stream].watch);
        buffer_free(&run->outputs[stream].capture.kept);
    }
    strings_free(&run->hosts);
    pool_retire(runner->pool, &run->ends);
}

static void run_free(struct run *run)
{
    schema_free(&outcome_schema, &run->outcome);
    fd_close(&run->outcome.written);
    fd_close(&run->outcome.tmp);
    free(run);
}

static bool take_outcome(struct run *run, struct message *message, struct error *error)
{
    struct outcome *outcome = &run->outcome;
    egress_stop(take(run->egress), &outcome->notes);
    int64_t unlisted = take(outcome->report.observed_dropped);
    if (!message_read(message, &outcome_schema, outcome, error))
        return false;
    outcome->report.observed_dropped += unlisted;
    outcome->written = take_fd(&message->fds[0]);
    outcome->tmp = take_fd(&message->fds[1]);
    finish_output(&run->outputs[STREAM_OUT], &outcome->out, outcome);
    finish_output(&run->outputs[STREAM_ERR], &outcome->err, outcome);
    return true;
}

/* `failure` is NULL if the run has its outcome. */
static void run_end(struct run *run, const struct error *failure)
{
    run_detach(run);
    run->events.on_end(run->events.context, failure ? NULL : &run->outcome, failure);
    run_free(run);
}

/* The output is with the engine. All else that the run did went with its sandbox. */
static void end_killed(struct run *run)
{
    struct outcome *outcome = &run->outcome;
    struct error error = {0};
    if (!run->cancelled && run->phase != MESSAGE_RUNNING) {
        error_format(&error, "the sandbox stopped answering %s, and was killed",
                     run->began ? "after the script had run" : "while it was being set up");
        run_end(run, &error);
        return;
    }
    finish_output(&run->outputs[STREAM_OUT], &outcome->out, outcome);
    finish_output(&run->outputs[STREAM_ERR], &outcome->err, outcome);
    outcome->report.wall_ms = run->began ? clock_steady() - run->began : 0;
    outcome->report.unobserved = true;
    outcome_stop(outcome, run->cancelled ? STOP_CANCELLED : STOP_TIMEOUT, &run->limits);
    strings_add(&outcome->notes, "the sandbox stopped answering and was killed, so any files that "
                                 "the script wrote are gone");
    run_end(run, NULL);
}

/* Processes take a while to give back much memory: allow a millisecond for each megabyte. */
static int64_t time_to_stop(const struct run *run)
{
    return OBEY_MS + MIN(run->limits.memory >> 20, COPY_MS);
}

static void enter_phase(struct run *run, enum message_kind phase)
{
    run->phase = phase;
    if (phase == MESSAGE_RUNNING)
        run->began = clock_steady();
    if (run->killed || (run->cancelled && phase != MESSAGE_COLLECTING))
        return;
    timer_start(run->deadline,
                phase == MESSAGE_RUNNING ? run->limits.timeout + time_to_stop(run) : COPY_MS);
}

static void on_message(void *context, UNUSED int events)
{
    struct run *run = context;
    struct error error = {0};
    OWNED_MESSAGE struct message message;
    if (!message_receive(run->ends.socket, SIZE_MAX, &message, &error)) {
        if (run->killed)
            end_killed(run);
        else
            run_end(run, &error);
    } else if (message.kind == MESSAGE_LISTENER) {
        run->egress = egress_start(run->runner->loop, take_fd(&message.fds[0]), &run->hosts,
                                   &run->outcome.report);
    } else if (message.kind == MESSAGE_ENDED) {
        run_end(run, take_outcome(run, &message, &error) ? NULL : &error);
    } else {
        enter_phase(run, message.kind);
    }
}

/* First the sandbox is killed, and if the launcher does not do that, the launcher. */
static void on_deadline(void *context)
{
    struct run *run = context;
    timer_start(run->deadline, time_to_stop(run));
    /* If an answer is waiting, it was the engine that was held up. */
    if (poll(&(struct pollfd){run->ends.socket, POLLIN}, 1, 0) > 0)
        return;
    if (run->killed) {
        pool_kill_launcher(run->runner->pool);
        end_killed(run);
    } else {
        run->killed = true;
        pool_kill(run->runner->pool, &run->ends);
    }
}

static struct run *run_new(struct sandbox_runner *runner, const struct job *job,
                           const struct run_events *events, const struct sandbox_fds *ends)
{
    struct run *run = NEW(struct run);
    *run = (struct run){runner, *events, *ends, .outcome = {.written = -1, .tmp = -1}};
    strings_add_all(&run->hosts, &job->hosts);
    run->limits = job->limits;
    run->phase = MESSAGE_JOB;
    run->deadline = timer_new(runner->loop, on_deadline, run);
    run->watch = watch_new(runner->loop, ends->socket, POLLIN, on_message, run);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        struct output *output = &run->outputs[stream];
        *output = (struct output){run, stream, .capture.limit = (size_t)job->limits.output};
        output->watch = watch_new(runner->loop, ends->streams[stream], POLLIN, on_output, output);
    }
    return *list_add(&runner->runs) = run;
}

/* A sandbox that cannot be told has ended, and its run is about to. */
static void tell(const struct run *run, enum message_kind kind)
{
    struct error ignored;
    message_send(run->ends.socket, kind, NULL, NULL, NULL, &ignored);
}

static struct run *sandbox_start(struct runner *base, const struct job *job,
                                 const struct run_events *events, struct error *error)
{
    struct sandbox_runner *runner = (struct sandbox_runner *)base;
    struct order order = {.job = *job};
    struct sandbox_fds ends;
    bool started = describe_launch(runner, job, &order.launch, error) &&
                   pool_start(runner->pool, &order, &ends, error);
    schema_free(&launch_schema, &order.launch);
    if (!started)
        return NULL;
    struct run *run = run_new(runner, job, events, &ends);
    bool cleared = !events->may_begin || events->may_begin(events->context);
    timer_start(run->deadline, MIN(BUILD_MS, job->limits.timeout + time_to_stop(run)));
    tell(run, cleared ? MESSAGE_BEGIN : MESSAGE_CANCEL);
    return run;
}

static void sandbox_cancel(struct run *run)
{
    if (run->cancelled || run->killed)
        return;
    run->cancelled = true;
    tell(run, MESSAGE_CANCEL);
    timer_start(run->deadline, time_to_stop(run));
}

static void sandbox_close(struct runner *base)
{
    struct sandbox_runner *runner = (struct sandbox_runner *)base;
    while (runner->runs.count > 0) {
        struct run *run = runner->runs.items[0];
        run_detach(run);
        run_free(run);
    }
    if (runner->pool)
        pool_close(runner->pool);
    interpreters_free(&runner->interpreters);
    strings_free(&runner->environment);
    schema_free(&facts_schema, &runner->facts);
    free(runner->runs.items);
    free(runner);
}

static const char *sandbox_interpreter(struct runner *base, enum language language,
                                       struct error *error)
{
    return interpreters_program(&((struct sandbox_runner *)base)->interpreters, language, error);
}

static const struct runner_type sandbox_type = {sandbox_interpreter, sandbox_start, sandbox_cancel,
                                                sandbox_close};

static bool open_pool(struct sandbox_runner *runner, const struct sandbox_plan *plan,
                      struct error *error)
{
    struct setup setup;
    schema_copy(&setup_schema, &setup, &(struct setup){*plan, runner->interpreters.shortcuts});
    strings_add_all(&setup.plan.exposed, &runner->interpreters.exposed);
    strings_free(&setup.plan.environment);
    setup.home = text_copy(path_home());
    runner->pool = pool_open(runner->loop, &setup, &runner->facts, error);
    return runner->pool || error_wrap(error, "no sandbox can be made");
}

struct runner *sandbox_open(struct loop *loop, const struct sandbox_plan *plan, struct error *error)
{
    struct sandbox_runner *runner = NEW(struct sandbox_runner);
    *runner = (struct sandbox_runner){.runner.type = &sandbox_type, .loop = loop};
    if (!interpreters_find(plan, &runner->interpreters, error) || !open_pool(runner, plan, error)) {
        sandbox_close(&runner->runner);
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(base_environment); i++)
        strings_add(&runner->environment, base_environment[i]);
    set_variables(&runner->environment, &runner->interpreters.environment);
    set_variables(&runner->environment, &plan->environment);
    return &runner->runner;
}

struct protections sandbox_protections(const struct runner *runner)
{
    return protections_of(&((const struct sandbox_runner *)runner)->facts);
}

const struct places *sandbox_places(const struct runner *runner)
{
    return &((const struct sandbox_runner *)runner)->facts.places;
}
