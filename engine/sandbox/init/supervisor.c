#include "engine/sandbox/init/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/sandbox/init/observe/dns_stub.h"
#include "engine/sandbox/init/observe/notify.h"
#include "engine/sandbox/init/watchdog.h"
#include "engine/sandbox/kernel.h"

struct supervisor {
    struct supervision given;
    struct notify notify;
    struct watchdog watchdog;
    enum stop_reason stop;
    bool ended; /* the first process, */
    int status; /* and how */
};

static void stop_for(struct supervisor *supervisor, enum stop_reason reason)
{
    if (supervisor->stop == STOP_NONE)
        supervisor->stop = reason;
}

static bool within_limits(void *context)
{
    struct supervisor *supervisor = context;
    supervisor->watchdog.has_memory_files = supervisor->notify.made_memory_files;
    if (supervisor->stop == STOP_NONE)
        supervisor->stop = watchdog_check(&supervisor->watchdog);
    return supervisor->stop == STOP_NONE;
}

static void answer_lookup(struct supervisor *supervisor)
{
    OWNED_MEMORY char *host = dns_stub_answer(supervisor->given.dns_stub);
    observer_count(&supervisor->notify.observer,
                   &(struct pending_observation){OBSERVED_CONNECT, {host}});
}

/* Any request but these two cancels the command, and so does the engine's end. */
static void receive_request(struct supervisor *supervisor)
{
    struct error ignored;
    OWNED_MESSAGE struct message message;
    bool heard = message_receive(supervisor->given.engine, 0, &message, &ignored);
    if (heard && message.kind == MESSAGE_COLLECT)
        *supervisor->given.collect_next = true;
    else if (heard && message.kind == MESSAGE_INTERRUPT)
        kill(-supervisor->given.child->pid, SIGINT);
    else
        stop_for(supervisor, STOP_CANCELLED);
}

static void note_end(struct supervisor *supervisor, int status)
{
    supervisor->ended = true;
    supervisor->status = status;
    stop_for(supervisor, WIFEXITED(status) ? STOP_EXIT : STOP_SIGNAL);
}

/*
 * Returns whether more may be waiting. A storm of signals must not keep init from its other work,
 * and what the first process leaves is to be counted before it is reaped.
 */
static bool reap_children(struct supervisor *supervisor)
{
    enum { AT_ONCE = 64 };
    struct signalfd_siginfo signal;
    if (read(supervisor->given.sigchld, &signal, sizeof signal) < 0 && errno != EAGAIN)
        return true;
    for (int count = 0; count < AT_ONCE && supervisor->stop == STOP_NONE; count++) {
        int status;
        pid_t thread = waitpid(-1, &status, __WALL | WNOHANG);
        if (thread <= 0)
            return false;
        notify_wait_status(&supervisor->notify, thread, status);
        if (thread == supervisor->given.child->pid && !WIFSTOPPED(status) && !supervisor->ended)
            note_end(supervisor, status);
    }
    return true;
}

/*
 * Also returns when `stream`, unless it is -1, has lost its last writer. Plain poll, as epoll would
 * lose the kernel's hint to wake init on the caller's CPU.
 */
static void serve_until_stop(struct supervisor *supervisor, int stream)
{
    enum { CALLS, CHILDREN, LOOKUPS, ENGINE, STREAM };
    const struct supervision *given = &supervisor->given;
    struct pollfd sources[] = {{given->child->listener, POLLIN},
                               {given->sigchld, POLLIN},
                               {given->dns_stub, POLLIN},
                               {given->engine, POLLIN},
                               {stream}};
    for (bool behind = supervisor->ended; !sources[STREAM].revents && within_limits(supervisor);) {
        poll(sources, COUNT_OF(sources), behind ? 0 : watchdog_timeout(&supervisor->watchdog));
        if (sources[CALLS].revents & POLLIN)
            notify_receive(&supervisor->notify);
        else if (sources[CALLS].revents)
            sources[CALLS].fd = -1;
        if (sources[LOOKUPS].revents)
            answer_lookup(supervisor);
        if (sources[CHILDREN].revents || behind)
            behind = reap_children(supervisor);
        if (sources[ENGINE].revents)
            receive_request(supervisor);
    }
}

