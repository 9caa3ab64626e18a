/* The built-in runner, in the engine. The sandbox's own side starts in launcher.c. */
#include "engine/sandbox/runner.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/proxy/egress.h"
#include "engine/sandbox/host/capture.h"
#include "engine/sandbox/host/pool.h"

/* To copy the largest workspace in, or the largest changes out, on a slow disk. */
enum { COPY_MS = 10 * 60 * 1000 };

struct local_runner {
    struct runner runner;
    struct loop *loop;
    struct interpreters interpreters;
    struct strings environment;
    struct sandbox_features features;
    struct pool *pool;
};

struct output_pipe {
    const struct sandbox_events *events;
    enum stream stream;
    int fd;
    struct watch *watch;
    struct capture capture;
};

struct local_command {
    struct output_pipe outputs[STREAM_COUNT];
    struct strings hosts;
    struct egress *egress;
    struct outcome outcome;
    int64_t began; /* or 0 */
};

struct local_sandbox {
    struct sandbox sandbox;
    struct local_runner *runner;
    struct limits limits;
    struct init_link init;
    struct watch *watch; /* NULL once init is gone */

    /* The requests that are unanswered. */
    struct local_command *command;
    bool collecting;

    /* Init keeps the time limit. The engine's own deadline is for an init that hangs. */
    struct timer *deadline;
    bool copying; /* files in; known to be over once a command runs */
    bool cancelled;
    bool killed;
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

/* Returns whether there was anything to read. */
static bool read_output(struct output_pipe *output)
{
    char data[1 << 16];
    ssize_t size = read(output->fd, data, sizeof data);
    if (size == 0)
        watch_free(take(output->watch));
    size_t shown = size > 0 ? capture_add(&output->capture, data, (size_t)size) : 0;
    if (shown > 0)
        output->events->on_output(output->events->context, output->stream, data, shown);
    return size > 0;
}

static void on_output(void *context, UNUSED int events)
{
    read_output(context);
}

static void finish_output(struct output_pipe *output, struct buffer *kept, struct outcome *outcome)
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

static void command_free(struct local_command **owned)
{
    struct local_command *command = take(*owned);
    if (!command)
        return;
    egress_stop(command->egress, &command->outcome.notes);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        watch_free(command->outputs[stream].watch);
        fd_close(&command->outputs[stream].fd);
        buffer_free(&command->outputs[stream].capture.kept);
    }
    strings_free(&command->hosts);
    outcome_free(&command->outcome);
    free(command);
}

/* Processes take a while to give back much memory: allow a millisecond for each megabyte. */
static int64_t time_to_stop(const struct local_sandbox *local)
{
    return GRACE_MS + MIN(local->limits.memory >> 20, COPY_MS);
}

/* A cancellation or a kill has a deadline of its own, which init cannot put off. */
static void allow_time(struct local_sandbox *local, int64_t milliseconds)
{
    if (!local->killed && !(local->cancelled && local->command))
        timer_start(local->deadline, milliseconds);
}

static void disconnect(struct local_sandbox *local)
{
    watch_free(take(local->watch));
    timer_stop(local->deadline);
}

/* This and the next two end in an event, which may close the sandbox. */
static void report_failure(struct local_sandbox *local, const struct error *failure)
{
    disconnect(local);
    command_free(&local->command);
    local->sandbox.events.on_failure(local->sandbox.events.context, failure);
}

static void report_exit(struct local_sandbox *local)
{
    struct outcome *outcome = &local->command->outcome;
    finish_output(&local->command->outputs[STREAM_OUT], &outcome->out, outcome);
    finish_output(&local->command->outputs[STREAM_ERR], &outcome->err, outcome);
    OWNED(command_free) struct local_command *command = take(local->command);
    if (local->collecting)
        allow_time(local, COPY_MS);
    local->sandbox.events.on_exit(local->sandbox.events.context, outcome);
}

/* The output is with the engine. All else that was done in the sandbox went with it. */
static void report_killed(struct local_sandbox *local)
{
    struct local_command *command = local->command;
    if (!local->cancelled && !(command && command->began)) {
        struct error error = {0};
        error_format(&error, "the sandbox stopped answering %s, and was killed",
                     command ? "while it was being set up" : "after the script had run");
        report_failure(local, &error);
        return;
    }
    OWNED_OUTCOME struct outcome uncollected = OUTCOME_EMPTY;
    struct outcome *outcome = command ? &command->outcome : &uncollected;
    disconnect(local);
    outcome_stop(outcome, local->cancelled ? STOP_CANCELLED : STOP_TIMEOUT, &local->limits);
    outcome->sandbox_killed = outcome->report.unobserved = true;
    strings_add(&outcome->notes, "the sandbox stopped answering and was killed, so any files that "
                                 "the script wrote are gone");
    if (command) {
        egress_stop(take(command->egress), &outcome->notes);
        outcome->report.wall_ms = command->began ? clock_steady() - command->began : 0;
        report_exit(local);
    } else {
        local->sandbox.events.on_collected(local->sandbox.events.context, outcome);
    }
}

