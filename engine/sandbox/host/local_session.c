/* A session of the built-in runner, in the engine. Its init is in init/session/. */
#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/sandbox/host/command.h"
#include "engine/sandbox/host/forward.h"
#include "engine/sandbox/host/surroundings.h"

/* Of background output, in each period: so much is passed on, and past so much its writer waits. */
enum { PERIOD_MS = 100, SHOWN_PER_PERIOD = 64 << 10, READ_PER_PERIOD = 2 << 20 };
/* How often an init that has limits to hold must show that it is alive. */
enum { HEARTBEAT_MS = 5000 };
/* How long after a command it may still miss what the host has installed since. */
enum { REFRESH_MS = 1000 };

struct session_run {
    struct run run;
    LIST_ENTRY(session_run) link;
    struct local_session *session;
    struct run_events events;
    struct limits limits;
    struct local_command *command;
    struct prelude prelude;
    int socket;
    struct watch *watch;
    struct timer *deadline; /* for an init that hangs: it keeps the time limit itself */
    bool cancelled;
    bool overdue;
};

/* A stream of a command that has ended, which something still writes to. */
struct background_pipe {
    LIST_ENTRY(background_pipe) link;
    struct local_session *session;
    enum stream stream;
    int fd;
    struct watch *watch;
};

struct inspection {
    session_status_handler *handler; /* NULL for a heartbeat */
    void *context;
};

struct local_session {
    struct session_sandbox sandbox;
    LIST_ENTRY(local_session) link;
    struct local_runner *runner;
    struct surroundings surroundings;
    struct session_events events;
    struct limits limits;
    struct init_link init;
    int process;         /* init's pidfd, once it is ready */
    int mounts;          /* its mount namespace, from then on */
    struct watch *watch; /* NULL once it has gone */
    LIST_HEAD(, session_run) runs;
    struct forwarder *forwarder;
    struct timer *refresh;
    bool is_refresh_due;

    LIST_HEAD(, background_pipe) pipes;
    struct timer *next_period;
    int64_t period_end;
    int64_t period_bytes;

    struct {
        struct inspection *items;
        size_t count;
    } inspections;
    struct timer *heartbeat; /* or, while an inspection is unanswered, its deadline */
    bool has_processes;

    /* Once it has gone, its last events come one a turn, as each may close it. */
    struct timer *farewell;
    struct error failure;
    bool has_told;
};

static bool is_readable(int fd, int64_t milliseconds)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN}, 1, (int)milliseconds)) > 0;
}

/* An init runs nothing before its READY is sent, which cannot be after the shutdown. */
static void end_init(struct local_session *session)
{
    struct error ignored;
    watch_free(take(session->watch));
    timer_stop(session->heartbeat);
    forwarder_free(take(session->forwarder));
    shutdown(session->init.socket, SHUT_RDWR);
    OWNED_MESSAGE struct message first = {.fds = {-1, -1, -1}};
    if (session->process < 0 && message_receive(session->init.socket, 0, &first, &ignored))
        session->process = take_fd(&first.fds[0]);
    /* It exits only when every other process of its namespace has. */
    if (syscall(SYS_pidfd_send_signal, session->process, SIGKILL, NULL, 0) == 0)
        is_readable(session->process, time_to_stop(&session->limits));
    else if (session->process < 0)
        pool_kill(session->runner->pool, &session->init);
    fd_close(&session->process);
    fd_close(&session->mounts);
    fd_close(&session->init.socket);
}

static void fail(struct local_session *session, const struct error *failure)
{
    if (!session->watch)
        return;
    session->failure = *failure;
    end_init(session);
    timer_start(session->farewell, 0);
}

static void fail_as_hung(struct local_session *session)
{
    struct error error = {0};
    error_format(&error, "the sandbox stopped answering%s, and was killed",
                 session->process < 0 ? " while it was being set up" : "");
    fail(session, &error);
}

