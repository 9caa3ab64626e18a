#include "engine/sandbox/init/observe/notify.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "engine/sandbox/init/observe/ptrace_restart.h"

/* From Linux 6.6: hand the CPU straight between a caller and init. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

static bool has_listener(const struct notify *notify)
{
    return notify->child->listener >= 0;
}

void notify_start(struct notify *notify)
{
    /* Nothing would tell of them. */
    notify->made_memory_files = !has_listener(notify);
    notify->observer.report->unobserved = !has_listener(notify);
    ioctl(notify->child->listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
          SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

void notify_free(struct notify *notify)
{
    fd_close(&notify->observer.writer_folder);
    for (size_t i = 0; i < COUNT_OF(notify->fixup.moves); i++)
        free(notify->fixup.moves[i].names);
    free(notify->detaches.items);
}

/* False if the caller was interrupted, and so will call again. */
static bool answer(const struct notify *notify, uint64_t call, int result)
{
    struct seccomp_notif_resp response = {call};
    if (result == SYSCALL_CONTINUE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        response.error = result;
    return ioctl(notify->child->listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
}

/* Init makes this call for the script, within the run's CPUs, so that it cannot be raced. */
static int set_affinity(const struct notify *notify, const struct syscall_args *call)
{
    cpu_set_t cpus = {0};
    pid_t thread = (pid_t)call->arguments[0];
    syscall_read(call, 2, &cpus, MIN((unsigned)call->arguments[1], sizeof cpus));
    CPU_AND(&cpus, &cpus, &notify->child->cpus);
    if (thread == 1)
        return -EPERM;
    return sched_setaffinity(thread ? thread : call->thread, sizeof cpus, &cpus) < 0 ? -errno : 0;
}

static bool begin_detach(struct notify *notify, const struct syscall_args *call, uint64_t id)
{
    pid_t thread = call->arguments[0] == PTRACE_TRACEME ? call->thread : (pid_t)call->arguments[1];
    if ((int64_t)notify->detaches.count > notify->limits->processes ||
        !ptrace_restart_interrupt(thread))
        return false;
    *list_add(&notify->detaches) = (struct detach_request){thread, id, call->thread};
    return true;
}

/*
 * Java and others let garbage pile up to a quarter of the machine's memory, and sort takes what is
 * free. So the machine is said to be of a size at which they stay within the run's limit.
 */
static int emulate_sysinfo(const struct notify *notify, const struct syscall_args *call,
                           uint64_t id)
{
    enum { LIMITS_PER_MACHINE = 3 };
    struct sysinfo machine;
    sysinfo(&machine);
    uint64_t limit = (uint64_t)notify->limits->memory / machine.mem_unit;
    machine.totalram = MIN(machine.totalram, MIN(machine.totalram, limit) * LIMITS_PER_MACHINE);
    machine.freeram = MIN(machine.freeram, limit / 2);
    machine.sharedram = machine.bufferram = 0;
    bool waiting = !has_listener(notify) ||
                   ioctl(notify->child->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
    return waiting && syscall_write(call, 0, &machine, sizeof machine) ? 0 : SYSCALL_CONTINUE;
}

static int result_of(struct notify *notify, const struct syscall_args *call, uint64_t id)
{
    switch (call->watched->purpose) {
    case SYSCALL_SET_AFFINITY:
        return set_affinity(notify, call);
    case SYSCALL_SYSINFO:
        return emulate_sysinfo(notify, call, id);
    case SYSCALL_RENAME:
    case SYSCALL_LINK:
        return rename_fixup_syscall(&notify->fixup, call);
    default:
        return SYSCALL_CONTINUE;
    }
}

static int screen(const struct notify *notify, const struct syscall_args *call)
{
    return notify->screen ? notify->screen(notify->context, call) : SYSCALL_CONTINUE;
}

static void serve_call(struct notify *notify, const struct syscall_args *call, uint64_t id)
{
    enum syscall_purpose purpose = call->watched->purpose;
    int refusal = screen(notify, call);
    if (refusal != SYSCALL_CONTINUE) {
        answer(notify, id, refusal);
        return;
    }
    if (purpose == SYSCALL_PTRACE && begin_detach(notify, call, id))
        return;
    notify->made_memory_files |= purpose == SYSCALL_MEMFD;
    OWNED(pending_observation_free)
    struct pending_observation seen = observer_read(&notify->observer, call);
    if (answer(notify, id, result_of(notify, call, id)))
        observer_count(&notify->observer, &seen);
    else
        rename_fixup_interrupted(&notify->fixup, call->thread);
}

void notify_receive(struct notify *notify)
{
    struct seccomp_notif heard = {0};
    if (ioctl(notify->child->listener, SECCOMP_IOCTL_NOTIF_RECV, &heard) < 0)
        return;
    struct syscall_args call = {syscall_find(heard.data.nr), (pid_t)heard.pid};
    memcpy(call.arguments, heard.data.args, sizeof call.arguments);
    serve_call(notify, &call, heard.id);
}

/* Returns whether the caller is to stay stopped, until the thread that it wants is released. */
static bool serve_as_tracer(struct notify *notify, pid_t thread, int status)
{
    struct syscall_args call;
    if (has_listener(notify) || !ptrace_restart_read_syscall(thread, status, &call))
        return false;
    int refusal = screen(notify, &call);
    if (refusal == SYSCALL_CONTINUE && call.watched->purpose == SYSCALL_PTRACE)
        return begin_detach(notify, &call, 0) &&
               notify->detaches.items[notify->detaches.count - 1].thread != thread;
    ptrace_restart_answer(thread,
                          refusal == SYSCALL_CONTINUE ? result_of(notify, &call, 0) : refusal);
    return false;
}

static void end_detach(const struct notify *notify, const struct detach_request *detach)
{
    if (has_listener(notify))
        answer(notify, detach->call, SYSCALL_CONTINUE);
    else if (detach->caller != detach->thread)
        ptrace_restart_resume(detach->caller, 0, false);
}

bool notify_awaits(const struct notify *notify, pid_t thread)
{
    list_each (detach, &notify->detaches) {
        if (detach->thread == thread)
            return true;
    }
    return false;
}

void notify_wait_status(struct notify *notify, pid_t thread, int status)
{
    if (WIFSTOPPED(status) && serve_as_tracer(notify, thread, status))
        return;
    bool wanted = notify_awaits(notify, thread);
    if (WIFSTOPPED(status)) {
        rename_fixup_interrupted(&notify->fixup, thread);
        ptrace_restart_resume(thread, status, wanted);
    }
    for (size_t i = notify->detaches.count; wanted && i-- > 0;) {
        if (notify->detaches.items[i].thread == thread) {
            end_detach(notify, &notify->detaches.items[i]);
            list_remove(&notify->detaches, i);
        }
    }
}