static void begin_copying(struct local_sandbox *local)
{
    local->copying = true;
    allow_time(local, COPY_MS);
}

static void begin_command(struct local_sandbox *local, struct message *message)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        struct output_pipe *output = &local->command->outputs[stream];
        output->fd = take_fd(&message->fds[stream]);
        output->watch = watch_new(local->runner->loop, output->fd, POLLIN, on_output, output);
    }
    local->command->began = clock_steady();
    local->copying = false;
    allow_time(local, local->limits.timeout + time_to_stop(local));
}

/* Init's report is read over the proxy's. */
static bool end_command(struct local_sandbox *local, struct message *message, struct error *error)
{
    struct outcome *outcome = &local->command->outcome;
    egress_stop(take(local->command->egress), &outcome->notes);
    int64_t unlisted = take(outcome->report.observed_dropped);
    if (!message_read(message, &outcome_schema, outcome, error))
        return false;
    outcome->report.observed_dropped += unlisted;
    report_exit(local);
    return true;
}

static bool end_collecting(struct local_sandbox *local, struct message *message,
                           struct error *error)
{
    OWNED_OUTCOME struct outcome outcome = {.written = take_fd(&message->fds[0]),
                                            .tmp = take_fd(&message->fds[1])};
    if (!message_read(message, &outcome_schema, &outcome, error))
        return false;
    local->collecting = false;
    local->sandbox.events.on_collected(local->sandbox.events.context, &outcome);
    return true;
}

static bool handle(struct local_sandbox *local, struct message *message, struct error *error)
{
    struct local_command *command = local->command;
    if (message->kind == MESSAGE_COPYING)
        begin_copying(local);
    else if (command && message->kind == MESSAGE_LISTENER)
        command->egress = egress_start(local->runner->loop, take_fd(&message->fds[0]),
                                       &command->hosts, &command->outcome.report);
    else if (command && message->kind == MESSAGE_RUNNING)
        begin_command(local, message);
    else if (command && message->kind == MESSAGE_EXITED)
        return end_command(local, message, error);
    else if (!command && local->collecting && message->kind == MESSAGE_COLLECTED)
        return end_collecting(local, message, error);
    else
        return error_set(error, "the sandbox sent a message out of turn");
    return true;
}

static void on_message(void *context, UNUSED int events)
{
    struct local_sandbox *local = context;
    struct error error = {0};
    OWNED_MESSAGE struct message message;
    if (message_receive(local->init.socket, SIZE_MAX, &message, &error) &&
        handle(local, &message, &error))
        return;
    if (local->killed && (local->command || local->collecting))
        report_killed(local);
    else
        report_failure(local, &error);
}

/* First the sandbox is killed, and if the launcher does not do that, the launcher. */
static void on_deadline(void *context)
{
    struct local_sandbox *local = context;
    if (!local->command && !local->collecting)
        return;
    timer_start(local->deadline, time_to_stop(local));
    /* If an answer is waiting, it was the engine that was held up. */
    if (poll(&(struct pollfd){local->init.socket, POLLIN}, 1, 0) > 0)
        return;
    if (local->killed) {
        pool_kill_launcher(local->runner->pool);
        report_killed(local);
    } else {
        local->killed = true;
        pool_kill(local->runner->pool, &local->init);
    }
}

static struct sandbox *local_open(struct runner *base, const struct sandbox_spec *spec,
                                  const struct sandbox_events *events, struct error *error)
{
    struct local_runner *runner = (struct local_runner *)base;
    struct init_link init;
    if (!pool_take(runner->pool, spec, &init, error))
        return NULL;
    struct local_sandbox *local = NEW(struct local_sandbox);
    *local = (struct local_sandbox){
        .sandbox.events = *events,
        .runner = runner,
        .limits = spec->limits,
        .init = init,
        .watch = watch_new(runner->loop, init.socket, POLLIN, on_message, local),
        .deadline = timer_new(runner->loop, on_deadline, local),
    };
    return &local->sandbox;
}

/* An init that has just ended is no failure here: its last message, or its end, tells why. */
static bool request(struct local_sandbox *local, enum sandbox_message kind,
                    const struct schema *schema, const void *value, struct error *error)
{
    if (!local->watch)
        return error_set(error, "the sandbox has ended");
    return message_send(local->init.socket, kind, schema, value, NULL, error) ||
           error->number == EPIPE || error->number == ECONNRESET;
}

