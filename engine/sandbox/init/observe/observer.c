#include "engine/sandbox/init/observe/observer.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "engine/base/path.h"
#include "engine/sandbox/kernel.h"

/* Scratch space, and what ordinary libraries try unasked. */
static const char *const unremarkable[] = {
    "/tmp",
    "/tmp/*",
    "/var/tmp",
    "/var/tmp/*",
    "/proc/*",
    "/dev/shm/*",
    "/dev/pts/*",
    "/dev/fd/*",
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/std*",
    "/dev/log",
    (SANDBOX_HOME "/.cache/*"),
    (SANDBOX_HOME "/.npm/*"),
    (SANDBOX_HOME "/.cargo/.*"),
    (SANDBOX_HOME "/.config/go/telemetry/*"),
    "*/__pycache__",
    "*/__pycache__/*",
    "/var/cache/fontconfig*",
    "/usr/*/fonts/*.uuid*",
    "/var/lock/*",
    "/run/lock/*",
    "/var/run/nscd/socket",
    "/run/systemd/userdb/*",
};

/* A workspace may itself lie in scratch space, where its neighbours are still outside it. */
static bool is_beside_folder(const char *folder, const char *path)
{
    const char *scratch = path_below("/tmp", folder) ? "/tmp/" : "/var/tmp/";
    if (!text_starts(folder, scratch))
        return false;
    size_t top = strlen(scratch) + strcspn(folder + strlen(scratch), "/");
    return strncmp(folder, path, top) == 0 && path[top] == '/' && !strstr(path, "/__pycache__");
}

static bool is_outside(const struct observer *observer, const char *path)
{
    if (path_below(observer->folder, path))
        return false;
    if (is_beside_folder(observer->folder, path))
        return true;
    for (size_t i = 0; i < COUNT_OF(unremarkable); i++) {
        if (fnmatch(unremarkable[i], path, 0) == 0)
            return false;
    }
    return true;
}

/* A short cut for the usual case: one thread that writes many files where it stands. */
static bool plainly_inside(struct observer *observer, const struct syscall_args *call,
                           struct path_operand operand)
{
    if (observer->writer != call->thread) {
        fd_close(&observer->writer_folder);
        observer->writer = call->thread;
        observer->writer_folder = syscall_folder_within(call, observer->folder);
    }
    return syscall_stays_below(call, operand, observer->writer_folder);
}

static char *written_outside(struct observer *observer, const struct syscall_args *call,
                             struct path_operand operand)
{
    if (plainly_inside(observer, call, operand))
        return NULL;
    OWNED_MEMORY char *path = syscall_path(call, operand);
    enum syscall_purpose purpose = call->watched->purpose;
    bool through_last = purpose == SYSCALL_OPEN || purpose == SYSCALL_OPEN_HOW ||
                        purpose == SYSCALL_WRITE;
    bool outside = path && (is_outside(observer, path) ||
                            (path_follow_links(&path, through_last) && is_outside(observer, path)));
    return outside ? take(path) : NULL;
}

static bool subject_exists(const struct syscall_args *call)
{
    OWNED_FD int file = syscall_open(call, call->watched->subject);
    return file >= 0;
}

/* `mkdir -p` tries every parent, and libraries make their folders in HOME as they load. */
static char *made_outside(struct observer *observer, const struct syscall_args *call)
{
    OWNED_MEMORY char *path = written_outside(observer, call, call->watched->subject);
    return path && !text_starts(path, SANDBOX_HOME "/.") && !subject_exists(call) ? take(path)
                                                                                  : NULL;
}

static bool opens_for_writing(const struct syscall_args *call)
{
    uint64_t flags = 0;
    syscall_read(call, call->watched->subject.name + 1, &flags, sizeof flags);
    return flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC);
}

/* A search of PATH tries programs that are not there. */
static char *started_program(const struct syscall_args *call)
{
    OWNED_MEMORY char *path = syscall_path(call, call->watched->subject);
    bool by_descriptor = call->watched->subject.folder >= 0 ||
                         (path && (path_below("/proc", path) || path_below("/dev/fd", path)));
    return by_descriptor || subject_exists(call) ? take(path) : NULL;
}

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    char terminated[sizeof(struct sockaddr_un) + 1];
};

static bool is_own_host(const union address *address)
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(v6))
        return IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_UNSPECIFIED(v6);
    uint32_t v4 = ntohl(address->any.sa_family == AF_INET ? address->v4.sin_addr.s_addr
                                                          : v6->s6_addr32[3]);
    return v4 == INADDR_ANY || v4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* On its own loopback, a script reaches out only when it dials a server that it did not start. */
static bool reaches_out(const struct observer *observer, const struct syscall_args *call,
                        const union address *address)
{
    unsigned port = ntohs(address->v4.sin_port);
    if (!is_own_host(address))
        return true;
    if ((observer->own_ports->bits && isset(observer->own_ports->bits, port)) ||
        (observer->proxy_port && (int)port == observer->proxy_port))
        return false;
    BORROWED_FD int socket = syscall_borrow_fd(call);
    int type = SOCK_STREAM;
    getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM;
}

/* Nothing in HOME is the host's. */
static bool is_own_socket(const char *path)
{
    OWNED_FD int found = path_below(SANDBOX_HOME, path) && !strstr(path, "/..")
                             ? kernel_open_path(AT_FDCWD, path, RESOLVE_NO_SYMLINKS)
                             : -1;
    return found >= 0;
}

