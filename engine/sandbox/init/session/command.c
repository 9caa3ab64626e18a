#include "engine/sandbox/init/session/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/ptrace.h>

#include "engine/base/clock.h"
#include "engine/sandbox/init/session/rounds.h"
#include "engine/sandbox/init/session/script.h"
#include "engine/sandbox/init/supervisor.h"

enum {
    LINGER_MS = 100, /* after `exec > >(tee log)`, the last output comes after the script's end */
    KILL_AGAIN_MS = 2,
    FREEZE_AFTER_MS = 500,
};

struct session_command *command_of(struct session_init *session, pid_t thread)
{
    ino_t mark = census_mark(thread);
    commands_each (command, session) {
        if (mark && command->mark == mark)
            return command;
    }
    return NULL;
}

struct session_command *command_spare(struct session_init *session)
{
    commands_each (command, session) {
        if (command->phase == PHASE_SPARE)
            return command;
    }
    return NULL;
}

/* A debugger may have its own command's processes, and those of commands that have ended. */
static bool may_trace(struct session_init *session, const struct syscall_args *call)
{
    if (call->arguments[0] == PTRACE_TRACEME)
        return true;
    const struct session_command *owner = command_of(session, (pid_t)call->arguments[1]);
    return owner && (owner->phase == PHASE_LEFT || owner == command_of(session, call->thread));
}

/* One fallocate could fill the disk between two looks. */
static bool would_fill_disk(const struct session_init *session, const struct syscall_args *call)
{
    struct stat status;
    BORROWED_FD int file = syscall_borrow_fd(call);
    return !(call->arguments[1] & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE)) &&
           (int64_t)call->arguments[3] > 0 && fstat(file, &status) == 0 &&
           disk_guard_refuses(&session->disk, file,
                              (int64_t)call->arguments[3] -
                                  (call->arguments[2] ? 0 : status.st_blocks * S_BLKSIZE));
}

static int screen_call(void *context, const struct syscall_args *call)
{
    struct session_init *session = context;
    switch (call->watched->purpose) {
    case SYSCALL_PTRACE:
        return may_trace(session, call) ? SYSCALL_CONTINUE : -EPERM;
    case SYSCALL_ALLOCATE:
        return would_fill_disk(session, call) ? -ENOSPC : SYSCALL_CONTINUE;
    case SYSCALL_LISTEN:
        rounds_look_soon(session);
        return SYSCALL_CONTINUE;
    case SYSCALL_CONNECT:
        session->last_asker = call->thread;
        return SYSCALL_CONTINUE;
    default:
        return SYSCALL_CONTINUE;
    }
}

static struct session_command *command_new(struct session_init *session)
{
    struct session_command *command = NEW(struct session_command);
    *command = (struct session_command){
        .session = session,
        .mark_holder = -1,
        .engine = -1,
        .inputs = -1,
        .child = child_like(&session->first, -1),
        .notify = {.child = &command->child,
                   .limits = &session->watchdog.limits,
                   .observer = {.report = &command->outcome.report,
                                .folder = session->spec.mount_point,
                                .writer_folder = -1,
                                .own_ports = &session->own_ports},
                   .screen = screen_call,
                   .context = session},
        .outcome = OUTCOME_EMPTY,
    };
    TAILQ_INSERT_TAIL(&session->commands, command, link);
    return command;
}

void command_free(struct session_command *command)
{
    TAILQ_REMOVE(&command->session->commands, command, link);
    if (command->number)
        script_remove(command->session->scripts, command->number);
    child_release(&command->child);
    fd_close(&command->mark_holder);
    fd_close(&command->engine);
    fd_close(&command->inputs);
    schema_free(&exec_request_schema, &command->request);
    notify_free(&command->notify);
    outcome_free(&command->outcome);
    free(command);
}

/* Before it has begun, it has no process but its child. */
static void discard(struct session_command *command)
{
    if (command->child.pid > 0 && !command->has_status)
        kill(command->child.pid, SIGKILL);
    fd_close(&command->engine);
    command->phase = PHASE_LEFT;
    command->is_gone = true;
}

static void fail(struct session_command *command, struct error *failure)
{
    /* The engine would take EPIPE for the end of init. */
    failure->number = 0;
    message_send_failure(command->engine, failure);
    discard(command);
}

