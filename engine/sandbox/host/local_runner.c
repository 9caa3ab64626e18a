/* The built-in runner, in the engine. The sandbox's own side starts in launcher.c. */
#include "engine/sandbox/host/local_runner.h"

#include <errno.h>
#include <sys/param.h>

#include "engine/base/path.h"
#include "engine/sandbox/host/command.h"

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
    bool has_run;
    bool cancelled;
    bool killed;
};

static const char *const base_environment[] = {
    ("HOME=" SANDBOX_HOME), "USER=sandbox", "LOGNAME=sandbox", "SHELL=/bin/sh",
    "LANG=C.UTF-8",         "TERM=xterm",   "TMPDIR=/tmp",
};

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
    local_command_free(&local->command);
    local->sandbox.events.on_failure(local->sandbox.events.context, failure);
}

static void report_exit(struct local_sandbox *local)
{
    OWNED(local_command_free) struct local_command *command = take(local->command);
    if (local->collecting)
        allow_time(local, COPY_MS);
    local->sandbox.events.on_exit(local->sandbox.events.context, &command->outcome);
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
        local_command_abandon(command);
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

static bool hear_of_command(struct local_sandbox *local, struct message *message,
                            struct error *error)
{
    if (!local_command_hear(local->command, message, error))
        return false;
    if (message->kind == MESSAGE_RUNNING) {
        local->copying = false;
        allow_time(local, local->limits.timeout + time_to_stop(&local->limits));
    } else if (message->kind == MESSAGE_EXITED) {
        report_exit(local);
    }
    return true;
}

static bool end_collecting(struct local_sandbox *local, struct message *message,
                           struct error *error)
{
    OWNED_OUTCOME struct outcome outcome = {.written = take_fd(&message->fds[0])};
    if (!message_read(message, &outcome_schema, &outcome, error))
        return false;
    local->collecting = false;
    local->sandbox.events.on_collected(local->sandbox.events.context, &outcome);
    return true;
}

static bool handle(struct local_sandbox *local, struct message *message, struct error *error)
{
    if (message->kind == MESSAGE_COPYING)
        begin_copying(local);
    else if (local->command)
        return hear_of_command(local, message, error);
    else if (local->collecting && message->kind == MESSAGE_COLLECTED)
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
    timer_start(local->deadline, time_to_stop(&local->limits));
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
static bool request(struct local_sandbox *local, enum sandbox_message kind, struct error *error)
{
    if (!local->watch)
        return error_set(error, "the sandbox has ended");
    return message_send(local->init.socket, kind, NULL, NULL, NULL, error) ||
           error->number == EPIPE || error->number == ECONNRESET;
}

static bool local_run(struct sandbox *sandbox, const struct command_spec *spec, struct error *error)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    if (!local->watch)
        return error_set(error, "the sandbox has ended");
    if (local->has_run || local->collecting)
        return error_set(error,
                         "a one-off's sandbox runs only one command, before it is collected");
    OWNED(exec_request_free) struct exec_request exec = {0};
    if (!local_command_prepare(&local->runner->interpreters, &local->runner->environment, spec,
                               &exec, error) ||
        !local_command_send(local->init.socket, &exec, NULL, error))
        return false;
    local->command = local_command_new(local->runner->loop, spec, &local->limits,
                                       sandbox->events.on_output, sandbox->events.context);
    local->has_run = true;
    allow_time(local, local->copying
                          ? COPY_MS
                          : MIN(BUILD_MS, local->limits.timeout + time_to_stop(&local->limits)));
    return true;
}

static void local_cancel(struct sandbox *sandbox)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    struct error ignored;
    if (local->cancelled || local->killed || !(local->command || local->collecting) ||
        !request(local, MESSAGE_CANCEL, &ignored))
        return;
    local->cancelled = true;
    timer_start(local->deadline, time_to_stop(&local->limits));
}

static bool local_input(struct sandbox *sandbox, const char *data, size_t size, struct error *error)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    errno = EPIPE;
    return local->command ? local_command_input(local->command, data, size, error)
                          : error_system(error, "the command has ended");
}

/* Sending must not wait, however many of these an init that hangs has left unread. */
static void local_interrupt(struct sandbox *sandbox)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    struct error ignored;
    if (local->command && poll(&(struct pollfd){local->init.socket, POLLOUT}, 1, 0) > 0)
        request(local, MESSAGE_INTERRUPT, &ignored);
}

static bool local_collect(struct sandbox *sandbox, struct error *error)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    if (local->collecting)
        return error_set(error, "the sandbox's changes are being collected already");
    local->collecting = request(local, MESSAGE_COLLECT, error);
    if (local->collecting && !local->command)
        allow_time(local, COPY_MS);
    return local->collecting;
}

static void local_close(struct sandbox *sandbox)
{
    struct local_sandbox *local = (struct local_sandbox *)sandbox;
    local_command_free(&local->command);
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
    schema_free(&sandbox_plan_schema, &runner->plan);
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

void local_runner_setup(const struct local_runner *runner, const struct interpreters *found,
                        struct launcher_setup *setup)
{
    schema_copy(&launcher_setup_schema, setup,
                &(struct launcher_setup){.plan = runner->plan, .shortcuts = found->shortcuts});
    strings_add_all(&setup->plan.exposed, &found->exposed);
    strings_free(&setup->plan.environment);
    setup->home = text_copy(path_home());
}

void local_runner_environment(const struct local_runner *runner, const struct interpreters *found,
                              struct strings *environment)
{
    for (size_t i = 0; i < COUNT_OF(base_environment); i++)
        strings_add(environment, base_environment[i]);
    variables_set(environment, &found->environment);
    variables_set(environment, &runner->plan.environment);
}

static bool local_expose(struct runner *base, const char *path, struct error *error)
{
    struct local_runner *runner = (struct local_runner *)base;
    strings_add(&runner->plan.exposed, path);
    pool_expose(runner->pool, path);
    return local_sessions_catch_up(runner, error);
}

static bool open_pool(struct local_runner *runner, struct error *error)
{
    struct launcher_setup setup;
    local_runner_setup(runner, &runner->interpreters, &setup);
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
        .input = local_input,
        .interrupt = local_interrupt,
        .collect = local_collect,
        .close = local_close,
        .open_session = local_session_open,
        .expose = local_expose,
        .free = local_free,
    };
    struct local_runner *runner = NEW(struct local_runner);
    *runner = (struct local_runner){.runner.type = &type, .loop = loop};
    schema_copy(&sandbox_plan_schema, &runner->plan, plan);
    if (!interpreters_find(plan, &runner->interpreters, error) || !open_pool(runner, error)) {
        local_free(&runner->runner);
        return NULL;
    }
    local_runner_environment(runner, &runner->interpreters, &runner->environment);
    const struct sandbox_features *features = &runner->features;
    runner->runner.has_overlays = features->overlay && (features->idmap || !features->other_uid);
    return &runner->runner;
}

const struct sandbox_features *local_runner_features(const struct runner *runner)
{
    return &((const struct local_runner *)runner)->features;
}