static char *dialled(const struct observer *observer, const struct syscall_args *call)
{
    union address address = {.terminated = {0}};
    int argument = call->watched->subject.name;
    syscall_read(call, argument, &address,
                 MIN((socklen_t)call->arguments[argument + 1], sizeof address.local));
    const char *path = address.terminated + offsetof(struct sockaddr_un, sun_path);
    int family = address.any.sa_family;
    if (family == AF_UNIX)
        return *path == '/' && is_outside(observer, path) && !is_own_socket(path) ? text_copy(path)
                                                                                  : NULL;
    if ((family != AF_INET && family != AF_INET6) || !reaches_out(observer, call, &address))
        return NULL;
    char host[INET6_ADDRSTRLEN];
    inet_ntop(family, family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr,
              host, sizeof host);
    return text_format(family == AF_INET ? "%s:%u" : "[%s]:%u", host, ntohs(address.v4.sin_port));
}

static void note_own_port(struct observer *observer, const struct syscall_args *call)
{
    union address address = {.terminated = {0}};
    BORROWED_FD int socket = syscall_borrow_fd(call);
    if (getsockname(socket, &address.any, &(socklen_t){sizeof address.local}) < 0 ||
        address.any.sa_family == AF_UNIX)
        return;
    struct port_set *own = observer->own_ports;
    if (!own->bits)
        own->bits = must_allocate((UINT16_MAX + 1) / CHAR_BIT, 1);
    setbit(own->bits, ntohs(address.v4.sin_port));
}

struct pending_observation observer_read(struct observer *observer, const struct syscall_args *call)
{
    const struct watched_syscall *watched = call->watched;
    struct pending_observation write = {OBSERVED_WRITE_OUTSIDE};
    switch (watched->purpose) {
    case SYSCALL_EXEC:
        if (observer->interpreter_started)
            return (struct pending_observation){OBSERVED_EXEC, {started_program(call)}};
        observer->interpreter_started = true;
        break;
    case SYSCALL_CONNECT:
        return (struct pending_observation){OBSERVED_CONNECT, {dialled(observer, call)}};
    case SYSCALL_CHANGE_FOLDER:
        observer->writer = 0;
        break;
    case SYSCALL_LISTEN:
        note_own_port(observer, call);
        break;
    case SYSCALL_MAKE_FOLDER:
        write.targets[0] = made_outside(observer, call);
        break;
    case SYSCALL_RENAME:
        write.targets[0] = written_outside(observer, call, watched->subject);
        write.targets[1] = written_outside(observer, call, watched->destination);
        break;
    case SYSCALL_LINK:
        write.targets[0] = written_outside(observer, call, watched->destination);
        break;
    case SYSCALL_OPEN_HOW:
    case SYSCALL_OPEN:
    case SYSCALL_WRITE:
    case SYSCALL_NAME:
        if (watched->purpose != SYSCALL_OPEN_HOW || opens_for_writing(call))
            write.targets[0] = written_outside(observer, call, watched->subject);
        break;
    default:
        break;
    }
    return write;
}

void observer_count(struct observer *observer, const struct pending_observation *seen)
{
    for (size_t i = 0; i < COUNT_OF(seen->targets); i++) {
        if (seen->targets[i])
            run_report_observe(observer->report, seen->kind, seen->targets[i], false);
    }
}

void pending_observation_free(struct pending_observation *seen)
{
    for (size_t i = 0; i < COUNT_OF(seen->targets); i++)
        free(take(seen->targets[i]));
}

void observer_forget_own_servers(struct observer *observer)
{
    struct observations *observed = &observer->report->observed;
    for (size_t i = observer->own_ports->bits ? observed->count : 0; i-- > 0;) {
        const struct observation *seen = &observed->items[i];
        int64_t port = text_starts(seen->target, "127.0.0.1:") ? kernel_number(seen->target, ":")
                       : text_starts(seen->target, "[::1]:")   ? kernel_number(seen->target, "]:")
                                                               : 0;
        if (seen->kind == OBSERVED_CONNECT && port > 0 && port <= UINT16_MAX &&
            isset(observer->own_ports->bits, port)) {
            free(seen->target);
            list_remove(observed, i);
        }
    }
}

static const char *first_target(const struct run_report *report, enum observed_kind kind)
{
    list_each (seen, &report->observed) {
        if (seen->kind == kind)
            return seen->target;
    }
    return NULL;
}

void observer_explain(const struct observer *observer, struct strings *notes)
{
    const char *address = first_target(observer->report, OBSERVED_CONNECT);
    const char *path = first_target(observer->report, OBSERVED_WRITE_OUTSIDE);
    const char *why = observer->proxy_port
                          ? "granted hosts are reached only through the proxy in $HTTPS_PROXY"
                          : "this sandbox has no network; ask for a host with --host";
    if (address && *address == '/')
        why = "this sandbox has none of the host's sockets";
    if (address)
        strings_add_owned(notes, text_format("could not reach %s: %s", address, why));
    if (path)
        strings_add_owned(notes, text_format("%s is outside %s: other folders are read-only, or "
                                             "are thrown away after the run",
                                             path, observer->folder));
}
