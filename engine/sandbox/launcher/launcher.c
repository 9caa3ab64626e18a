/*
 * The launcher is a fresh, small process that prepares once what all sandboxes share, forks each
 * one's init, and clears up after it. It ends, and they with it, when the engine's socket closes.
 */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "engine/base/file.h"
#include "engine/sandbox/cgroup.h"
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/launcher/launcher.h"
#include "engine/sandbox/launcher/mount_apply.h"
#include "engine/sandbox/launcher/remount.h"
#include "engine/sandbox/launcher/seccomp.h"

#define NAME_PREFIX "run-"

enum { ENGINE_FD = STDIN_FILENO };

struct init_process {
    pid_t pid;
    struct label name;
    int64_t serial;
};

struct launcher {
    struct launcher_state state;
    int64_t stamp; /* of the mount plan, or -1 while there is none */
    int signals;
    struct {
        struct init_process *items;
        size_t count;
    } inits;
};

static bool rebuild_root(struct launcher *launcher, int64_t stamp, struct error *error)
{
    struct launcher_state *state = &launcher->state;
    launcher->stamp = -1;
    mount_plan_free(&state->mounts);
    if (!mount_plan_make(&state->setup, &state->identity, &state->mounts, error) ||
        !mount_apply_shared(&state->mounts, error))
        return false;
    state->tmpfs_has_xattrs = mount_apply_tmpfs_has_xattrs();
    state->can_idmap = mount_apply_can_idmap(&state->identity);
    launcher->stamp = stamp;
    malloc_trim(0);
    return true;
}

/* A copy of a workspace can take seconds to remove, and the next sandbox must not wait for that. */
static void clean_up(const struct launcher_state *state, const char *name)
{
    struct error ignored;
    if (state->cgroup >= 0)
        unlinkat(state->cgroup, name, AT_REMOVEDIR);
    const char *spool_path = state->setup.plan.spool;
    OWNED_FD int spool = spool_path ? open(spool_path, O_PATH | O_CLOEXEC) : -1;
    if (spool >= 0 && faccessat(spool, name, F_OK, 0) == 0 && fork() == 0) {
        close(ENGINE_FD);
        _exit(!folder_remove(spool, name, &ignored));
    }
}

/* What was left by a launcher that was killed. */
static void clean_up_leftovers(const struct launcher_state *state, int folder)
{
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(folder, &names, &ignored);
    list_each (name, &names) {
        pid_t owner = text_starts(*name, NAME_PREFIX) ? (pid_t)kernel_number(*name, NAME_PREFIX)
                                                      : 0;
        if (owner > 0 && (owner == getpid() || (kill(owner, 0) < 0 && errno == ESRCH)))
            clean_up(state, *name);
    }
}

static bool fork_init(struct launcher *launcher, struct init_args *args, struct error *error)
{
    snprintf(args->name.text, sizeof args->name.text, NAME_PREFIX "%d-%u", getpid(),
             (unsigned)args->request.serial);
    struct init_process init = {.name = args->name, .serial = args->request.serial};
    init.pid = kernel_fork(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS,
                           -1);
    if (init.pid < 0)
        return error_system(error, "cannot make the sandbox's namespaces");
    if (init.pid == 0) {
        dup2(STDERR_FILENO, ENGINE_FD);
        init_main(args);
    }
    *list_add(&launcher->inits) = init;
    return true;
}

/* The engine may have yet to write to the socket, and must learn why, so it stays open a while. */
static void refuse(int socket, const struct error *error)
{
    enum { PATIENCE_MS = 200 };
    message_send_failure(socket, error);
    poll(&(struct pollfd){socket, POLLRDHUP}, 1, PATIENCE_MS);
}

static void kill_sandbox(struct launcher *launcher, const struct message *message)
{
    struct build_request request = {0};
    struct error ignored;
    if (!message_read(message, &build_request_schema, &request, &ignored))
        return;
    list_each (init, &launcher->inits) {
        if (init->serial == request.serial)
            kill(init->pid, SIGKILL);
    }
}

/* A session's init has no power over its mounts, so a process that has joins it for a moment. */
static _Noreturn void expose_in_session(const struct launcher_state *state,
                                        const struct expose_request *request, int namespace,
                                        int answer)
{
    struct mount_plan plan = {0};
    struct error error = {0};
    close(ENGINE_FD);
    if (mount_plan_addition(&state->setup, request, &plan, &error) &&
        identity_assume(&state->identity, &error) &&
        mount_apply_addition(&state->identity, &plan.own, namespace, &error))
        message_send(answer, MESSAGE_READY, NULL, NULL, NULL, &error);
    else
        message_send_failure(answer, &error);
    _exit(0);
}

static void expose(struct launcher *launcher, const struct message *message)
{
    struct expose_request request = {0};
    struct error ignored;
    bool is_read = message_read(message, &expose_request_schema, &request, &ignored);
    if (is_read && message->fds[0] < 0)
        strings_add(&launcher->state.setup.plan.exposed, request.path);
    else if (is_read && fork() == 0)
        expose_in_session(&launcher->state, &request, message->fds[0], message->fds[1]);
    schema_free(&expose_request_schema, &request);
}