static bool request(struct local_session *session, enum sandbox_message kind, int64_t number)
{
    struct error ignored;
    return session->watch && message_send(session->init.socket, kind, &session_notice_schema,
                                          &(struct session_notice){number}, NULL, &ignored);
}

static void pipe_free(struct background_pipe *pipe)
{
    LIST_REMOVE(pipe, link);
    watch_free(pipe->watch);
    fd_close(&pipe->fd);
    free(pipe);
}

static void on_background_output(void *context, UNUSED int events)
{
    struct background_pipe *pipe = context;
    struct local_session *session = pipe->session;
    char data[1 << 16];
    ssize_t size = read(pipe->fd, data, sizeof data);
    if (size == 0)
        pipe_free(pipe);
    if (size <= 0)
        return;
    int64_t now = clock_steady();
    if (now >= session->period_end) {
        session->period_end = now + PERIOD_MS;
        session->period_bytes = 0;
    }
    int64_t shown = MIN(size, SHOWN_PER_PERIOD - session->period_bytes);
    session->period_bytes += size;
    if (session->period_bytes >= READ_PER_PERIOD) {
        watch_free(take(pipe->watch));
        timer_start(session->next_period, session->period_end - now);
    }
    if (shown > 0 && session->events.on_output)
        session->events.on_output(session->events.context, pipe->stream, data, (size_t)shown);
}

static void watch_pipes(void *context)
{
    struct local_session *session = context;
    struct background_pipe *pipe;
    LIST_FOREACH (pipe, &session->pipes, link) {
        if (!pipe->watch)
            pipe->watch = watch_new(session->runner->loop, pipe->fd, POLLIN, on_background_output,
                                    pipe);
    }
}

/* A pipe that had no reader would kill its writer. */
static void keep_reading(struct local_session *session, struct output_pipe *output)
{
    if (!output->watch)
        return;
    watch_free(take(output->watch));
    struct background_pipe *pipe = NEW(struct background_pipe);
    *pipe = (struct background_pipe){
        .session = session, .stream = output->stream, .fd = take_fd(&output->fd)};
    LIST_INSERT_HEAD(&session->pipes, pipe, link);
    watch_pipes(session);
}

static void run_free(struct session_run *run)
{
    local_command_free(&run->command);
    prelude_free(&run->prelude);
    watch_free(run->watch);
    timer_free(run->deadline);
    shutdown(run->socket, SHUT_RDWR);
    fd_close(&run->socket);
    free(run);
}

static void on_refresh(void *context)
{
    struct local_session *session = context;
    session->is_refresh_due = false;
    if (session->mounts >= 0)
        pool_refresh(session->runner->pool, session->mounts);
}

/* `failure` is NULL if the run has its outcome. The event may close the session. */
static void end_run(struct session_run *run, const struct error *failure)
{
    LIST_REMOVE(run, link);
    if (!run->session->is_refresh_due)
        timer_start(run->session->refresh, REFRESH_MS);
    run->session->is_refresh_due = true;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        keep_reading(run->session, &run->command->outputs[stream]);
    surroundings_conclude(&run->session->surroundings, &run->prelude, &run->command->outcome);
    run->events.on_end(run->events.context, failure ? NULL : &run->command->outcome, failure);
    run_free(run);
}

static void end_killed_run(struct session_run *run)
{
    struct outcome *outcome = &run->command->outcome;
    outcome_stop(outcome, run->cancelled ? STOP_CANCELLED : STOP_TIMEOUT, &run->limits);
    outcome->sandbox_killed = outcome->report.unobserved = true;
    strings_add(&outcome->notes, "the sandbox stopped answering, and was killed with all it ran");
    local_command_abandon(run->command);
    end_run(run, NULL);
}

