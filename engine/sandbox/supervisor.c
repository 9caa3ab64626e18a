#include "engine/sandbox/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/lift.h"
#include "engine/sandbox/observer.h"
#include "engine/sandbox/resolver.h"
#include "engine/sandbox/shield.h"
#include "engine/sandbox/watchdog.h"

/* From Linux 6.6: hand the CPU straight between a caller and init. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

enum { EXIT_TIMEOUT = 124, EXIT_SIGNALLED = 128, LAST_OUTPUT_MS = 2000 };

/* A debugger's call, which waits until init has let go of the thread that it wants. */
struct handover {
    pid_t thread;
    uint64_t call;
};

struct supervisor {
    struct supervision given;
    struct observer observer;
    struct watchdog watchdog;
    struct lifter lifter;
    struct {
        struct handover *items;
        size_t count;
    } handovers;
    enum stop_reason stop;
    bool ended; /* the first process, */
    int status; /* and how */
};

static void stop_for(struct supervisor *supervisor, enum stop_reason reason)
{
    if (supervisor->stop == STOP_NONE)
        supervisor->stop = reason;
}

static bool keep_watch(void *context)
{
    struct supervisor *supervisor = context;
    if (supervisor->stop == STOP_NONE)
        supervisor->stop = watchdog_check(&supervisor->watchdog);
    return supervisor->stop == STOP_NONE;
}

