#include "engine/sandbox/init/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/proxy/egress.h"
#include "engine/sandbox/init/observe/ptrace_restart.h"
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/launcher/mount_apply.h"
#include "engine/sandbox/launcher/seccomp.h"

enum { SOCKET_FD = 3, INPUT_FD = 4, STACK_SIZE = 256 << 10, COMMAND_LIMIT = 2 << 20 };

/* At 0 the kernel would still pipe a core dump to the host's handler; at 1 it does not. */
enum { NO_CORE = 1 };

/* Memory that both init and the waiting process have, at the same address. */
struct exec_area {
    char stack[STACK_SIZE];
    char *start;
    char **argv;
    char **environment;
    bool takes_input;
    bool failed;
    int failure;
    size_t used;
    _Alignas(char *) char room[COMMAND_LIMIT];
};

static bool keep_only_streams(const struct child *child, int socket, struct error *error)
{
    int nothing = open(child->is_first ? STAGING_ROOT "/dev/null" : "/dev/null", O_RDONLY);
    int high = fcntl(socket, F_DUPFD, INPUT_FD + 1);
    int input = fcntl(child->input[0], F_DUPFD, INPUT_FD + 1);
    return (dup2(nothing, STDIN_FILENO) >= 0 &&
            dup2(child->writers[STREAM_OUT], STDOUT_FILENO) >= 0 &&
            dup2(child->writers[STREAM_ERR], STDERR_FILENO) >= 0 &&
            dup3(high, SOCKET_FD, O_CLOEXEC) >= 0 && dup3(input, INPUT_FD, O_CLOEXEC) >= 0 &&
            close_range(INPUT_FD + 1, ~0U, 0) == 0) ||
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
static bool set_limits(const struct child *child, struct error *error)
{
    const struct build_request *request = &child->args->request;
    if (!lower_limit(RLIMIT_NPROC, (rlim_t)request->limits.processes + 1) ||
        !lower_limit(RLIMIT_CORE, NO_CORE) ||
        sched_setaffinity(0, sizeof child->cpus, &child->cpus) < 0)
        return error_system(error, "cannot set the script's limits");
    /* A session's /proc is read-only, and its init writes this. */
    return request->is_session || kernel_write(AT_FDCWD, "/proc/self/oom_score_adj", "1000", error);
}

static bool start_session(struct error *error)
{
    sigset_t none;
    sigemptyset(&none);
    return (setsid() >= 0 && unshare(CLONE_NEWCGROUP) == 0 &&
            sigprocmask(SIG_SETMASK, &none, NULL) == 0) ||
           error_system(error, "cannot start the script's session");
}

/* A later child is born undumpable, as init is by then, and could be neither limited nor traced. */
static bool take_identity(const struct child *child, struct error *error)
{
    return child->is_first ? identity_map_child(&child->args->state->identity, error)
                           : prctl(PR_SET_DUMPABLE, 1) == 0 ||
                                 error_system(error, "cannot make the script traceable");
}

/* Only such a command has a mount namespace of its own, which takes time to make and to end. */
static bool mount_inputs(int bundle, struct error *error)
{
    if (unshare(CLONE_NEWNS) < 0)
        return error_system(error, "cannot make a mount namespace for the inputs");
    if (!mount_new("tmpfs", SANDBOX_INPUTS, MS_NODEV, "mode=0755", error))
        return false;
    OWNED_FD int folder = open(SANDBOX_INPUTS, O_RDONLY | O_CLOEXEC);
    return (bundle_unpack(bundle, folder, error) &&
            mount_restrict(SANDBOX_INPUTS, MOUNT_HARMLESS, error)) ||
           error_wrap(error, "cannot unpack the inputs");
}

/*
 * The order is the security argument:
 *
 * 1. It is in the cgroup before it makes a cgroup namespace, whose root is then the sandbox's own.
 * 2. Init's descriptors reach the host, the unmasked workspace and the engine. They are closed
 *    before the process becomes dumpable, and whatever their close-on-exec flags say.
 * 3. The cgroup namespace and the id maps take capabilities, so these are dropped only then.
 * 4. Limits are set without capabilities. RLIMIT_NPROC counts by user namespace, so it is lowered
 *    only inside the script's.
 * 5. no_new_privs and the filter come last, since the filter refuses or reports the calls above.
 *    Its listener goes to init, and closes here at exec, so no script can answer its own calls.
 *
 * But for inputs, nothing that a proposer wrote is read until all of this has worked. `socket` may
 * move.
 */
static bool confine(const struct child *child, int *socket, struct error *error)
{
    if (!child->is_first && child->cgroup.folder >= 0 && !cgroup_join(&child->cgroup, error))
        return false;
    if ((child->inputs >= 0 && !mount_inputs(child->inputs, error)) ||
        !keep_only_streams(child, *socket, error))
        return false;
    *socket = SOCKET_FD;
    int listener;
    return start_session(error) && take_identity(child, error) &&
           identity_drop_capabilities(error) && set_limits(child, error) &&
           seccomp_confine_child(&child->args->state->seccomp_filter,
                                 child->args->request.is_session, &listener, error) &&
           message_send(*socket, MESSAGE_LISTENER, NULL, NULL, FDS(listener, -1, -1), error);
}

/* Init goes on as soon as it has the listener, so this works from a copy of its struct. */
static int child_main(void *context)
{
    struct child child = *(const struct child *)context;
    struct exec_area *area = child.area;
    struct error error = {0};
    char go;
    if (!confine(&child, &child.socket, &error)) {
        message_send_failure(child.socket, &error);
    } else if (read(child.socket, &go, 1) == 1) {
        if ((!area->takes_input || dup2(INPUT_FD, STDIN_FILENO) >= 0) && chdir(area->start) == 0)
            execve(area->argv[0], area->argv, area->environment);
        area->failure = errno;
        area->failed = true;
    }
    return EXIT_BROKEN;
}

/*
 * As after vfork, a one-off's child borrows init's memory until its exec, which spares a copy and
 * its teardown. Init waits until it is ready, and from then on it touches nothing but the exec
 * area. Only a real fork can start in a cgroup, or become dumpable without init.
 */
static pid_t start_process(struct child *child)
{
    bool borrows_memory = !child->args->request.is_session && child->is_first &&
                          child->cgroup.folder < 0;
    child->area = mmap(NULL, sizeof *child->area, PROT_READ | PROT_WRITE,
                       (borrows_memory ? MAP_PRIVATE : MAP_SHARED) | MAP_ANONYMOUS | MAP_STACK, -1,
                       0);
    if (child->area == MAP_FAILED)
        return -1;
    if (borrows_memory)
        return clone(child_main, child->area->stack + STACK_SIZE,
                     CLONE_VM | CLONE_NEWUSER | SIGCHLD, child);
    pid_t pid = child->is_first ? kernel_fork(CLONE_NEWUSER, child->cgroup.folder)
                                : kernel_fork(0, -1);
    if (pid == 0)
        _exit(child_main(child));
    return pid;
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

bool child_join_user_namespace(const struct child *child, struct error *error)
{
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, child->pid, 0);
    return (setns(process, CLONE_NEWUSER) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0) ||
           error_system(error, "cannot give up the sandbox's privileges");
}

/* Init makes the pipes, so that the script owns them and can reopen /dev/stdout. */
static bool make_pipes(struct child *child, struct error *error)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        int pair[2];
        if (pipe2(pair, O_CLOEXEC) < 0)
            return error_system(error, "cannot make a pipe");
        fd_set_nonblocking(child->readers[stream] = pair[0]);
        child->writers[stream] = pair[1];
    }
    if (pipe2(child->input, O_CLOEXEC) < 0)
        return error_system(error, "cannot make a pipe");
    fd_set_nonblocking(child->input[1]);
    return true;
}