static void on_run_message(void *context, UNUSED int events)
{
    struct session_run *run = context;
    struct error error = {0};
    OWNED_MESSAGE struct message message;
    if (!message_receive(run->socket, SIZE_MAX, &message, &error) ||
        !local_command_hear(run->command, &message, &error)) {
        /* With no word, init has ended, and its own socket tells why. */
        if (error.number == EPIPE)
            watch_free(take(run->watch));
        else
            end_run(run, &error);
    } else if (message.kind == MESSAGE_EXITED) {
        end_run(run, NULL);
    } else if (message.kind == MESSAGE_RUNNING && !run->cancelled) {
        timer_start(run->deadline, run->limits.timeout + time_to_stop(&run->session->limits));
    }
}

/* If an answer is waiting, it was the engine that was held up. */
static void on_run_deadline(void *context)
{
    struct session_run *run = context;
    if (run->watch && is_readable(run->socket, 0)) {
        timer_start(run->deadline, GRACE_MS);
        return;
    }
    run->overdue = run->command->began != 0;
    fail_as_hung(run->session);
}

static void cancel(struct run *base)
{
    struct session_run *run = (struct session_run *)base;
    if (run->cancelled)
        return;
    run->cancelled = true;
    /* Unlike a message, this gets through a socket that is full. */
    shutdown(run->socket, SHUT_WR);
    timer_start(run->deadline, time_to_stop(&run->session->limits));
}

static bool give_input(struct run *base, const char *data, size_t size, struct error *error)
{
    return local_command_input(((struct session_run *)base)->command, data, size, error);
}

static void interrupt(struct run *base)
{
    struct error ignored;
    message_send(((struct session_run *)base)->socket, MESSAGE_INTERRUPT, NULL, NULL, NULL,
                 &ignored);
}

static struct run *local_run(struct session_sandbox *sandbox, const struct command_spec *command,
                             const struct limits *limits, int inputs,
                             const struct run_events *events, struct error *error)
{
    static const struct run_type type = {cancel, give_input, interrupt};
    struct local_session *session = (struct local_session *)sandbox;
    struct loop *loop = session->runner->loop;
    int pair[2];
    if (!session->watch) {
        *error = session->failure;
        return NULL;
    }
    if (events->may_begin && !events->may_begin(events->context)) {
        error_format(error, "the script was not cleared to begin");
        return NULL;
    }
    if (!message_pair(pair, error))
        return NULL;
    OWNED_FD int near = pair[0];
    OWNED_FD int far = pair[1];
    OWNED(exec_request_free) struct exec_request exec = {.limits = *limits};
    OWNED(prelude_free) struct prelude prelude = {0};
    if (!surroundings_prepare(&session->surroundings, command, &exec, &prelude, error) ||
        !local_command_send(session->init.socket, &exec, FDS(far, inputs, -1), error))
        return NULL;
    fd_set_nonblocking(near);
    struct session_run *run = NEW(struct session_run);
    *run = (struct session_run){
        .run.type = &type,
        .session = session,
        .events = *events,
        .limits = *limits,
        .prelude = take(prelude),
        .command = local_command_new(loop, command, limits, events->on_output, events->context),
        .watch = watch_new(loop, near, POLLIN, on_run_message, run),
        .deadline = timer_new(loop, on_run_deadline, run),
    };
    run->socket = take_fd(&near);
    LIST_INSERT_HEAD(&session->runs, run, link);
    timer_start(run->deadline,
                inputs >= 0 ? COPY_MS
                            : MIN(BUILD_MS, limits->timeout + time_to_stop(&session->limits)));
    return &run->run;
}

static void await_heartbeat(struct local_session *session)
{
    if (session->inspections.count > 0)
        timer_start(session->heartbeat, BUILD_MS);
    else if (session->has_processes)
        timer_start(session->heartbeat, HEARTBEAT_MS);
    else
        timer_stop(session->heartbeat);
}

static void local_inspect(struct session_sandbox *sandbox, session_status_handler *handler,
                          void *context)
{
    struct local_session *session = (struct local_session *)sandbox;
    *list_add(&session->inspections) = (struct inspection){handler, context};
    if (!session->watch) {
        timer_start(session->farewell, 0);
    } else if (session->inspections.count == 1) {
        request(session, MESSAGE_INSPECT, 0);
        await_heartbeat(session);
    }
}

