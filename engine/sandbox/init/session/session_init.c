#include "engine/sandbox/init/session/session_init.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/sandbox/init/observe/dns_stub.h"
#include "engine/sandbox/init/observe/ptrace_restart.h"
#include "engine/sandbox/init/session/command.h"
#include "engine/sandbox/init/session/rounds.h"
#include "engine/sandbox/launcher/remount.h"

/* As on a host, what is in memory and outlives every process may take half of it. */
struct limits session_init_store_limits(const struct session_spec *spec)
{
    struct limits limits = spec->limits;
    limits.disk = spec->is_one_off && limits.disk ? limits.disk : limits.memory / 2;
    return limits;
}

/* Scripts have a tmpfs of their own, so that a full store does not keep the next one out. */
bool session_init_mount(struct session_init *session, struct new_root *root, struct error *error)
{
    const struct session_spec *spec = &session->spec;
    session->store = root->store;
    OWNED_FD int inputs = mount_apply_point(root, SANDBOX_INPUTS, error);
    OWNED_FD int scripts = mount_apply_point(root, SANDBOX_SCRIPTS, error);
    OWNED_FD int pins = mount_apply_point(root, SANDBOX_PINS, error);
    return inputs >= 0 && scripts >= 0 && pins >= 0 &&
           (session->scripts = mount_apply_tmpfs(root, error)) >= 0 &&
           mount_bind(session->scripts, "", scripts, MOUNT_HARMLESS, error) &&
           (session->proc = mount_apply_proc(root, error)) >= 0 &&
           (mount_apply_writable(root, spec->root, spec->mount_point, error) ||
            error_wrap(error, "cannot give the script %s", spec->mount_point));
}

/* Without a listener, any command's answers serve for all, as they are the same. */
static void pass_status(struct session_init *session, pid_t thread, int status)
{
    struct session_command *chosen = TAILQ_FIRST(&session->commands);
    commands_each (command, session) {
        if (notify_awaits(&command->notify, thread)) {
            notify_wait_status(&command->notify, thread, status);
            return;
        }
        chosen = command->child.listener >= 0 ? command : chosen;
    }
    if (chosen)
        notify_wait_status(&chosen->notify, thread, status);
    else if (WIFSTOPPED(status))
        ptrace_restart_resume(thread, status, false);
}

/* Returns whether more may be waiting: a storm of signals must not keep init from its other work.
 */
static bool reap_children(struct session_init *session)
{
    enum { AT_ONCE = 64 };
    struct signalfd_siginfo signal;
    if (read(session->sigchld, &signal, sizeof signal) < 0 && errno != EAGAIN)
        return true;
    for (int count = 0; count < AT_ONCE; count++) {
        int status;
        struct rusage usage;
        pid_t thread = wait4(-1, &status, __WALL | WNOHANG | WUNTRACED, &usage);
        if (thread <= 0)
            return false;
        pass_status(session, thread, status);
        commands_each (command, session) {
            if (command->child.pid != thread || command->has_status)
                continue;
            if (!WIFSTOPPED(status))
                command_note_end(command, status, &usage);
            else if (command->phase == PHASE_SPARE)
                command_kill(command, STOP_NONE);
            else if (command->phase == PHASE_STARTING)
                kill(thread, SIGCONT);
        }
    }
    return true;
}

/* A resolver dials the name server before it asks. One that does not is taken for the newest. */
static void answer_lookup(struct session_init *session)
{
    struct session_command *asker = command_of(session, session->last_asker);
    OWNED_MEMORY char *host = dns_stub_answer(session->dns_stub);
    for (struct session_command *command = TAILQ_LAST(&session->commands, session_commands);
         command && !asker; command = TAILQ_PREV(command, session_commands, link))
        asker = command->phase == PHASE_RUNNING ? command : NULL;
    if (asker)
        observer_count(&asker->notify.observer,
                       &(struct pending_observation){OBSERVED_CONNECT, {host}});
}

static void stop_process(struct session_init *session, int64_t pid)
{
    OWNED_CENSUS struct census census = census_take(0);
    OWNED_U64_MAP struct u64_map earlier = take(session->stopped);
    list_each (process, &census) {
        bool was_asked = u64_map_get(&earlier, process->name);
        if (was_asked || process->pid == pid)
            u64_map_set(&session->stopped, process->name, true);
        if (process->pid == pid && kill(process->pid, was_asked ? SIGKILL : SIGTERM) == 0)
            kill(process->pid, SIGCONT);
    }
    rounds_look_soon(session);
}