/* Its tracer is init or nobody: a child that another could take first is not used. */
static bool settle_child(struct session_command *command, struct error *error)
{
    const struct session_init *session = command->session;
    OWNED_MEMORY char *score = text_format("%d/oom_score_adj", command->child.pid);
    command->mark_holder = census_hold_mark(command->child.pid, &command->mark);
    if (!command->mark || command->child.traced != session->first.traced)
        return error_set(error, "the script's process was taken from it before it began");
    notify_start(&command->notify);
    return kernel_write(session->proc, score, "1000", error);
}

void command_adopt_first(struct session_init *session)
{
    struct error ignored;
    struct session_command *command = command_new(session);
    command->child = session->first;
    if (!settle_child(command, &ignored))
        discard(command);
}

void command_add_spare(struct session_init *session)
{
    struct error ignored;
    struct session_command *command = command_new(session);
    if (!child_spawn(&command->child, &session->first, -1, &ignored))
        discard(command);
}

static bool launch(struct session_command *command, struct error *error)
{
    struct session_init *session = command->session;
    struct exec_request *request = &command->request;
    OWNED_MEMORY char *wanted = text_copy(request->command.start);
    command->number = ++session->requests;
    if (!start_settle(&request->command, session->spec.folder, error))
        return false;
    start_explain(wanted, request->command.start, &command->outcome.notes);
    if (!script_place(session->scripts, command->number, request, error) ||
        !child_exec(&command->child, request, command->engine, &command->notify.observer.proxy_port,
                    error))
        return false;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        fd_close(&command->child.writers[stream]);
    schema_free(&command_spec_schema, &request->command);
    fd_close(&command->inputs);
    command->phase = PHASE_RUNNING;
    command->began = clock_steady();
    command->deadline = command->began + request->limits.timeout;
    session->wants_spare = !session->spec.is_one_off;
    if (command->interrupted)
        kill(command->child.pid, SIGINT);
    return true;
}

static bool has_hung_up(int fd)
{
    return poll(&(struct pollfd){fd}, 1, 0) > 0;
}

static bool replace_child(struct session_command *command, struct error *error)
{
    enum { ATTEMPTS = 4 };
    if (command->child.pid > 0 && !command->has_status)
        kill(command->child.pid, SIGKILL);
    child_release(&command->child);
    fd_close(&command->mark_holder);
    command->mark = 0;
    command->has_status = command->is_gone = false;
    command->child.pid = 0;
    if (++command->attempts > ATTEMPTS)
        return error_wrap(error, "cannot prepare the script's process");
    return child_spawn(&command->child, &command->session->first, command->inputs, error);
}

/* An earlier command's `kill -1` may have reached the child, and be yet to take effect. */
static bool start(struct session_command *command, struct error *error)
{
    error_format(error, "another command signalled it");
    return census_is_undisturbed(command->child.pid) ? launch(command, error)
                                                     : replace_child(command, error);
}

void command_request(struct session_init *session, struct message *message)
{
    struct error error = {0};
    struct session_command *spare = message->fds[1] < 0 ? command_spare(session) : NULL;
    struct session_command *command = spare ?: command_new(session);
    command->engine = take_fd(&message->fds[0]);
    command->inputs = take_fd(&message->fds[1]);
    command->phase = PHASE_STARTING;
    bool is_read = message_read(message, &exec_request_schema, &command->request, &error);
    command->deadline = clock_steady() + command->request.limits.timeout;
    if (!is_read || (!spare && !replace_child(command, &error)) ||
        (command->mark && !start(command, &error)))
        fail(command, &error);
}

void command_hear_child(struct session_command *command)
{
    struct error error = {0};
    bool is_ready = child_adopt(&command->child, &error) && settle_child(command, &error);
    if (command->phase == PHASE_SPARE ? !is_ready
                                      : !(is_ready ? start : replace_child)(command, &error))
        fail(command, &error);
}

/* The engine cancels by shutting its side of the socket. */
void command_hear_engine(struct session_command *command)
{
    struct error ignored;
    OWNED_MESSAGE struct message message;
    if (!message_receive(command->engine, 0, &message, &ignored) ||
        message.kind != MESSAGE_INTERRUPT) {
        command->engine_is_silent = true;
        command_kill(command, STOP_CANCELLED);
    } else if (command->phase == PHASE_RUNNING) {
        kill(-command->child.pid, SIGINT);
    } else {
        command->interrupted = true;
    }
}