void child_release(struct child *child)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        fd_close(&child->readers[stream]);
        fd_close(&child->writers[stream]);
        fd_close(&child->input[stream]);
    }
    fd_close(&child->socket);
    fd_close(&child->listener);
    if (child->area && child->area != MAP_FAILED)
        munmap(take(child->area), sizeof *child->area);
}

struct child child_like(const struct child *first, int inputs)
{
    return (struct child){.args = first->args,
                          .cgroup = first->cgroup,
                          .cpus = first->cpus,
                          .inputs = inputs,
                          .socket = -1,
                          .readers = {-1, -1},
                          .writers = {-1, -1},
                          .input = {-1, -1},
                          .listener = -1};
}

/* Returns init's end of its socket. `child` has the other, and may be the memory that it reads. */
static int start_child(struct child *child, pid_t *pid, struct error *error)
{
    int pair[2];
    if (!make_pipes(child, error) || !message_pair(pair, error))
        return -1;
    OWNED_FD int near = pair[0];
    OWNED_FD int far = child->socket = pair[1];
    if ((*pid = start_process(child)) >= 0)
        return take_fd(&near);
    error_format_errno(error,
                       child->is_first ? "cannot make a user namespace" : "cannot start a process");
    child->socket = -1;
    return -1;
}

static bool await_confined(struct child *child, pid_t pid, int socket, struct error *error)
{
    OWNED_MESSAGE struct message ready;
    bool is_confined = message_receive(socket, SIZE_MAX, &ready, error);
    child->pid = pid;
    child->socket = socket;
    if (!is_confined)
        return false;
    child->listener = take_fd(&ready.fds[0]);
    bool by_ptrace = child->args->state->seccomp_filter.interception == INTERCEPT_PTRACE;
    child->traced = ptrace_restart_seize(pid, by_ptrace);
    return child->traced || !by_ptrace || error_system(error, "cannot trace the script");
}

