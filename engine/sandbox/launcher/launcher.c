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
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/launcher/cgroup.h"
#include "engine/sandbox/launcher/mount_apply.h"
#include "engine/sandbox/launcher/seccomp.h"
#include "engine/sandbox/launcher/state.h"

#define NAME_PREFIX "run-"

enum { ENGINE_FD = STDIN_FILENO };

struct child {
    pid_t pid;
    struct label name;
    int64_t serial;
};

struct launcher {
    struct site site;
    int64_t stamp; /* of the view, or -1 while there is none */
    int signals;
    struct {
        struct child *items;
        size_t count;
    } children;
};

static bool set_stage(struct launcher *launcher, int64_t stamp, struct error *error)
{
    struct site *site = &launcher->site;
    launcher->stamp = -1;
    view_free(&site->view);
    if (!view_plan(&site->setup, &site->identity, &site->view, error) ||
        !stage_set(&site->view, error))
        return false;
    site->tmpfs_has_xattrs = stage_tmpfs_has_xattrs();
    site->can_idmap = stage_can_idmap(&site->identity);
    launcher->stamp = stamp;
    malloc_trim(0);
    return true;
}

/* A copy of a workspace can take seconds to remove, and the next sandbox must not wait for that. */
static void clear_up(const struct site *site, const char *name)
{
    struct error ignored;
    if (site->cgroup >= 0)
        unlinkat(site->cgroup, name, AT_REMOVEDIR);
    const char *spool_path = site->setup.plan.spool;
    OWNED_FD int spool = spool_path ? open(spool_path, O_PATH | O_CLOEXEC) : -1;
    if (spool >= 0 && faccessat(spool, name, F_OK, 0) == 0 && fork() == 0) {
        close(ENGINE_FD);
        _exit(!folder_remove(spool, name, &ignored));
    }
}

/* What was left by a launcher that was killed. */
static void clear_up_leftovers(const struct site *site, int folder)
{
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(folder, &names, &ignored);
    list_each (name, &names) {
        pid_t owner = text_starts(*name, NAME_PREFIX) ? (pid_t)kernel_number(*name, NAME_PREFIX)
                                                      : 0;
        if (owner > 0 && (owner == getpid() || (kill(owner, 0) < 0 && errno == ESRCH)))
            clear_up(site, *name);
    }
}

static bool fork_init(struct launcher *launcher, struct commission *commission, struct error *error)
{
    commission->serial = (unsigned)commission->request.serial;
    snprintf(commission->name.text, sizeof commission->name.text, NAME_PREFIX "%d-%u", getpid(),
             commission->serial);
    struct child child = {.name = commission->name, .serial = commission->request.serial};
    child.pid = kernel_fork(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS,
                            -1);
    if (child.pid < 0)
        return error_system(error, "cannot make the sandbox's namespaces");
    if (child.pid == 0) {
        dup2(STDERR_FILENO, ENGINE_FD);
        init_main(commission);
    }
    *list_add(&launcher->children) = child;
    return true;
}

/* The engine must hear why, even if it has yet to send its job, so the socket stays open a while.
 */
static void refuse(int socket, const struct error *error)
{
    enum { PATIENCE_MS = 200 };
    message_send_failure(socket, error);
    poll(&(struct pollfd){socket, POLLRDHUP}, 1, PATIENCE_MS);
}

static void kill_sandbox(const struct launcher *launcher, const struct message *message)
{
    struct request request = {0};
    struct error ignored;
    if (!message_read(message, &request_schema, &request, &ignored))
        return;
    list_each (child, &launcher->children) {
        if (child->serial == request.serial)
            kill(child->pid, SIGKILL);
    }
}

/* False once the engine is gone. */
static bool serve_request(struct launcher *launcher)
{
    struct error error = {0};
    OWNED_MESSAGE struct message message;
    if (!message_receive(ENGINE_FD, &message, &error))
        return false;
    if (message.kind == MESSAGE_KILL) {
        kill_sandbox(launcher, &message);
        return true;
    }
    struct commission commission = {&launcher->site, .socket = message.fds[0],
                                    .out = message.fds[1], .err = message.fds[2]};
    const struct request *request = &commission.request;
    if (!message_read(&message, &request_schema, &commission.request, &error) ||
        (request->stamp != launcher->stamp && !set_stage(launcher, request->stamp, &error)) ||
        !fork_init(launcher, &commission, &error))
        refuse(commission.socket, &error);
    return true;
}

static void reap(struct launcher *launcher, int options)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, options)) > 0;) {
        for (size_t i = launcher->children.count; i-- > 0;) {
            if (launcher->children.items[i].pid == pid) {
                clear_up(&launcher->site, launcher->children.items[i].name.text);
                list_remove(&launcher->children, i);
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

static bool hear_of_children(struct launcher *launcher, struct error *error)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    launcher->signals = signalfd(-1, &child, SFD_CLOEXEC);
    return launcher->signals >= 0 || error_system(error, "cannot watch for sandboxes that end");
}

static bool prepare(struct launcher *launcher, struct error *error)
{
    struct site *site = &launcher->site;
    const struct sandbox_plan *plan = &site->setup.plan;
    OWNED_MESSAGE struct message message;
    if (!message_receive(ENGINE_FD, &message, error) ||
        !message_read(&message, &setup_schema, &site->setup, error))
        return false;
    site->cgroup = cgroup_claim();
    if (!identity_establish(&site->identity, plan->workspace, error) || !mount_stop_sharing(error))
        return error_wrap(error,
                          "this machine restricts namespaces (signoff doctor tells the cure)");
    OWNED_FD int spool = plan->spool ? folder_ensure(AT_FDCWD, plan->spool, 0700, error) : -1;
    if (plan->spool && spool < 0)
        return false;
    clear_up_leftovers(site, spool);
    clear_up_leftovers(site, site->cgroup);
    return hear_of_children(launcher, error) &&
           filter_compile_script(&site->script_filter, site->identity.inside, error) &&
           filter_confine_launcher(error);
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
    list_each (child, &launcher.children)
        kill(child->pid, SIGKILL);
    reap(&launcher, 0);
    _exit(0);
}