/* A server may listen on ::1 alone, or on another loopback address. */
static int dial(int port)
{
    struct tcp_listeners listeners = {0};
    struct tcp_listener found = {.family = AF_INET};
    proc_usage_listeners(&listeners);
    list_each (listener, &listeners) {
        if (listener->port == port && !found.port)
            found = *listener;
    }
    free(listeners.items);
    struct sockaddr_in four = {AF_INET, htons(port), {found.address[0] ?: htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {AF_INET6, htons(port)};
    memcpy(&six.sin6_addr, found.address, sizeof six.sin6_addr);
    OWNED_FD int socket_fd = socket(found.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int result = found.family == AF_INET ? connect(socket_fd, (struct sockaddr *)&four, sizeof four)
                                         : connect(socket_fd, (struct sockaddr *)&six, sizeof six);
    return result == 0 || errno == EINPROGRESS ? take_fd(&socket_fd) : -1;
}

/* A command's grants are not for the host's other users. */
static bool answer_dial(struct session_init *session, int port, struct error *error)
{
    bool is_proxy = false;
    commands_each (command, session)
        is_proxy |= command->engine >= 0 && command->notify.observer.proxy_port == port;
    OWNED_FD int socket = is_proxy ? -1 : dial(port);
    return message_send(session->first.args->socket, MESSAGE_DIALLED, NULL, NULL,
                        FDS(socket, -1, -1), error);
}

/* While a process runs, new overlays go on top of the old, so that it never finds a folder bare. */
static bool await_overlays(struct session_init *session, int socket, struct error *error)
{
    enum { MOST_STACKED = 32 };
    bool is_busy = false;
    commands_each (command, session)
        is_busy |= command->phase != PHASE_SPARE && !command->is_gone;
    session->stacked = is_busy && session->stacked < MOST_STACKED ? session->stacked + 1 : 0;
    OWNED_FD int namespace = openat(session->proc, "self/ns/mnt", O_RDONLY | O_CLOEXEC);
    OWNED_MESSAGE struct message answer = {.fds = {-1, -1, -1}};
    return (message_send(socket, MESSAGE_OVERLAY, &session_notice_schema,
                         &(struct session_notice){session->stacked}, FDS(namespace, -1, -1),
                         error) &&
            message_receive(socket, 0, &answer, error)) ||
           error_wrap(error, "cannot show what is too large to copy (see --copy-limit)");
}

static bool serve_request(struct session_init *session, struct error *error)
{
    struct session_notice notice = {0};
    OWNED_MESSAGE struct message message;
    if (!message_receive(session->first.args->socket, SIZE_MAX, &message, error))
        return false;
    if (message.kind == MESSAGE_RUN) {
        command_request(session, &message);
        rounds_expect_change(session);
        return true;
    }
    if (message.kind == MESSAGE_OVERLAY)
        return await_overlays(session, message.fds[0], error);
    if (!message_read(&message, &session_notice_schema, &notice, error))
        return false;
    if (message.kind == MESSAGE_INSPECT)
        rounds_tell(session, MESSAGE_INSPECTED);
    if (message.kind == MESSAGE_STOP)
        stop_process(session, notice.number);
    return message.kind != MESSAGE_DIAL || answer_dial(session, (int)notice.number, error);
}

enum { FROM_CHILDREN, FROM_LOOKUPS, FROM_ENGINE, SESSION_SOURCES };
enum { FROM_CALLS, FROM_CHILD, FROM_REQUESTER, FROM_OUT, FROM_ERR, COMMAND_SOURCES };

struct poll_sources {
    struct pollfd *items; /* the session's, then each command's */
    size_t count;
};

static void add_source(struct poll_sources *sources, bool is_wanted, int fd, short events)
{
    *list_add(sources) = (struct pollfd){is_wanted ? fd : -1, events};
}

/* Returns when something is next due, or INT64_MAX. */
static int64_t list_sources(struct session_init *session, struct poll_sources *sources)
{
    int64_t due = session->is_watching ? session->next_round : INT64_MAX;
    add_source(sources, true, session->sigchld, POLLIN);
    add_source(sources, true, session->dns_stub, POLLIN);
    add_source(sources, true, session->first.args->socket, POLLIN);
    commands_each (command, session) {
        const struct child *child = &command->child;
        add_source(sources, !command->is_gone, child->listener, POLLIN);
        add_source(sources, !command->mark && command->phase <= PHASE_STARTING, child->socket,
                   POLLIN);
        add_source(sources, !command->engine_is_silent, command->engine, POLLIN);
        for (int stream = 0; stream < STREAM_COUNT; stream++)
            add_source(sources, command->phase == PHASE_LINGERING, child->readers[stream], 0);
        if (command->phase != PHASE_SPARE && command->phase != PHASE_LEFT)
            due = MIN(due, command->deadline);
    }
    return due;
}

/* A listener hangs up when the last process under its filter has gone. */
static void hear_command(struct session_command *command, const struct pollfd *sources)
{
    if (sources[FROM_CALLS].revents & POLLIN)
        notify_receive(&command->notify);
    else if (sources[FROM_CALLS].revents & POLLHUP)
        command->is_gone = true;
    if (sources[FROM_CHILD].revents)
        command_hear_child(command);
    if (sources[FROM_REQUESTER].revents && command->engine >= 0)
        command_hear_engine(command);
}

static void advance(struct session_command *command)
{
    struct session_init *session = command->session;
    if (command_advance(command) && (rounds_judge_end(command) || command_advance(command))) {
        command_answer(command);
        rounds_expect_change(session);
    }
    if (command->phase == PHASE_LEFT && command->is_gone) {
        session->watchdog.has_memory_files |= command->notify.made_memory_files;
        command_free(command);
    }
}

/* Making it would slow a short command, so it waits for that one's end, or for the first round. */
static void keep_spare(struct session_init *session)
{
    enum { SHORT_MS = 5 };
    commands_each (command, session) {
        if (command->engine >= 0 && clock_steady() - command->began < SHORT_MS)
            return;
    }
    if (take(session->wants_spare) && !command_spare(session))
        command_add_spare(session);
}

/*
 * Plain poll, as epoll would lose the kernel's hint to wake init on the caller's CPU. It refuses a
 * list that is longer than the limit on descriptors, so the unused places are left out.
 */
static void await_sources(const struct poll_sources *sources, int milliseconds)
{
    OWNED_MEMORY struct pollfd *used = must_allocate(sources->count, sizeof *used);
    size_t count = 0;
    list_each (source, sources) {
        if (source->fd >= 0)
            used[count++] = *source;
    }
    poll(used, count, milliseconds);
    count = 0;
    list_each (source, sources) {
        if (source->fd >= 0)
            source->revents = used[count++].revents;
    }
}

static bool take_turn(struct session_init *session, bool *is_behind, struct error *error)
{
    struct poll_sources sources = {0};
    int64_t due = list_sources(session, &sources);
    OWNED_MEMORY struct pollfd *ready = sources.items;
    int64_t left = *is_behind ? 0 : MIN(MAX(due - clock_steady(), 0), INT_MAX);
    await_sources(&sources, due == INT64_MAX && !*is_behind ? -1 : (int)left);
    const struct pollfd *own = ready + SESSION_SOURCES;
    /* First, so that a lookup goes to the command that dialled last before it. */
    if (ready[FROM_LOOKUPS].revents)
        answer_lookup(session);
    commands_each (command, session) {
        hear_command(command, own);
        own += COMMAND_SOURCES;
    }
    if (ready[FROM_CHILDREN].revents || *is_behind)
        *is_behind = reap_children(session);
    if ((ready[FROM_ENGINE].revents && !serve_request(session, error)) ||
        (session->is_watching && clock_steady() >= session->next_round &&
         !rounds_make(session, error)))
        return false;
    for (struct session_command *command = TAILQ_FIRST(&session->commands), *next; command;
         command = next) {
        next = TAILQ_NEXT(command, link);
        advance(command);
    }
    keep_spare(session);
    return true;
}

void session_init_serve(struct session_init *session, struct error *error)
{
    OWNED_FD int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    OWNED_FD int mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    TAILQ_INIT(&session->commands);
    if (!rounds_open(session, error) || !message_send(session->first.args->socket, MESSAGE_READY,
                                                      NULL, NULL, FDS(self, mounts, -1), error))
        return;
    command_adopt_first(session);
    for (bool is_behind = false; take_turn(session, &is_behind, error);)
        continue;
}
