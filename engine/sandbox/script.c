#include "engine/sandbox/script.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "engine/sandbox/filter.h"
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/shield.h"

enum { SOCKET_FD = 3 };

static bool keep_only_streams(const struct commission *commission, int socket, struct error *error)
{
    int nothing = open("/dev/null", O_RDONLY);
    int high = fcntl(socket, F_DUPFD, SOCKET_FD + 1);
    return (dup2(nothing, STDIN_FILENO) >= 0 && dup2(commission->out, STDOUT_FILENO) >= 0 &&
            dup2(commission->err, STDERR_FILENO) >= 0 && dup3(high, SOCKET_FD, O_CLOEXEC) >= 0 &&
            close_range(SOCKET_FD + 1, ~0U, 0) == 0) ||
           error_system(error, "cannot arrange the script's descriptors");
}

static bool lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_max < value)
        value = limit.rlim_max;
    return setrlimit(resource, &(struct rlimit){value, value}) == 0;
}

/* Processes are counted by user namespace, and init is one of them. */
static bool set_limits(const struct script *script, const struct limits *limits,
                       struct error *error)
{
    if (!lower_limit(RLIMIT_NPROC, (rlim_t)limits->processes + 1) || !lower_limit(RLIMIT_CORE, 0) ||
        sched_setaffinity(0, sizeof script->cpus, &script->cpus) < 0)
        return error_system(error, "cannot set the script's limits");
    return kernel_write(AT_FDCWD, "/proc/self/oom_score_adj", "1000", error);
}

static bool stand_apart(struct error *error)
{
    sigset_t none;
    sigemptyset(&none);
    return (setsid() >= 0 && unshare(CLONE_NEWCGROUP) == 0 &&
            sigprocmask(SIG_SETMASK, &none, NULL) == 0) ||
           error_system(error, "cannot start the script's session");
}

static bool confine(const struct script *script, const struct commission *commission,
                    struct error *error)
{
    const struct site *site = commission->site;
    if (!stand_apart(error) || !identity_confine(&site->identity, error) ||
        !set_limits(script, &commission->request.limits, error))
        return false;
    OWNED_FD int listener = filter_confine_script(&site->script_filter, error);
    return listener >= 0 &&
           message_send(SOCKET_FD, MESSAGE_LISTENER, NULL, NULL, FDS(listener, -1, -1), error);
}

static bool exec_when_told(struct error *error)
{
    struct message message;
    struct launch launch = {0};
    if (!message_receive(SOCKET_FD, &message, error) ||
        !message_read(&message, &launch_schema, &launch, error))
        return false;
    if (chdir(launch.start) < 0)
        return error_system(error, "cannot start in %s", launch.start);
    execve(launch.argv.items[0], launch.argv.items, launch.environment.items);
    return error_system(error, "cannot start %s", launch.argv.items[0]);
}

_Noreturn static void script_main(const struct script *script, const struct commission *commission,
                                  int socket)
{
    struct error error = {0};
    bool arranged = keep_only_streams(commission, socket, &error);
    if (arranged && confine(script, commission, &error))
        exec_when_told(&error);
    message_send_failure(arranged ? SOCKET_FD : socket, &error);
    _exit(EXIT_BROKEN);
}

/* Sandboxes take the CPUs in turn, so that runs side by side do not crowd the first ones. */
static bool choose_cpus(cpu_set_t *chosen, int64_t wanted, unsigned turn, struct error *error)
{
    cpu_set_t available;
    if (sched_getaffinity(0, sizeof available, &available) < 0)
        return error_system(error, "cannot list the CPUs");
    int64_t count = CPU_COUNT(&available);
    int64_t first = wanted < count ? turn * wanted % count : 0;
    CPU_ZERO(chosen);
    for (int cpu = 0, rank = 0; rank < count; cpu++) {
        if (CPU_ISSET(cpu, &available) && (rank++ + count - first) % count < wanted)
            CPU_SET(cpu, chosen);
    }
    return true;
}

static bool join_user_namespace(pid_t script, struct error *error)
{
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, script, 0);
    return (setns(process, CLONE_NEWUSER) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0) ||
           error_system(error, "cannot give up the sandbox's privileges");
}

bool script_prepare(struct script *script, const struct commission *commission, struct error *error)
{
    int pair[2];
    if (!choose_cpus(&script->cpus, commission->request.limits.cpus, commission->serial, error) ||
        !message_pair(pair, error))
        return false;
    script->pid = kernel_fork(CLONE_NEWUSER, script->cgroup);
    if (script->pid < 0)
        return error_system(error, "cannot make a user namespace");
    if (script->pid == 0)
        script_main(script, commission, pair[1]);
    close(pair[1]);
    script->socket = pair[0];
    OWNED_MESSAGE struct message ready;
    if (!message_receive(script->socket, &ready, error))
        return false;
    script->listener = take_fd(&ready.fds[0]);
    script->shielded = shield_raise(script->pid);
    return join_user_namespace(script->pid, error);
}

bool script_start(const struct script *script, const struct launch *launch, struct error *error)
{
    return message_send(script->socket, MESSAGE_EXEC, &launch_schema, launch, NULL, error);
}

bool script_check_started(const struct script *script, struct error *error)
{
    OWNED_MESSAGE struct message message;
    return message_receive(script->socket, &message, error) || error->number == EPIPE;
}
