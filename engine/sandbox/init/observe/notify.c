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

static bool has_listener(const struct service *service)
{
    return service->script->listener >= 0;
}

void service_start(struct service *service)
{
    /* Nothing would tell of them. */
    service->made_memory_files = !has_listener(service);
    service->observer.report->unobserved = !has_listener(service);
    ioctl(service->script->listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
          SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

/* False if the caller was interrupted, and so will call again. */
static bool answer(const struct service *service, uint64_t call, int result)
{
    struct seccomp_notif_resp response = {call};
    if (result == CALL_GO_ON)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        response.error = result;
    return ioctl(service->script->listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
}

/* Init makes this call for the script, within the run's CPUs, so that it cannot be raced. */
static int set_affinity(const struct service *service, const struct call *call)
{
    cpu_set_t cpus = {0};
    pid_t thread = (pid_t)call->arguments[0];
    call_read(call, 2, &cpus, MIN((unsigned)call->arguments[1], sizeof cpus));
    CPU_AND(&cpus, &cpus, &service->script->cpus);
    if (thread == 1)
        return -EPERM;
    return sched_setaffinity(thread ? thread : call->thread, sizeof cpus, &cpus) < 0 ? -errno : 0;
}

static bool begin_handover(struct service *service, const struct call *call, uint64_t id)
{
    pid_t thread = call->arguments[0] == PTRACE_TRACEME ? call->thread : (pid_t)call->arguments[1];
    if ((int64_t)service->handovers.count > service->limits->processes || !shield_interrupt(thread))
        return false;
    *list_add(&service->handovers) = (struct handover){thread, id, call->thread};
    return true;
}

/*
 * Java and others let garbage pile up to a quarter of the machine's memory, and sort takes what is
 * free. So the machine is said to be of a size at which they stay within the run's limit.
 */
static int describe_machine(const struct service *service, const struct call *call, uint64_t id)
{
    enum { LIMITS_PER_MACHINE = 3 };
    struct sysinfo machine;
    sysinfo(&machine);
    uint64_t limit = (uint64_t)service->limits->memory / machine.mem_unit;
    machine.totalram = MIN(machine.totalram, MIN(machine.totalram, limit) * LIMITS_PER_MACHINE);
    machine.freeram = MIN(machine.freeram, limit / 2);
    machine.sharedram = machine.bufferram = 0;
    bool waiting = !has_listener(service) ||
                   ioctl(service->script->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
    return waiting && call_write(call, 0, &machine, sizeof machine) ? 0 : CALL_GO_ON;
}

static int result_of(struct service *service, const struct call *call, uint64_t id)
{
    switch (call->watched->purpose) {
    case CALL_AFFINITY:
        return set_affinity(service, call);
    case CALL_MACHINE:
        return describe_machine(service, call, id);
    case CALL_RENAME:
    case CALL_LINK:
        return lift_for_call(&service->lifter, call);
    default:
        return CALL_GO_ON;
    }
}

static void serve_call(struct service *service, const struct call *call, uint64_t id)
{
    enum call_purpose purpose = call->watched->purpose;
    if (purpose == CALL_TRACE && begin_handover(service, call, id))
        return;
    service->made_memory_files |= purpose == CALL_MEMORY_FILE;
    OWNED(sighting_free) struct sighting sighting = observer_read(&service->observer, call);
    if (answer(service, id, result_of(service, call, id)))
        observer_count(&service->observer, &sighting);
    else
        lift_note_interruption(&service->lifter, call->thread);
}

void service_hear_call(struct service *service)
{
    struct seccomp_notif heard = {0};
    if (ioctl(service->script->listener, SECCOMP_IOCTL_NOTIF_RECV, &heard) < 0)
        return;
    struct call call = {call_find(heard.data.nr), (pid_t)heard.pid};
    memcpy(call.arguments, heard.data.args, sizeof call.arguments);
    serve_call(service, &call, heard.id);
}

/* Returns whether the caller is to stay stopped, until the thread that it wants is released. */
static bool serve_as_tracer(struct service *service, pid_t thread, int status)
{
    struct call call;
    if (has_listener(service) || !shield_hear_call(thread, status, &call))
        return false;
    if (call.watched->purpose == CALL_TRACE)
        return begin_handover(service, &call, 0) &&
               service->handovers.items[service->handovers.count - 1].thread != thread;
    shield_answer(thread, result_of(service, &call, 0));
    return false;
}

static void end_handover(const struct service *service, const struct handover *handover)
{
    if (has_listener(service))
        answer(service, handover->call, CALL_GO_ON);
    else if (handover->caller != handover->thread)
        shield_resume(handover->caller, 0, false);
}

void service_note_thread(struct service *service, pid_t thread, int status)
{
    if (WIFSTOPPED(status) && serve_as_tracer(service, thread, status))
        return;
    bool wanted = false;
    list_each (handover, &service->handovers)
        wanted |= handover->thread == thread;
    if (WIFSTOPPED(status)) {
        lift_note_interruption(&service->lifter, thread);
        shield_resume(thread, status, wanted);
    }
    for (size_t i = service->handovers.count; wanted && i-- > 0;) {
        if (service->handovers.items[i].thread == thread) {
            end_handover(service, &service->handovers.items[i]);
            list_remove(&service->handovers, i);
        }
    }
}