void command_note_end(struct session_command *command, int status, const struct rusage *usage)
{
    struct run_report *report = &command->outcome.report;
    report_add_usage(report, usage);
    command->stored = usage->ru_oublock * S_BLKSIZE;
    command->has_status = true;
    if (command->phase == PHASE_SPARE)
        discard(command);
    if (command->phase != PHASE_RUNNING)
        return;
    report_add_status(report, status);
    command->phase = PHASE_LINGERING;
    int64_t patience = command->session->spec.is_one_off ? LAST_OUTPUT_MS : LINGER_MS;
    command->deadline = MIN(command->deadline, clock_steady() + patience);
}

static void begin_killing(struct session_command *command)
{
    command->phase = PHASE_KILLING;
    command->deadline = command->killed_at = clock_steady();
}

void command_kill(struct session_command *command, enum stop_reason reason)
{
    struct limits limits = command->session->spec.limits;
    limits.memory = command->session->watchdog.limits.memory;
    limits.timeout = command->request.limits.timeout;
    /* The first reason stands. */
    if (reason != STOP_NONE && command->outcome.report.stop_reason <= STOP_SIGNAL)
        outcome_stop(&command->outcome, reason, &limits);
    if (command->phase <= PHASE_STARTING) {
        command_answer(command);
        discard(command);
    } else if (command->phase != PHASE_KILLING) {
        begin_killing(command);
    }
}

/*
 * A process that forks and exits in a loop outruns any list of processes. Then the whole session is
 * stopped for a moment, and those of which the kernel tells no mark go too.
 */
static void kill_hidden(ino_t mark)
{
    kill(-1, SIGSTOP);
    if (census_kill(mark, SIGKILL) == 0)
        census_kill(0, SIGKILL);
    kill(-1, SIGCONT);
}

/*
 * Returns whether they have all gone, and given back what they held. A process leaves its filter
 * first, then its memory, then its mark, and last its files.
 */
static bool kill_processes(struct session_command *command, int64_t now)
{
    bool is_overdue = now - command->killed_at >= FREEZE_AFTER_MS;
    if (is_overdue && !command->is_gone) {
        kill_hidden(command->mark);
        command->killed_at = now;
    }
    int count = census_kill(command->mark, SIGKILL);
    command->is_gone |= command->child.listener < 0 && count == 0;
    command->deadline = clock_steady() + KILL_AGAIN_MS;
    return command->is_gone && command->has_status && count == 0 &&
           (is_overdue || census_kill(0, 0) == 0);
}

static bool has_streams(struct session_command *command)
{
    bool any = false;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        int *reader = &command->child.readers[stream];
        if (has_hung_up(*reader))
            fd_close(reader);
        any |= *reader >= 0;
    }
    return any;
}

bool command_advance(struct session_command *command)
{
    int64_t now = clock_steady();
    bool is_late = now >= command->deadline;
    if (is_late && (command->phase == PHASE_STARTING || command->phase == PHASE_RUNNING))
        command_kill(command, STOP_TIMEOUT);
    if (command->phase == PHASE_LINGERING) {
        bool is_held = has_streams(command);
        if (is_held && !is_late)
            return false;
        command->is_gone |= has_hung_up(command->child.listener);
        if (!command->session->spec.is_one_off)
            return true;
        if (is_held)
            strings_add(&command->outcome.notes, LEFTOVERS_NOTE);
        begin_killing(command);
    }
    return command->phase == PHASE_KILLING &&
           (command->is_gone || clock_steady() >= command->deadline) &&
           kill_processes(command, now);
}

void command_answer(struct session_command *command)
{
    struct error error = {0};
    struct outcome *outcome = &command->outcome;
    outcome->report.wall_ms = command->began ? clock_steady() - command->began : 0;
    observer_forget_own_servers(&command->notify.observer);
    observer_explain(&command->notify.observer, &outcome->notes);
    if (command->engine >= 0 && command->began && !child_check_exec(&command->child, &error))
        message_send_failure(command->engine, &error);
    else if (command->engine >= 0)
        message_send(command->engine, MESSAGE_EXITED, &outcome_schema, outcome, NULL, &error);
    fd_close(&command->engine);
    int listener = take_fd(&command->child.listener);
    child_release(&command->child);
    command->child.listener = listener;
    command->phase = PHASE_LEFT;
}