/* If there is no process to be had, init finds the socket closed. */
static void remount(struct launcher *launcher, const struct message *message)
{
    if (kernel_fork(CLONE_NEWNS, -1) == 0) {
        close(ENGINE_FD);
        remount_main(&launcher->state.identity, message);
    }
}

static void refresh(UNUSED struct launcher *launcher, const struct message *message)
{
    if (fork() != 0)
        return;
    close(ENGINE_FD);
    mount_apply_refresh(message->fds[0]);
    _exit(0);
}

static void (*const errands[])(struct launcher *,
                               const struct message *) = {[MESSAGE_KILL] = kill_sandbox,
                                                          [MESSAGE_EXPOSE] = expose,
                                                          [MESSAGE_REFRESH] = refresh,
                                                          [MESSAGE_OVERLAY] = remount};

/* False once the engine is gone. */
static bool serve_request(struct launcher *launcher)
{
    struct error error = {0};
    OWNED_MESSAGE struct message message;
    if (!message_receive(ENGINE_FD, SIZE_MAX, &message, &error))
        return false;
    if (message.kind < (int)COUNT_OF(errands) && errands[message.kind]) {
        errands[message.kind](launcher, &message);
        return true;
    }
    struct init_args args = {.state = &launcher->state, .socket = message.fds[0]};
    const struct build_request *request = &args.request;
    if (!message_read(&message, &build_request_schema, &args.request, &error) ||
        (request->stamp != launcher->stamp && !rebuild_root(launcher, request->stamp, &error)) ||
        !fork_init(launcher, &args, &error))
        refuse(args.socket, &error);
    return true;
}

static void reap(struct launcher *launcher, int options)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, options)) > 0;) {
        for (size_t i = launcher->inits.count; i-- > 0;) {
            if (launcher->inits.items[i].pid == pid) {
                clean_up(&launcher->state, launcher->inits.items[i].name.text);
                list_remove(&launcher->inits, i);
            }
        }
    }
}

static void serve(struct launcher *launcher)
{
    struct pollfd sources[] = {{ENGINE_FD, POLLIN | POLLRDHUP}, {launcher->signals, POLLIN}};
    while (TEMP_FAILURE_RETRY(poll(sources, COUNT_OF(sources), -1)) > 0) {
        struct signalfd_siginfo signal;
        if (sources[0].revents & POLLRDHUP || (sources[0].revents && !serve_request(launcher)))
            return;
        if (sources[1].revents && read(launcher->signals, &signal, sizeof signal) > 0)
            reap(launcher, WNOHANG);
    }
}

/*
 * The order matters, and every sandbox inherits the result:
 *
 * 1. The cgroup is claimed with the operator's own ids, by which its delegation is judged.
 * 2. A mount namespace of its own comes before any mount, and propagation is cut at once, so that
 *    no mount of a sandbox can reach the host.
 * 3. The script's filter is compiled before the launcher takes on its own, as it tries whether
 *    another program's filter is in force.
 * 4. no_new_privs and the allow-list come last, and before the first request. No init or script
 *    ever runs without them.
 */
static bool prepare(struct launcher *launcher, struct error *error)
{
    struct launcher_state *state = &launcher->state;
    const struct sandbox_plan *plan = &state->setup.plan;
    OWNED_MESSAGE struct message message;
    if (!message_receive(ENGINE_FD, SIZE_MAX, &message, error) ||
        !message_read(&message, &launcher_setup_schema, &state->setup, error))
        return false;
    state->cgroup = cgroup_claim();
    if (!identity_establish(&state->identity, plan->workspace, error) || !mount_stop_sharing(error))
        return error_wrap(error,
                          "this machine restricts namespaces (signoff doctor tells the cure)");
    OWNED_FD int spool = plan->spool ? folder_ensure(AT_FDCWD, plan->spool, 0700, error) : -1;
    if (plan->spool && spool < 0)
        return false;
    clean_up_leftovers(state, spool);
    clean_up_leftovers(state, state->cgroup);
    return (launcher->signals = kernel_watch_children(error)) >= 0 &&
           seccomp_compile_child(&state->seccomp_filter, state->identity.inside, error) &&
           seccomp_confine_launcher(error);
}

int sandbox_launcher_main(void)
{
    static struct launcher launcher = {.stamp = -1};
    struct error error = {0};
    prctl(PR_SET_NAME, SANDBOX_LAUNCHER);
    umask(022);
    if (!prepare(&launcher, &error))
        message_send_failure(ENGINE_FD, &error);
    else if (chdir("/") == 0 && message_send(ENGINE_FD, MESSAGE_READY, NULL, NULL, NULL, &error))
        serve(&launcher);
    list_each (init, &launcher.inits)
        kill(init->pid, SIGKILL);
    reap(&launcher, 0);
    _exit(0);
}