static void on_heartbeat(void *context)
{
    struct local_session *session = context;
    if (session->inspections.count == 0)
        local_inspect(&session->sandbox, NULL, NULL);
    else if (is_readable(session->init.socket, 0))
        timer_start(session->heartbeat, GRACE_MS);
    else
        fail_as_hung(session);
}

/* Init has one inspection at a time, so that its socket never fills with them. */
static void answer_inspection(struct local_session *session, const struct session_status *status)
{
    struct inspection oldest = session->inspections.items[0];
    list_remove(&session->inspections, 0);
    if (session->inspections.count > 0)
        request(session, MESSAGE_INSPECT, 0);
    if (session->watch)
        await_heartbeat(session);
    if (oldest.handler)
        oldest.handler(oldest.context, status);
}

static bool hear_status(struct local_session *session, const struct message *message,
                        struct error *error)
{
    struct session_status status = {0};
    bool is_read = message_read(message, &session_status_schema, &status, error);
    list_each (port, &status.ports)
        port->forwarded_to = forwarder_host_port(session->forwarder, (int)port->port);
    session->has_processes = status.processes.count > 0;
    if (session->inspections.count == 0)
        await_heartbeat(session);
    if (is_read && message->kind == MESSAGE_INSPECTED && session->inspections.count > 0)
        answer_inspection(session, &status);
    else if (is_read && session->events.on_status)
        session->events.on_status(session->events.context, &status);
    schema_free(&session_status_schema, &status);
    return is_read;
}

static bool hear_note(const struct local_session *session, const struct message *message,
                      struct error *error)
{
    struct session_notice notice = {0};
    bool is_read = message_read(message, &session_notice_schema, &notice, error);
    if (is_read && notice.text && session->events.on_note)
        session->events.on_note(session->events.context, notice.text);
    free(notice.text);
    return is_read;
}

static bool handle(struct local_session *session, struct message *message, struct error *error)
{
    switch (message->kind) {
    case MESSAGE_READY:
        fd_close(&session->process);
        session->process = take_fd(&message->fds[0]);
        fd_close(&session->mounts);
        session->mounts = take_fd(&message->fds[1]);
        return surroundings_catch_up(&session->surroundings, session->mounts, error);
    case MESSAGE_DIALLED:
        forwarder_dialled(session->forwarder, take_fd(&message->fds[0]));
        return true;
    case MESSAGE_STATUS:
    case MESSAGE_INSPECTED:
        return hear_status(session, message, error);
    case MESSAGE_NOTE:
        return hear_note(session, message, error);
    default:
        return error_set(error, "it sent a message out of turn");
    }
}

static void on_message(void *context, UNUSED int events)
{
    struct local_session *session = context;
    struct error error = {0};
    OWNED_MESSAGE struct message message;
    if (!message_receive(session->init.socket, SIZE_MAX, &message, &error) ||
        !handle(session, &message, &error))
        fail(session, &error);
}

static void on_farewell(void *context)
{
    struct local_session *session = context;
    struct session_run *run = LIST_FIRST(&session->runs);
    struct error failure = session->failure;
    if (run || session->inspections.count > 0)
        timer_start(session->farewell, 0);
    if (run && run->watch && is_readable(run->socket, 0)) {
        on_run_message(run, POLLIN);
    } else if (run && (run->cancelled || run->overdue)) {
        end_killed_run(run);
    } else if (run) {
        end_run(run, &failure);
    } else if (session->inspections.count > 0) {
        answer_inspection(session, NULL);
    } else if (!session->has_told && session->events.on_failure) {
        session->has_told = true;
        session->events.on_failure(session->events.context, &failure);
    }
}

