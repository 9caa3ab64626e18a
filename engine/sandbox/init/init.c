/*
 * The first process of a sandbox. It builds as much as it can ahead of need, and then serves the
 * engine's requests. When it exits the kernel kills all that is left in its namespaces.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "engine/base/file.h"
#include "engine/sandbox/cgroup.h"
#include "engine/sandbox/init/observe/dns_stub.h"
#include "engine/sandbox/init/session/session_init.h"
#include "engine/sandbox/init/supervisor.h"
#include "engine/sandbox/kernel.h"

/* This lasts until init exits. */
struct init {
    const struct init_args *args;
    const struct mount_plan *mounts;
    struct sandbox_spec spec;
    struct new_root root;
    struct workdir folder;
    struct child child;
    int sigchld;
    int dns_stub;
    bool collect_next;
};

/* Without an address besides 127.0.0.1, getaddrinfo with AI_ADDRCONFIG finds not even localhost. */
static bool start_network(struct init *init, struct error *error)
{
    static const char name[] = "sandbox";
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct ifreq second = {.ifr_name = "lo:1"};
    struct sockaddr_in address = {AF_INET, 0, {inet_addr(DNS_STUB_ADDRESS)}};
    memcpy(&second.ifr_addr, &address, sizeof address);
    OWNED_FD int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (ioctl(control, SIOCSIFFLAGS, &loopback) < 0 || ioctl(control, SIOCSIFADDR, &second) < 0 ||
        sethostname(name, sizeof name - 1) < 0)
        return error_system(error, "cannot start the sandbox's loopback");
    init->dns_stub = kernel_bind(SOCK_DGRAM, DNS_STUB_ADDRESS, DNS_STUB_PORT, error);
    return init->dns_stub >= 0;
}

/* The ports are the script's own, so a test server may take 80. */
static bool free_low_ports(struct error *error)
{
    return kernel_write(AT_FDCWD, STAGING_ROOT "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0",
                        error);
}

/* Each change of credentials clears this. */
static bool die_with_launcher(struct error *error)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 ||
           error_system(error, "cannot tie the sandbox to its launcher");
}

/*
 * Init is born with every capability over its namespaces, and the host's files in reach. It gives
 * that up in this order, which is the security argument. In `build`:
 *
 * 1. It makes the cgroup, and opens its files, while it still has the operator's uid.
 * 2. Under root it takes the script's host uid, and keeps its capabilities. So whatever it makes
 *    from here on is the script's, and no process of the script is ever the host's root.
 * 3. It sets up the network and the mounts.
 * 4. It starts the first child, which confines itself in a new user namespace and waits. That
 *    namespace owns none of the others. The child has the host's root still, but runs nothing.
 *
 * As soon as the folder is known, and in `leave_host`:
 *
 * 5. It mounts the folder, which is its last use of a host path.
 * 6. pivot_root detaches the host, for init and the child alike.
 * 7. It joins the child's user namespace, and so loses its power over the mounts, the network and,
 *    under root, the host. It becomes undumpable, since it shares the script's uid and still holds
 *    descriptors that lead behind the masks.
 *
 * Only then does it read a command.
 */
static bool build(struct init *init, const struct limits *limits, struct error *error)
{
    const struct launcher_state *state = init->args->state;
    return (state->cgroup < 0 ||
            cgroup_make(&init->child.cgroup, state->cgroup, init->args->name.text, limits,
                        !init->args->request.is_session, error)) &&
           identity_assume(&state->identity, error) && die_with_launcher(error) &&
           (init->sigchld = kernel_watch_children(error)) >= 0 && start_network(init, error) &&
           mount_apply_own(&init->root, init->mounts, limits->disk, error) &&
           free_low_ports(error) && child_spawn_first(&init->child, error);
}

static bool leave_host(struct init *init, struct error *error)
{
    return mount_apply_pivot(&init->root, error) &&
           child_join_user_namespace(&init->child, error) && die_with_launcher(error);
}

static bool enter_folder(struct init *init, struct error *error)
{
    return workdir_mount(&init->folder, &init->spec, error) && leave_host(init, error);
}

static bool answer_probe(const struct init *init, struct error *error)
{
    const struct launcher_state *state = init->args->state;
    struct sandbox_features features = {
        .other_uid = state->identity.is_root,
        .cgroup = init->child.cgroup.folder >= 0,
        .overlay = init->folder.is_overlay,
        .upper_in_memory = !init->folder.on_disk,
        .idmap = state->can_idmap,
        .traced = init->child.traced,
        .listener = init->child.listener >= 0,
    };
    schema_copy_list(&mount_entry_schema, &features.mounts, &state->mounts.shared);
    schema_copy_list(&mount_entry_schema, &features.mounts, &state->mounts.own);
    return message_send(init->args->socket, MESSAGE_READY, &sandbox_features_schema, &features,
                        NULL, error);
}

/* A sandbox that needs nothing of the host has left it before its first message. */
static bool open_sandbox(struct init *init, struct error *error)
{
    int engine = init->args->socket;
    bool needs_host = init->args->request.needs_host;
    if (!needs_host && !enter_folder(init, error))
        return false;
    OWNED_MESSAGE struct message message;
    if (!message_receive(engine, SIZE_MAX, &message, error))
        return false;
    if (message.kind == MESSAGE_PROBE)
        return answer_probe(init, error);
    /* Left in the message, a large one would be closed by a thread, and init must have none. */
    OWNED_FD int inputs = init->spec.inputs = take_fd(&message.fds[0]);
    return (!needs_host || message_send(engine, MESSAGE_COPYING, NULL, NULL, NULL, error)) &&
           message_read(&message, &sandbox_spec_schema, &init->spec, error) &&
           (!needs_host || enter_folder(init, error));
}

