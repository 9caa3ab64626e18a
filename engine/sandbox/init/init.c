/*
 * The first process of a sandbox. It builds as much as it can before a job comes, runs that one job
 * and sends the outcome. When it exits the kernel kills all that is left in its namespaces.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "engine/base/file.h"
#include "engine/proxy/egress.h"
#include "engine/sandbox/cgroup.h"
#include "engine/sandbox/init/observe/dns_stub.h"
#include "engine/sandbox/init/supervisor.h"
#include "engine/sandbox/kernel.h"

/* Init exits when it is done, and frees nothing. */
struct sandbox {
    const struct init_args *args;
    struct new_root root;
    struct workdir folder;
    struct child script;
    int children;
    int dns_stub;
    int tmp;
    struct order order;
    bool is_probe;
};

static int bind_loopback(int type, const char *host, int port, struct error *error)
{
    struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(host)}};
    OWNED_FD int bound = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    if (bound >= 0 && bind(bound, (struct sockaddr *)&address, sizeof address) == 0 &&
        (type != SOCK_STREAM || listen(bound, SOMAXCONN) == 0))
        return take_fd(&bound);
    error_format_errno(error, "cannot listen on the sandbox's loopback");
    return -1;
}

/* Without an address besides 127.0.0.1, getaddrinfo with AI_ADDRCONFIG finds not even localhost. */
static bool start_network(struct sandbox *sandbox, struct error *error)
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
    sandbox->dns_stub = bind_loopback(SOCK_DGRAM, DNS_STUB_ADDRESS, DNS_STUB_PORT, error);
    return sandbox->dns_stub >= 0;
}

/* The ports are the script's own, so a test server may take 80. */
static bool free_low_ports(struct error *error)
{
    return kernel_write(AT_FDCWD, STAGING_ROOT "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0",
                        error);
}

/* The script reopens its streams as /dev/stdout and /dev/stderr, so they must be its own. */
static bool take_over(struct sandbox *sandbox, struct error *error)
{
    const struct init_args *args = sandbox->args;
    struct owner host = args->state->identity.host;
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sandbox->children = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    if (sandbox->children < 0 || fchown(args->out, host.uid, host.gid) < 0 ||
        fchown(args->err, host.uid, host.gid) < 0)
        return error_system(error, "cannot take over the script's streams");
    return identity_assume(&args->state->identity, error);
}

static bool build(struct sandbox *sandbox, struct error *error)
{
    const struct init_args *args = sandbox->args;
    const struct launcher_state *state = args->state;
    const struct limits *limits = &args->request.limits;
    if (state->cgroup >= 0 &&
        !cgroup_make(&sandbox->script.cgroup, state->cgroup, args->name.text, limits, error))
        return false;
    if (!take_over(sandbox, error))
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return start_network(sandbox, error) &&
           mount_apply_own(&sandbox->root, &state->mounts, limits->disk, error) &&
           (sandbox->tmp = folder_ensure(sandbox->root.store, "tmp", 0, error)) >= 0 &&
           free_low_ports(error) && child_spawn(&sandbox->script, args, error);
}