/* Whatever is left descends from a child of init. */
static bool any_process_left(void)
{
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* Init is the first process of its pid namespace, so this reaches the script's and no other. */
static void end_all_processes(void)
{
    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
}

/* A script that ended by itself may still have done so because it met a limit. */
static enum stop_reason limit_behind_end(struct supervisor *supervisor)
{
    struct watchdog *watchdog = &supervisor->watchdog;
    bool failed = supervisor->status != 0;
    /* The script's first process is gone, but it counted too. */
    watchdog->limits.processes--;
    enum stop_reason reason = watchdog_round(watchdog, failed && any_process_left());
    if (reason == STOP_NONE || reason == STOP_PROCESSES)
        return failed && watchdog->met_process_limit ? STOP_PROCESSES : STOP_NONE;
    return reason;
}

/* Init swaps its own end of the pipe for one that tells when all the other writers have gone. */
static void await_stream(struct supervisor *supervisor, int *writer)
{
    OWNED_FD int reader = open(fd_path(*writer).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    fd_close(writer);
    if (reader >= 0)
        serve_until_stop(supervisor, reader);
}

/* After `exec > >(tee log)` the last output comes from a process that outlives the first. */
static enum stop_reason let_output_end(struct supervisor *supervisor, struct strings *notes)
{
    struct watchdog *watchdog = &supervisor->watchdog;
    int64_t enough = clock_steady() - watchdog->started + LAST_OUTPUT_MS;
    watchdog->limits.timeout = MIN(watchdog->limits.timeout, enough);
    supervisor->stop = STOP_NONE;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        await_stream(supervisor, &supervisor->given.child->writers[stream]);
    if (supervisor->stop != STOP_TIMEOUT)
        return supervisor->stop == STOP_NONE ? watchdog_round(watchdog, false) : supervisor->stop;
    strings_add(notes, LEFTOVERS_NOTE);
    return STOP_NONE;
}

static void add_usage(const struct watchdog *watchdog, struct run_report *report)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    report->peak_memory = watchdog->peak_memory;
    report->wall_ms = clock_steady() - watchdog->started;
    report_add_usage(report, &usage);
}

void report_add_usage(struct run_report *report, const struct rusage *usage)
{
    struct timeval cpu;
    timeradd(&usage->ru_utime, &usage->ru_stime, &cpu);
    report->cpu_ms = cpu.tv_sec * 1000 + cpu.tv_usec / 1000;
    report->peak_memory = MAX(report->peak_memory, usage->ru_maxrss * 1024);
}

void report_add_status(struct run_report *report, int status)
{
    report->stop_reason = WIFEXITED(status) ? STOP_EXIT : STOP_SIGNAL;
    report->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
}

void supervise(const struct supervision *given, struct outcome *outcome)
{
    struct run_report *report = &outcome->report;
    struct port_set own_ports = {0};
    struct supervisor supervisor = {
        .given = *given,
        .notify.child = given->child,
        .notify.limits = given->limits,
        .notify.observer = {.report = report,
                            .folder = given->folder->path,
                            .proxy_port = given->proxy_port,
                            .own_ports = &own_ports,
                            .writer_folder = -1},
        .notify.fixup = {.folder = given->folder, .progress = {within_limits, &supervisor}},
        .watchdog = {.limits = *given->limits,
                     .store = given->folder->root->store,
                     .folder = given->folder,
                     .disk = given->folder->on_disk ? given->folder->path : NULL,
                     .cgroup = &given->child->cgroup,
                     .cpus = CPU_COUNT(&given->child->cpus)},
    };
    notify_start(&supervisor.notify);
    supervisor.watchdog.has_memory_files = supervisor.notify.made_memory_files;
    watchdog_start(&supervisor.watchdog);
    serve_until_stop(&supervisor, -1);
    enum stop_reason limit = report->stop_reason = supervisor.stop;
    if (limit == STOP_EXIT || limit == STOP_SIGNAL) {
        report_add_status(report, supervisor.status);
        limit = limit_behind_end(&supervisor);
        if (limit == STOP_NONE && any_process_left())
            limit = let_output_end(&supervisor, &outcome->notes);
    }
    end_all_processes();
    add_usage(&supervisor.watchdog, report);
    if (limit != STOP_NONE)
        outcome_stop(outcome, limit, given->limits);
    observer_explain(&supervisor.notify.observer, &outcome->notes);
    notify_free(&supervisor.notify);
    free(own_ports.bits);
}