/* False if the caller was interrupted, and so will call again. */
static bool answer(const struct supervisor *supervisor, struct seccomp_notif_resp response)
{
    return ioctl(supervisor->given.script->listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
}

static bool let_through(const struct supervisor *supervisor, uint64_t call)
{
    return answer(supervisor,
                  (struct seccomp_notif_resp){call, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

static bool finish(const struct supervisor *supervisor, uint64_t call, int result)
{
    return answer(supervisor, (struct seccomp_notif_resp){call, .error = result});
}

/* Init makes this call for the script, within the run's CPUs, so that it cannot be raced. */
static int set_affinity(const struct supervisor *supervisor, const struct call *call)
{
    cpu_set_t cpus = {0};
    pid_t thread = (pid_t)call->arguments[0];
    call_read(call, 2, &cpus, MIN((unsigned)call->arguments[1], sizeof cpus));
    CPU_AND(&cpus, &cpus, &supervisor->given.script->cpus);
    if (thread == 1)
        return -EPERM;
    return sched_setaffinity(thread ? thread : call->thread, sizeof cpus, &cpus) < 0 ? -errno : 0;
}

static bool begin_handover(struct supervisor *supervisor, const struct call *call, uint64_t id)
{
    pid_t thread = call->arguments[0] == PTRACE_TRACEME ? call->thread : (pid_t)call->arguments[1];
    if ((int64_t)supervisor->handovers.count > supervisor->given.job->limits.processes ||
        !shield_interrupt(thread))
        return false;
    *list_add(&supervisor->handovers) = (struct handover){thread, id};
    return true;
}

static void serve_call(struct supervisor *supervisor, const struct call *call, uint64_t id)
{
    enum call_purpose purpose = call->watched->purpose;
    if (purpose == CALL_AFFINITY) {
        finish(supervisor, id, set_affinity(supervisor, call));
        return;
    }
    if (purpose == CALL_TRACE && begin_handover(supervisor, call, id))
        return;
    supervisor->watchdog.has_memory_files |= purpose == CALL_MEMORY_FILE;
    OWNED(sighting_free) struct sighting sighting = observer_read(&supervisor->observer, call);
    int result = lift_for_call(&supervisor->lifter, call);
    if (result == LIFT_GO_ON ? let_through(supervisor, id) : finish(supervisor, id, result))
        observer_count(&supervisor->observer, &sighting);
    else
        lift_note_interruption(&supervisor->lifter, call->thread);
}

static void hear_call(struct supervisor *supervisor)
{
    struct seccomp_notif heard = {0};
    if (ioctl(supervisor->given.script->listener, SECCOMP_IOCTL_NOTIF_RECV, &heard) < 0)
        return;
    struct call call = {call_find(heard.data.nr), (pid_t)heard.pid};
    memcpy(call.arguments, heard.data.args, sizeof call.arguments);
    serve_call(supervisor, &call, heard.id);
}

static void hear_lookup(struct supervisor *supervisor)
{
    OWNED_MEMORY char *host = resolver_answer(supervisor->given.resolver);
    observer_count(&supervisor->observer, &(struct sighting){OBSERVED_CONNECT, {host}});
}

static void note_change(struct supervisor *supervisor, pid_t thread, int status)
{
    bool wanted = false;
    list_each (handover, &supervisor->handovers)
        wanted |= handover->thread == thread;
    if (WIFSTOPPED(status)) {
        lift_note_interruption(&supervisor->lifter, thread);
        shield_resume(thread, status, wanted);
    } else if (thread == supervisor->given.script->pid && !supervisor->ended) {
        supervisor->ended = true;
        supervisor->status = status;
        stop_for(supervisor, WIFEXITED(status) ? STOP_EXIT : STOP_SIGNAL);
    }
    for (size_t i = supervisor->handovers.count; wanted && i-- > 0;) {
        if (supervisor->handovers.items[i].thread == thread) {
            let_through(supervisor, supervisor->handovers.items[i].call);
            list_remove(&supervisor->handovers, i);
        }
    }
}

/*
 * Returns whether more may be waiting. A storm of signals must not keep init from its other work,
 * and what the first process leaves is to be counted before it is reaped.
 */
static bool hear_children(struct supervisor *supervisor)
{
    enum { AT_ONCE = 64 };
    struct signalfd_siginfo signal;
    if (read(supervisor->given.children, &signal, sizeof signal) < 0 && errno != EAGAIN)
        return true;
    for (int count = 0; count < AT_ONCE && supervisor->stop == STOP_NONE; count++) {
        int status;
        pid_t thread = waitpid(-1, &status, __WALL | WNOHANG);
        if (thread <= 0)
            return false;
        note_change(supervisor, thread, status);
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
    struct pollfd sources[] = {{given->script->listener, POLLIN},
                               {given->children, POLLIN},
                               {given->resolver, POLLIN},
                               {given->engine, POLLIN},
                               {stream}};
    for (bool behind = supervisor->ended; !sources[STREAM].revents && keep_watch(supervisor);) {
        poll(sources, COUNT_OF(sources), behind ? 0 : watchdog_patience(&supervisor->watchdog));
        if (sources[CALLS].revents & POLLIN)
            hear_call(supervisor);
        else if (sources[CALLS].revents)
            sources[CALLS].fd = -1;
        if (sources[LOOKUPS].revents)
            hear_lookup(supervisor);
        if (sources[CHILDREN].revents || behind)
            behind = hear_children(supervisor);
        if (sources[ENGINE].revents)
            stop_for(supervisor, STOP_CANCELLED);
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

void outcome_stop(struct outcome *outcome, enum stop_reason reason, const struct limits *limits)
{
    struct run_report *report = &outcome->report;
    char *note = limit_explain(reason, limits);
    report->stop_reason = reason;
    if (report->exit_code == 0)
        report->exit_code = reason == STOP_TIMEOUT ? EXIT_TIMEOUT : EXIT_SIGNALLED + SIGKILL;
    if (note)
        strings_add_owned(&outcome->notes, note);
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
        return failed && watchdog->was_crowded ? STOP_PROCESSES : STOP_NONE;
    return reason;
}

/* Init swaps its own end of the pipe for one that tells when all the other writers have gone. */
static void await_stream(struct supervisor *supervisor, int writer)
{
    OWNED_FD int reader = open(fd_path(writer).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    close(writer);
    if (reader >= 0)
        serve_until_stop(supervisor, reader);
}

/* After `exec > >(tee log)` the last output comes from a process that outlives the first. */
static enum stop_reason let_output_end(struct supervisor *supervisor, struct strings *notes)
{
    const struct commission *commission = supervisor->given.folder->commission;
    struct watchdog *watchdog = &supervisor->watchdog;
    int64_t enough = clock_steady() - watchdog->started + LAST_OUTPUT_MS;
    watchdog->limits.timeout = MIN(watchdog->limits.timeout, enough);
    supervisor->stop = STOP_NONE;
    await_stream(supervisor, commission->out);
    await_stream(supervisor, commission->err);
    if (supervisor->stop != STOP_TIMEOUT)
        return supervisor->stop == STOP_NONE ? watchdog_round(watchdog, false) : supervisor->stop;
    strings_add(notes, "what the script left running in the background was ended; "
                       "to let it finish, wait for it");
    return STOP_NONE;
}

static void add_usage(const struct watchdog *watchdog, struct run_report *report)
{
    struct rusage usage = {0};
    struct timeval cpu;
    getrusage(RUSAGE_CHILDREN, &usage);
    timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
    report->cpu_ms = cpu.tv_sec * 1000 + cpu.tv_usec / 1000;
    report->wall_ms = clock_steady() - watchdog->started;
    report->peak_memory = MAX(watchdog->peak_memory, usage.ru_maxrss * 1024);
}

void supervise(const struct supervision *supervision, struct outcome *outcome)
{
    const struct job *job = supervision->job;
    struct run_report *report = &outcome->report;
    struct supervisor supervisor = {
        *supervision,
        {report, supervision->folder->path, job->hosts.count > 0, .writer_folder = -1},
        {job->limits, supervision->folder, supervision->script->cgroup},
        {supervision->folder, {keep_watch, &supervisor}},
    };
    ioctl(supervision->script->listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
          SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    watchdog_start(&supervisor.watchdog);
    serve_until_stop(&supervisor, -1);
    enum stop_reason limit = report->stop_reason = supervisor.stop;
    if (limit == STOP_EXIT || limit == STOP_SIGNAL) {
        int status = supervisor.status;
        report->exit_code =
            limit == STOP_EXIT ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
        limit = limit_behind_end(&supervisor);
        if (limit == STOP_NONE && any_process_left())
            limit = let_output_end(&supervisor, &outcome->notes);
    }
    end_all_processes();
    add_usage(&supervisor.watchdog, report);
    if (limit != STOP_NONE)
        outcome_stop(outcome, limit, &job->limits);
    observer_explain(&supervisor.observer, &outcome->notes);
}