static bool run_command(struct init *init, const struct message *message, struct error *error)
{
    OWNED(exec_request_free) struct exec_request request = {0};
    OWNED_OUTCOME struct outcome outcome = OUTCOME_EMPTY;
    if (!message_read(message, &exec_request_schema, &request, error))
        return false;
    OWNED_MEMORY char *wanted = text_copy(request.command.start);
    int proxy_port;
    if (!workdir_add_script(&init->folder, &request, error) ||
        !child_exec(&init->child, &request, init->args->socket, &proxy_port, error))
        return false;
    supervise(&(struct supervision){.limits = &init->spec.limits,
                                    .proxy_port = proxy_port,
                                    .child = &init->child,
                                    .folder = &init->folder,
                                    .sigchld = init->sigchld,
                                    .dns_stub = init->dns_stub,
                                    .engine = init->args->socket,
                                    .collect_next = &init->collect_next},
              &outcome);
    start_explain(wanted, request.command.start, &outcome.notes);
    return child_check_exec(&init->child, error) &&
           message_send(init->args->socket, MESSAGE_EXITED, &outcome_schema, &outcome, NULL, error);
}

/* A bundle holds each name of a file in full, so it can outgrow the room that the files took. */
static bool bundle_changes(struct init *init, struct outcome *outcome, struct error *error)
{
    enum { ROOM_FOR_NAMES = 1 << 20 };
    int64_t disk = init->spec.limits.disk;
    struct bundle_writer writer = {.limit = disk + disk / 8 + ROOM_FOR_NAMES};
    writer.fd = outcome->written = fd_from_bytes("", 0, error);
    if (writer.fd < 0 || !workdir_bundle(&init->folder, &writer, error))
        return false;
    if (writer.size == 0)
        fd_close(&outcome->written);
    return true;
}

/* A part of the changes could remove a file without bringing its replacement: it is all or none. */
static bool collect(struct init *init, struct error *error)
{
    OWNED_OUTCOME struct outcome outcome = OUTCOME_EMPTY;
    if (!bundle_changes(init, &outcome, error)) {
        if (error->number != EFBIG)
            return error_wrap(error, "cannot collect what the run wrote");
        outcome_free(&outcome);
        outcome.report.stop_reason = STOP_DISK;
        strings_add(&outcome.notes, "its files were too large to bring back, and are gone");
    }
    return message_send(init->args->socket, MESSAGE_COLLECTED, &outcome_schema, &outcome,
                        FDS(outcome.written, -1, -1), error);
}

/* A cancellation that comes after its command's end does nothing. */
static bool serve_request(struct init *init, struct error *error)
{
    OWNED_MESSAGE struct message message;
    if (!message_receive(init->args->socket, SIZE_MAX, &message, error) ||
        (message.kind == MESSAGE_RUN && !run_command(init, &message, error)))
        return false;
    return !(take(init->collect_next) || message.kind == MESSAGE_COLLECT) || collect(init, error);
}

static void serve_one_off(struct init *init, struct error *error)
{
    if (!build(init, &init->args->request.limits, error) || !open_sandbox(init, error))
        return;
    while (serve_request(init, error))
        continue;
}

/* A session has programs that one-offs lack. In their root, its mount points would show to them. */
static bool make_own_root(struct init *init, struct error *error)
{
    static struct launcher_setup setup;
    static struct mount_plan mounts;
    OWNED_MESSAGE struct message message;
    init->mounts = &mounts;
    return message_receive(init->args->socket, SIZE_MAX, &message, error) &&
           message_read(&message, &launcher_setup_schema, &setup, error) &&
           mount_plan_make(&setup, &init->args->state->identity, &mounts, error) &&
           mount_apply_shared(&mounts, error);
}

/* Its /tmp and HOME are the engine's to name, so nothing of it is built ahead. */
static void serve_session(struct init *init, struct error *error)
{
    static struct session_init session;
    struct session_spec *spec = &session.spec;
    if (init->args->request.has_own_root && !make_own_root(init, error))
        return;
    OWNED_MESSAGE struct message message;
    if (!message_receive(init->args->socket, SIZE_MAX, &message, error) ||
        !message_read(&message, &session_spec_schema, spec, error))
        return;
    init->root.home = spec->home;
    init->root.tmp = spec->tmp;
    struct limits limits = session_init_store_limits(spec);
    if (!build(init, &limits, error) || !session_init_mount(&session, &init->root, error) ||
        !leave_host(init, error))
        return;
    session.first = init->child;
    session.sigchld = init->sigchld;
    session.dns_stub = init->dns_stub;
    session_init_serve(&session, error);
}

/* A script can send its pid 1 only those signals that have a handler, such as a sanitizer's. */
static void drop_signal_handlers(void)
{
    for (int number = 1; number < SIGRTMIN; number++) {
        if (signal(number, SIG_DFL) == SIG_IGN)
            signal(number, SIG_IGN);
    }
}

void init_main(const struct init_args *args)
{
    drop_signal_handlers();
    struct init init = {
        .args = args,
        .mounts = &args->state->mounts,
        .spec.inputs = -1,
        .root.identity = &args->state->identity,
        .folder = {.args = args, .root = &init.root},
        .child = {.args = args, .cgroup.folder = -1},
    };
    struct error error = {0};
    (args->request.is_session ? serve_session : serve_one_off)(&init, &error);
    kill(-1, SIGKILL);
    message_send_failure(args->socket, &error);
    /* An exit with requests unread would reset the socket, and the engine would not learn why. */
    poll(&(struct pollfd){args->socket, POLLRDHUP}, 1, -1);
    _exit(0);
}