bool child_spawn_first(struct child *child, struct error *error)
{
    const struct build_request *request = &child->args->request;
    pid_t pid;
    *child = child_like(child, -1);
    child->is_first = true;
    if (!choose_cpus(&child->cpus, request->limits.cpus, (unsigned)request->serial, error))
        return false;
    int socket = start_child(child, &pid, error);
    return socket >= 0 && await_confined(child, pid, socket, error);
}

bool child_spawn(struct child *child, const struct child *first, int inputs, struct error *error)
{
    *child = child_like(first, inputs);
    int socket = start_child(child, &child->pid, error);
    return (child->socket = socket) >= 0;
}

bool child_adopt(struct child *child, struct error *error)
{
    return await_confined(child, child->pid, child->socket, error);
}

static void *copy_to_area(struct exec_area *area, const void *data, size_t size)
{
    size_t at = roundup(area->used, sizeof(char *));
    area->used = at + size;
    return area->used <= COMMAND_LIMIT ? memcpy(area->room + at, data, size) : NULL;
}

static char **copy_all_to_area(struct exec_area *area, const struct strings *words)
{
    char **copy = copy_to_area(area, words->items, (words->count + 1) * sizeof(char *));
    for (size_t i = 0; copy && i < words->count; i++)
        copy[i] = copy_to_area(area, words->items[i], strlen(words->items[i]) + 1);
    return copy;
}

/* The first free port, since commands that run side by side each have their own grants. */
static int open_proxy_port(struct command_spec *command, int engine, struct error *error)
{
    OWNED_STRINGS struct strings variables = {0};
    OWNED_FD int listener = -1;
    int port = EGRESS_PORT;
    while ((listener = kernel_bind(SOCK_STREAM, "127.0.0.1", port, error)) < 0 &&
           error->number == EADDRINUSE && port < UINT16_MAX)
        port++;
    egress_add_environment(&command->hosts, port, &variables);
    variables_set(&command->environment, &variables);
    return listener >= 0 &&
                   message_send(engine, MESSAGE_LISTENER, NULL, NULL, FDS(listener, -1, -1), error)
               ? port
               : -1;
}

bool child_exec(struct child *child, struct exec_request *request, int engine, int *proxy_port,
                struct error *error)
{
    struct exec_area *area = child->area;
    *proxy_port = request->command.hosts.count ? open_proxy_port(&request->command, engine, error)
                                               : 0;
    if (*proxy_port < 0)
        return false;
    area->takes_input = request->command.takes_input;
    area->start = copy_to_area(area, request->command.start, strlen(request->command.start) + 1);
    area->argv = copy_all_to_area(area, &request->argv);
    area->environment = copy_all_to_area(area, &request->command.environment);
    if (area->used > COMMAND_LIMIT)
        return error_set(error, "the arguments and variables are longer than %s",
                         size_label(COMMAND_LIMIT).text);
    /* The engine gets the pipes before the script starts, so its output outlives an init that
     * hangs. */
    if (!message_send(engine, MESSAGE_RUNNING, NULL, NULL,
                      FDS(child->readers[STREAM_OUT], child->readers[STREAM_ERR],
                          area->takes_input ? child->input[1] : -1),
                      error))
        return false;
    bool is_started = write(child->socket, "", 1) == 1 ||
                      error_system(error, "cannot start the script");
    fd_close(&child->input[0]);
    fd_close(&child->input[1]);
    return is_started;
}

bool child_check_exec(const struct child *child, struct error *error)
{
    const struct exec_area *area = child->area;
    errno = area->failure;
    return !area->failed ||
           error_system(error, "cannot start %s in %s", area->argv[0], area->start);
}