static bool request_run(struct local_sandbox *local, const struct command_spec *command,
                        struct error *error)
{
    OWNED_STRINGS struct strings proxy = {0};
    OWNED_STRINGS struct strings environment = {0};
    OWNED_STRINGS struct strings argv = {0};
    if (!interpreters_command(&local->runner->interpreters, command, &argv, error))
        return false;
    if (command->hosts.count > 0)
        egress_add_environment(&command->hosts, &proxy);
    strings_add_all(&environment, &local->runner->environment);
    set_variables(&environment, &command->environment);
    set_variables(&environment, &proxy);
    struct exec_request exec = {.command = *command, .argv = argv};
    exec.command.environment = environment;
    return request(local, MESSAGE_RUN, &exec_request_schema, &exec, error);
}

static bool local_run(struct sandbox *sandbox, const struct command_spec *spec, struct error *error)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    if (local->command || local->collecting)
        return error_set(error, "the sandbox is busy with an earlier command");
    if (!request_run(local, spec, error))
        return false;
    struct local_command *command = local->command = NEW(struct local_command);
    command->outcome = OUTCOME_EMPTY;
    strings_add_all(&command->hosts, &spec->hosts);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        command->outputs[stream] = (struct output_pipe){
            .events = &sandbox->events,
            .stream = stream,
            .fd = -1,
            .capture.limit = (size_t)local->limits.output};
    local->cancelled = false;
    allow_time(local, local->copying ? COPY_MS
                                     : MIN(BUILD_MS, local->limits.timeout + time_to_stop(local)));
    return true;
}

static void local_cancel(struct sandbox *sandbox)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    struct error ignored;
    if (local->cancelled || local->killed || !(local->command || local->collecting) ||
        !request(local, MESSAGE_CANCEL, NULL, NULL, &ignored))
        return;
    local->cancelled = true;
    timer_start(local->deadline, time_to_stop(local));
}

static bool local_collect(struct sandbox *sandbox, struct error *error)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    if (local->collecting)
        return error_set(error, "the sandbox's changes are being collected already");
    local->collecting = request(local, MESSAGE_COLLECT, NULL, NULL, error);
    if (local->collecting && !local->command)
        allow_time(local, COPY_MS);
    return local->collecting;
}

static void local_close(struct sandbox *sandbox)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    command_free(&local->command);
    watch_free(local->watch);
    timer_free(local->deadline);
    pool_retire(local->runner->pool, &local->init);
    free(local);
}

static void local_free(struct runner *base)
{
    struct local_runner *runner = (struct local_runner *)base;
    if (runner->pool)
        pool_close(runner->pool);
    interpreters_free(&runner->interpreters);
    strings_free(&runner->environment);
    schema_free(&sandbox_features_schema, &runner->features);
    free(runner);
}

static const char *local_interpreter(struct runner *base, enum language language,
                                     struct error *error)
{
    return interpreters_program(&((struct local_runner *)base)->interpreters, language, error);
}

static bool open_pool(struct local_runner *runner, const struct sandbox_plan *plan,
                      struct error *error)
{
    struct launcher_setup setup;
    schema_copy(
        &launcher_setup_schema, &setup,
        &(struct launcher_setup){.plan = *plan, .shortcuts = runner->interpreters.shortcuts});
    strings_add_all(&setup.plan.exposed, &runner->interpreters.exposed);
    strings_free(&setup.plan.environment);
    setup.home = text_copy(path_home());
    runner->pool = pool_open(runner->loop, &setup, &runner->features, error);
    return runner->pool || error_wrap(error, "no sandbox can be made");
}

struct runner *local_runner_open(struct loop *loop, const struct sandbox_plan *plan,
                                 struct error *error)
{
    static const struct runner_type type = {
        .interpreter = local_interpreter,
        .open = local_open,
        .run = local_run,
        .cancel = local_cancel,
        .collect = local_collect,
        .close = local_close,
        .free = local_free,
    };
    struct local_runner *runner = NEW(struct local_runner);
    *runner = (struct local_runner){.runner.type = &type, .loop = loop};
    if (!interpreters_find(plan, &runner->interpreters, error) || !open_pool(runner, plan, error)) {
        local_free(&runner->runner);
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(base_environment); i++)
        strings_add(&runner->environment, base_environment[i]);
    set_variables(&runner->environment, &runner->interpreters.environment);
    set_variables(&runner->environment, &plan->environment);
    return &runner->runner;
}

const struct sandbox_features *local_runner_features(const struct runner *runner)
{
    return &((const struct local_runner *)runner)->features;
}
