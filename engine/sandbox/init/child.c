#include "engine/sandbox/init/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "engine/sandbox/init/observe/ptrace_restart.h"
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/launcher/mount_apply.h"
#include "engine/sandbox/launcher/seccomp.h"

enum { SOCKET_FD = 3, STACK_SIZE = 256 << 10, COMMAND_LIMIT = 2 << 20 };

/* At 0 the kernel would still pipe a core dump to the host's handler; at 1 it does not. */
enum { NO_CORE = 1 };

/* Memory that both init and the waiting process have, at the same address. */
struct handoff {
    char stack[STACK_SIZE];
    char *start;
    char **argv;
    char **environment;
    bool failed;
    int failure;
    size_t used;
    _Alignas(char *) char room[COMMAND_LIMIT];
};

static bool keep_only_streams(const struct init_args *args, int socket, struct error *error)
{
    int nothing = open(STAGING_ROOT "/dev/null", O_RDONLY);
    int high = fcntl(socket, F_DUPFD, SOCKET_FD + 1);
    return (dup2(nothing, STDIN_FILENO) >= 0 && dup2(args->out, STDOUT_FILENO) >= 0 &&
            dup2(args->err, STDERR_FILENO) >= 0 && dup3(high, SOCKET_FD, O_CLOEXEC) >= 0 &&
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
static bool set_limits(const struct child *script, const struct limits *limits, struct error *error)
{
    if (!lower_limit(RLIMIT_NPROC, (rlim_t)limits->processes + 1) ||
        !lower_limit(RLIMIT_CORE, NO_CORE) ||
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

static bool confine(const struct child *script, const struct init_args *args, struct error *error)
{
    const struct launcher_state *state = args->state;
    if (!stand_apart(error) || !identity_confine(&state->identity, error) ||
        !set_limits(script, &args->request.limits, error))
        return false;
    int listener;
    return seccomp_confine_child(&state->seccomp_filter, &listener, error) &&
           message_send(SOCKET_FD, MESSAGE_LISTENER, NULL, NULL, FDS(listener, -1, -1), error);
}

static void exec_when_told(struct handoff *handoff)
{
    char go;
    if (read(SOCKET_FD, &go, 1) != 1)
        return;
    if (chdir(handoff->start) == 0)
        execve(handoff->argv[0], handoff->argv, handoff->environment);
    handoff->failure = errno;
    handoff->failed = true;
}

struct birth {
    const struct child *script;
    const struct init_args *args;
    int socket;
};

static int script_main(void *context)
{
    const struct birth birth = *(const struct birth *)context;
    struct error error = {0};
    if (!keep_only_streams(birth.args, birth.socket, &error))
        message_send_failure(birth.socket, &error);
    else if (!confine(birth.script, birth.args, &error))
        message_send_failure(SOCKET_FD, &error);
    else
        exec_when_told(birth.script->handoff);
    return EXIT_BROKEN;
}

/*
 * As after vfork, the process borrows init's memory until its exec, which spares a copy and its
 * teardown. Init waits until it is ready, and from then on it touches nothing but the handoff.
 * Only a real fork can start in a cgroup.
 */
static pid_t give_birth(struct child *script, struct birth *birth)
{
    int sharing = script->cgroup.folder >= 0 ? MAP_SHARED : MAP_PRIVATE;
    script->handoff = mmap(NULL, sizeof *script->handoff, PROT_READ | PROT_WRITE,
                           sharing | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (script->handoff == MAP_FAILED)
        return -1;
    if (script->cgroup.folder < 0)
        return clone(script_main, script->handoff->stack + STACK_SIZE,
                     CLONE_VM | CLONE_NEWUSER | SIGCHLD, birth);
    pid_t child = kernel_fork(CLONE_NEWUSER, script->cgroup.folder);
    if (child == 0)
        _exit(script_main(birth));
    return child;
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

bool child_join_user_namespace(const struct child *script, struct error *error)
{
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, script->pid, 0);
    return (setns(process, CLONE_NEWUSER) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0) ||
           error_system(error, "cannot give up the sandbox's privileges");
}

bool child_spawn(struct child *script, const struct init_args *args, struct error *error)
{
    int pair[2];
    if (!choose_cpus(&script->cpus, args->request.limits.cpus, args->serial, error) ||
        !message_pair(pair, error))
        return false;
    struct birth birth = {script, args, pair[1]};
    script->pid = give_birth(script, &birth);
    if (script->pid < 0)
        return error_system(error, "cannot make a user namespace");

    close(pair[1]);
    script->socket = pair[0];
    OWNED_MESSAGE struct message ready;
    if (!message_receive(script->socket, SIZE_MAX, &ready, error))
        return false;
    script->listener = take_fd(&ready.fds[0]);
    bool hears_as_tracer = args->state->seccomp_filter.interception == INTERCEPT_PTRACE;
    script->traced = ptrace_restart_seize(script->pid, hears_as_tracer);
    return script->traced || !hears_as_tracer || error_system(error, "cannot trace the script");
}

static void *hand_over(struct handoff *handoff, const void *data, size_t size)
{
    size_t at = roundup(handoff->used, sizeof(char *));
    handoff->used = at + size;
    return handoff->used <= COMMAND_LIMIT ? memcpy(handoff->room + at, data, size) : NULL;
}

static char **hand_over_all(struct handoff *handoff, const struct strings *words)
{
    char **copy = hand_over(handoff, words->items, (words->count + 1) * sizeof(char *));
    for (size_t i = 0; copy && i < words->count; i++)
        copy[i] = hand_over(handoff, words->items[i], strlen(words->items[i]) + 1);
    return copy;
}

bool child_exec(const struct child *script, const struct launch *launch, struct error *error)
{
    struct handoff *handoff = script->handoff;
    handoff->start = hand_over(handoff, launch->start, strlen(launch->start) + 1);
    handoff->argv = hand_over_all(handoff, &launch->argv);
    handoff->environment = hand_over_all(handoff, &launch->environment);
    if (handoff->used > COMMAND_LIMIT)
        return error_set(error, "the arguments and variables are longer than %s",
                         size_label(COMMAND_LIMIT).text);
    return write(script->socket, "", 1) == 1 || error_system(error, "cannot start the script");
}

bool child_check_exec(const struct child *script, struct error *error)
{
    const struct handoff *handoff = script->handoff;
    errno = handoff->failure;
    return !handoff->failed ||
           error_system(error, "cannot start %s in %s", handoff->argv[0], handoff->start);
}