static void local_stop_process(struct session_sandbox *sandbox, int64_t pid)
{
    request((struct local_session *)sandbox, MESSAGE_STOP, pid);
}

static bool dial(void *context, int port)
{
    return request(context, MESSAGE_DIAL, port);
}

static int local_forward(struct session_sandbox *sandbox, int port, int host_port,
                         struct error *error)
{
    struct local_session *session = (struct local_session *)sandbox;
    if (!session->watch) {
        *error = session->failure;
        return -1;
    }
    return forwarder_listen(session->forwarder, port, host_port, error);
}

static void local_connect(struct session_sandbox *sandbox, int port, int socket)
{
    const struct local_session *session = (struct local_session *)sandbox;
    if (session->watch)
        forwarder_connect(session->forwarder, port, socket);
    else
        fd_close(&socket);
}

static bool local_overlay(struct session_sandbox *sandbox, const struct session_overlays *overlays,
                          struct error *error)
{
    struct local_session *session = (struct local_session *)sandbox;
    if (!session->watch)
        *error = session->failure;
    return session->watch && pool_overlay(session->runner->pool, &session->init, overlays, error);
}

static void local_close(struct session_sandbox *sandbox)
{
    struct local_session *session = (struct local_session *)sandbox;
    if (session->watch)
        end_init(session);
    for (struct session_run *run = LIST_FIRST(&session->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        run_free(run);
    }
    for (struct background_pipe *pipe = LIST_FIRST(&session->pipes), *next; pipe; pipe = next) {
        next = LIST_NEXT(pipe, link);
        pipe_free(pipe);
    }
    timer_free(session->next_period);
    timer_free(session->heartbeat);
    timer_free(session->farewell);
    timer_free(session->refresh);
    LIST_REMOVE(session, link);
    surroundings_free(&session->surroundings);
    free(session->inspections.items);
    free(session);
}

struct session_sandbox *local_session_open(struct runner *runner, const struct session_spec *spec,
                                           const struct session_events *events, struct error *error)
{
    static const struct session_type type = {
        .run = local_run,
        .inspect = local_inspect,
        .stop_process = local_stop_process,
        .forward = local_forward,
        .connect = local_connect,
        .close = local_close,
        .overlay = local_overlay,
    };
    struct local_runner *local = (struct local_runner *)runner;
    struct init_link init;
    struct launcher_setup setup = {0};
    OWNED(surroundings_free) struct surroundings surroundings;
    surroundings_open(&surroundings, local, spec, &setup);
    bool is_taken = pool_take_session(local->pool, &setup, spec, &init, error);
    schema_free(&launcher_setup_schema, &setup);
    if (!is_taken)
        return NULL;
    fd_set_nonblocking(init.socket);
    struct local_session *session = NEW(struct local_session);
    *session = (struct local_session){
        .sandbox.type = &type,
        .runner = local,
        .events = *events,
        .limits = spec->limits,
        .init = init,
        .surroundings = take(surroundings),
        .process = -1,
        .mounts = -1,
        .watch = watch_new(local->loop, init.socket, POLLIN, on_message, session),
        .forwarder = forwarder_new(local->loop, dial, session),
        .next_period = timer_new(local->loop, watch_pipes, session),
        .heartbeat = timer_new(local->loop, on_heartbeat, session),
        .refresh = timer_new(local->loop, on_refresh, session),
        .farewell = timer_new(local->loop, on_farewell, session),
    };
    LIST_INSERT_HEAD(&local->sessions, session, link);
    return &session->sandbox;
}

/* One that is not yet ready catches up when it is. */
bool local_sessions_catch_up(struct local_runner *runner, struct error *error)
{
    bool all_have = true;
    for (struct local_session *session = LIST_FIRST(&runner->sessions); session;
         session = LIST_NEXT(session, link)) {
        if (session->mounts >= 0)
            all_have = surroundings_catch_up(&session->surroundings, session->mounts, error) &&
                       all_have;
    }
    return all_have;
}