static bool seal(struct sandbox *sandbox, const struct job *job, struct error *error)
{
    if (!workdir_mount(&sandbox->folder, job, error) || !mount_apply_pivot(&sandbox->root, error) ||
        !child_join_user_namespace(&sandbox->script, error))
        return false;
    /* Each change of credentials clears this. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return true;
}

/* The engine gives each phase its own time. If it is gone, the next wait finds that out. */
static void announce(const struct sandbox *sandbox, enum message_kind phase)
{
    struct error ignored;
    message_send(sandbox->args->socket, phase, NULL, NULL, NULL, &ignored);
}

static bool receive_order(struct sandbox *sandbox, struct error *error)
{
    OWNED_MESSAGE struct message message;
    if (!message_receive(sandbox->args->socket, SIZE_MAX, &message, error))
        return false;
    sandbox->is_probe = message.kind == MESSAGE_PROBE;
    sandbox->order.job.inputs = take_fd(&message.fds[0]);
    sandbox->order.job.tmp = take_fd(&message.fds[1]);
    if (sandbox->is_probe)
        return true;
    if (sandbox->args->request.unsealed || sandbox->order.job.tmp >= 0)
        announce(sandbox, MESSAGE_PREPARING);
    return message_read(&message, &order_schema, &sandbox->order, error);
}

static bool answer_probe(const struct sandbox *sandbox, struct error *error)
{
    const struct launcher_state *state = sandbox->args->state;
    struct facts facts = {
        .other_uid = state->identity.is_root,
        .cgroup = sandbox->script.cgroup.folder >= 0,
        .overlay = sandbox->folder.is_overlay,
        .upper_in_memory = !sandbox->folder.on_disk,
        .idmap = state->can_idmap,
        .shield = sandbox->script.traced,
        .listener = sandbox->script.listener >= 0,
    };
    schema_copy_list(&place_schema, &facts.places, &state->mounts.shared);
    schema_copy_list(&place_schema, &facts.places, &state->mounts.own);
    return message_send(sandbox->args->socket, MESSAGE_READY, &facts_schema, &facts, NULL, error);
}

static bool open_proxy_port(const struct sandbox *sandbox, struct error *error)
{
    OWNED_FD int listener = bind_loopback(SOCK_STREAM, "127.0.0.1", EGRESS_PORT, error);
    return listener >= 0 && message_send(sandbox->args->socket, MESSAGE_LISTENER, NULL, NULL,
                                         FDS(listener, -1, -1), error);
}

static bool await_begin(const struct sandbox *sandbox, struct error *error)
{
    OWNED_MESSAGE struct message message;
    return message_receive(sandbox->args->socket, SIZE_MAX, &message, error) &&
           (message.kind == MESSAGE_BEGIN ||
            error_set(error, "the script was not cleared to begin"));
}

static bool start(struct sandbox *sandbox, struct error *error)
{
    const struct job *job = &sandbox->order.job;
    if (job->tmp >= 0 && !bundle_unpack(job->tmp, sandbox->tmp, error))
        return error_wrap(error, "cannot restore /tmp");
    return (job->hosts.count == 0 || open_proxy_port(sandbox, error)) &&
           workdir_add_script(&sandbox->folder, job, &sandbox->order.launch, error) &&
           await_begin(sandbox, error) &&
           child_exec(&sandbox->script, &sandbox->order.launch, error);
}

/* A bundle holds each name of a file in full, so it can outgrow the room that the run took. */
static bool open_bundle(const struct limits *limits, struct bundle_writer *writer,
                        struct error *error)
{
    enum { ROOM_FOR_NAMES = 1 << 20 };
    *writer = (struct bundle_writer){fd_from_bytes("", 0, error),
                                     limits->disk + limits->disk / 8 + ROOM_FOR_NAMES};
    return writer->fd >= 0;
}

/* What the mount plan put into /tmp is made anew for the next run. */
static bool is_scripts_own(void *context, const char *path, UNUSED const struct stat *status)
{
    const struct sandbox *sandbox = context;
    list_each (place, &sandbox->args->state->mounts.own) {
        if (text_equal(path_below("/tmp", place->path), path))
            return false;
    }
    return true;
}

/* A part of a run's changes could remove a file without bringing its replacement, so it is all or
 * none. */
static bool collect(struct sandbox *sandbox, struct outcome *outcome, struct error *error)
{
    const struct job *job = &sandbox->order.job;
    struct bundle_writer written;
    struct bundle_writer tmp = {.fd = -1};
    if (open_bundle(&job->limits, &written, error) &&
        workdir_bundle(&sandbox->folder, &written, error) &&
        (!job->return_tmp ||
         (open_bundle(&job->limits, &tmp, error) &&
          bundle_add_tree(&tmp, sandbox->tmp, "", is_scripts_own, sandbox, error)))) {
        outcome->written = written.size > 0 ? written.fd : -1;
        outcome->tmp = tmp.fd;
        return true;
    }
    if (error->number != EFBIG)
        return error_wrap(error, "cannot collect what the run wrote");
    if (outcome->report.stop_reason != STOP_DISK)
        outcome_stop(outcome, STOP_DISK, &job->limits);
    strings_add(&outcome->notes, "its files were too large to bring back, and are gone");
    return true;
}

static void explain_start(const struct order *order, struct strings *notes)
{
    if (order->job.start && !text_equal(order->job.start, order->launch.start))
        strings_add_owned(notes,
                          text_format("%s is no folder in the sandbox, so the script started in %s",
                                      order->job.start, order->launch.start));
}

static bool run(struct sandbox *sandbox, struct error *error)
{
    int engine = sandbox->args->socket;
    struct outcome outcome = {.written = -1, .tmp = -1};
    if (!start(sandbox, error))
        return false;
    announce(sandbox, MESSAGE_RUNNING);
    supervise(&(struct supervision){&sandbox->order.job, &sandbox->script, &sandbox->folder, engine,
                                    sandbox->children, sandbox->dns_stub},
              &outcome);
    announce(sandbox, MESSAGE_COLLECTING);
    explain_start(&sandbox->order, &outcome.notes);
    return child_check_exec(&sandbox->script, error) && collect(sandbox, &outcome, error) &&
           message_send(engine, MESSAGE_ENDED, &outcome_schema, &outcome,
                        FDS(outcome.written, outcome.tmp, -1), error);
}

static bool live(struct sandbox *sandbox, struct error *error)
{
    if (!build(sandbox, error))
        return false;
    bool ready = sandbox->args->request.unsealed
                     ? receive_order(sandbox, error) && seal(sandbox, &sandbox->order.job, error)
                     : seal(sandbox, NULL, error) && receive_order(sandbox, error);
    return ready && (sandbox->is_probe ? answer_probe(sandbox, error) : run(sandbox, error));
}

void init_main(const struct init_args *args)
{
    struct sandbox sandbox = {args, .root.identity = &args->state->identity,
                              .script.cgroup.folder = -1};
    sandbox.folder = (struct workdir){args, &sandbox.root};
    struct error error = {0};
    if (!live(&sandbox, &error)) {
        kill(-1, SIGKILL);
        message_send_failure(args->socket, &error);
    }
    /* Tearing down is slow, so the engine says when. */
    poll(&(struct pollfd){args->socket, POLLRDHUP}, 1, -1);
    _exit(0);
}
