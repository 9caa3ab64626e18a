#include "engine/proxy/egress.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/base/confine.h"
#include "engine/base/file.h"
#include "engine/base/message.h"
#include "engine/base/task.h"
#include "engine/model/grant.h"
#include "engine/proxy/proxy.h"

enum {
    ATTEMPT_MS = 2000, /* while there are other addresses to try */
    LAST_ATTEMPT_MS = 30000,
    STOP_MS = 2000, /* for the proxy to hand in its last byte counts */
    REMEMBERED_NAMES = 256,
    NOTE_LIMIT = 5,
};

#define BYTE_COUNT_LIMIT (INT64_C(1) << 53)

/* A name is looked up once, in a task, and the addresses that are checked are the ones used. */
struct name_lookup {
    struct egress *egress; /* NULL if that has stopped: the lookup is then freed when it ends */
    char *name;
    struct strings addresses; /* empty while under way */
};

static const struct schema lookup_schema = SCHEMA(name_lookup,
    FIELD(name_lookup, name, FIELD_STRING),
    FIELD(name_lookup, addresses, FIELD_STRINGS));

/* One connection that the proxy asked for. */
struct dial {
    struct egress *egress; /* NULL while the slot is free */
    struct endpoint target;
    char *label; /* the target, as it is recorded */
    bool allowed;
    bool answered;
    struct name_lookup *awaited;
    struct endpoints addresses; /* those that may be used and have yet to be tried */
    int socket;
    struct watch *watch;
    struct timer *timer;
};

struct egress {
    struct loop *loop;
    struct endpoints grants;
    struct run_report *report;
    struct strings notes;
    pid_t proxy; /* -1 once it is reaped */
    int socket;
    struct watch *watch;
    bool stopping;
    struct dial dials[PROXY_SLOTS];
    struct {
        struct name_lookup **items;
        size_t count;
    } lookups;
};

/*
 * A socket that the proxy did not close in order, as when it is killed, ends with a reset. So a
 * transfer that was cut off does not look whole. Accepted sockets inherit this from the listener.
 */
static void prepare_socket(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void end_attempt(struct dial *dial)
{
    watch_free(take(dial->watch));
    timer_free(take(dial->timer));
    fd_close(&dial->socket);
}

/* Hands over the socket, if there is one. A proxy that cannot be told is killed. */
static void answer(struct dial *dial, enum proxy_status status, char *problem)
{
    struct egress *egress = dial->egress;
    struct proxy_message body = {dial - egress->dials, .status = status, .problem = problem};
    struct error ignored;
    if (!egress->stopping && !message_send(egress->socket, PROXY_ANSWER, &proxy_message_schema,
                                           &body, FDS(dial->socket, -1, -1), &ignored))
        kill(egress->proxy, SIGKILL);
    dial->answered = true;
    end_attempt(dial);
}

static void refuse(struct dial *dial, enum proxy_status status, const char *why)
{
    struct strings *notes = &dial->egress->notes;
    OWNED_MEMORY char *note = text_format("no connection to %s: %.500s", dial->label, why);
    if (notes->count < NOTE_LIMIT && !strings_contain(notes, note))
        strings_add(notes, note);
    dial->allowed = status == PROXY_UNREACHABLE;
    answer(dial, status, note);
}

static int start_connecting(const struct endpoint *to)
{
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&to->address);
    struct sockaddr_in6 six = {AF_INET6, htons((uint16_t)to->port), .sin6_addr = to->address};
    struct sockaddr_in four = {AF_INET, six.sin6_port, {to->address.s6_addr32[3]}};
    OWNED_FD int fd = socket(ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
                             0);
    if (fd < 0)
        return -1;
    prepare_socket(fd);
    int result = ipv4 ? connect(fd, (struct sockaddr *)&four, sizeof(four))
                      : connect(fd, (struct sockaddr *)&six, sizeof(six));
    return result == 0 || errno == EINPROGRESS ? take_fd(&fd) : -1;
}

static void try_next(struct dial *dial, int last_failure);

static void on_slow(void *context)
{
    try_next(context, ETIMEDOUT);
}

static void on_connected(void *context, UNUSED int events)
{
    struct dial *dial = context;
    int failure = EIO;
    getsockopt(dial->socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    if (failure)
        try_next(dial, failure);
    else
        answer(dial, PROXY_CONNECTED, NULL);
}

static void try_next(struct dial *dial, int last_failure)
{
    end_attempt(dial);
    while (dial->socket < 0 && dial->addresses.count) {
        dial->socket = start_connecting(dial->addresses.items);
        last_failure = errno;
        list_remove(&dial->addresses, 0);
    }
    if (dial->socket < 0) {
        refuse(dial, PROXY_UNREACHABLE, strerror(last_failure));
        return;
    }
    dial->watch = watch_new(dial->egress->loop, dial->socket, POLLOUT, on_connected, dial);
    dial->timer = timer_new(dial->egress->loop, on_slow, dial);
    timer_start(dial->timer, dial->addresses.count ? ATTEMPT_MS : LAST_ATTEMPT_MS);
}

/* Whoever runs a name's DNS chooses its addresses, so a special one needs a grant of its own. */
static void use_addresses(struct dial *dial, const struct strings *texts)
{
    struct endpoints addresses = endpoints_parse(texts);
    OWNED_MEMORY char *why = NULL;
    list_each (address, &addresses) {
        address->port = dial->target.port;
        const char *class = address_class(&address->address);
        if (!class || endpoints_cover(&dial->egress->grants, address)) {
            *list_add(&dial->addresses) = *address;
        } else if (!why) {
            OWNED_MEMORY char *grant = endpoint_text(address);
            why = text_format("its address is %s; ask for that with --host %s", class, grant);
        }
    }
    free(addresses.items);
    if (dial->addresses.count)
        try_next(dial, 0);
    else
        refuse(dial, PROXY_FORBIDDEN, why ?: "it has no usable address");
}

static bool resolve(void *context, void *result, struct error *error)
{
    const struct name_lookup *lookup = context;
    struct addrinfo *found = NULL;
    int code = getaddrinfo(lookup->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                           &found);
    if (code != 0)
        return error_set(error, "%s", gai_strerror(code));
    struct strings *addresses = &((struct name_lookup *)result)->addresses;
    for (const struct addrinfo *one = found; one; one = one->ai_next) {
        char text[NI_MAXHOST];
        if (!getnameinfo(one->ai_addr, one->ai_addrlen, text, sizeof(text), NULL, 0,
                         NI_NUMERICHOST))
            strings_add(addresses, text);
    }
    freeaddrinfo(found);
    return addresses->count || error_set(error, "the name has no address");
}

static void lookup_free(struct name_lookup *lookup)
{
    for (size_t i = lookup->egress ? lookup->egress->lookups.count : 0; i-- > 0;) {
        if (lookup->egress->lookups.items[i] == lookup)
            list_remove(&lookup->egress->lookups, i);
    }
    schema_free(&lookup_schema, lookup);
    free(lookup);
}

static void on_resolved(void *context, void *result, const struct error *failure)
{
    struct name_lookup *lookup = context;
    struct egress *egress = lookup->egress;
    lookup->addresses = take(((struct name_lookup *)result)->addresses);
    for (size_t slot = 0; egress && slot < PROXY_SLOTS; slot++) {
        struct dial *dial = &egress->dials[slot];
        if (dial->awaited != lookup)
            continue;
        dial->awaited = NULL;
        if (failure)
            refuse(dial, PROXY_UNREACHABLE, failure->text);
        else
            use_addresses(dial, &lookup->addresses);
    }
    if (!egress || failure || egress->lookups.count > REMEMBERED_NAMES)
        lookup_free(lookup);
}

static struct name_lookup *look_up(struct egress *egress, const char *name, struct error *error)
{
    static const struct task_type task = {&lookup_schema, resolve, on_resolved, .isolated = true};
    list_each (known, &egress->lookups) {
        if (text_equal((*known)->name, name))
            return *known;
    }
    struct name_lookup *lookup = NEW(struct name_lookup);
    *lookup = (struct name_lookup){.egress = egress, .name = text_copy(name)};
    if (task_start(egress->loop, &task, lookup, error))
        return *list_add(&egress->lookups) = lookup;
    lookup_free(lookup);
    return NULL;
}

static void connect_granted(struct dial *dial)
{
    if (dial->target.literal) {
        *list_add(&dial->addresses) = dial->target;
        try_next(dial, 0);
        return;
    }
    struct error error;
    struct name_lookup *lookup = look_up(dial->egress, dial->target.host, &error);
    if (!lookup)
        refuse(dial, PROXY_UNREACHABLE, error.text);
    else if (lookup->addresses.count)
        use_addresses(dial, &lookup->addresses);
    else
        dial->awaited = lookup;
}

static bool dial_begin(struct egress *egress, struct dial *dial,
                       const struct proxy_message *request)
{
    struct endpoint target = {0};
    struct error ignored;
    if (request->target &&
        (!endpoint_parse(request->target, &target, &ignored) || target.wildcard || !target.port))
        return false;
    *dial = (struct dial){.egress = egress, .target = target, .socket = -1};
    dial->label = request->target ? endpoint_text(&target) : text_copy("an unnamed host");
    /* The grants come first: even a lookup would carry the name to the outside. */
    dial->allowed = request->target && endpoints_cover(&egress->grants, &target);
    if (!request->target) {
        refuse(dial, PROXY_MALFORMED, request->problem ?: "");
    } else if (!dial->allowed) {
        OWNED_MEMORY char *why = text_format("it was not granted; ask for it with --host %s",
                                             dial->label);
        refuse(dial, PROXY_FORBIDDEN, why);
    } else if (!egress->stopping) {
        connect_granted(dial);
    }
    return true;
}

static void add_bytes(int64_t *total, int64_t claimed)
{
    *total += MIN(MAX(claimed, 0), BYTE_COUNT_LIMIT - *total);
}

static void dial_end(struct dial *dial, int64_t sent, int64_t received)
{
    struct observation *seen = run_report_observe(dial->egress->report, OBSERVED_CONNECT,
                                                  dial->label, dial->allowed);
    if (seen) {
        add_bytes(&seen->bytes_sent, sent);
        add_bytes(&seen->bytes_received, received);
    }
    end_attempt(dial);
    free(dial->addresses.items);
    free(dial->label);
    *dial = (struct dial){0};
}

/* A slot cannot be given up before its answer, which bounds the lookups under way. */
static bool obey(struct egress *egress, int kind, const struct proxy_message *body)
{
    if (body->slot < 0 || body->slot >= PROXY_SLOTS)
        return false;
    struct dial *dial = &egress->dials[body->slot];
    if (!dial->egress)
        return kind == PROXY_REQUEST && dial_begin(egress, dial, body);
    if (kind != PROXY_CLOSED || !(dial->answered || egress->stopping))
        return false;
    dial_end(dial, body->sent, body->received);
    return true;
}

static bool hear_proxy(struct egress *egress, struct error *error)
{
    OWNED_MESSAGE struct message message;
    struct proxy_message body = {0};
    bool heard = message_receive(egress->socket, 0, &message, error) &&
                 message_read(&message, &proxy_message_schema, &body, error) &&
                 (obey(egress, message.kind, &body) || error_set(error, "it broke its protocol"));
    schema_free(&proxy_message_schema, &body);
    return heard;
}

/* The listener and every connection go with the process. Only an exit on request needs no note. */
static void end_proxy(struct egress *egress, const struct error *cause)
{
    int status = -1;
    if (egress->proxy > 0) {
        kill(egress->proxy, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(egress->proxy, &status, 0));
    }
    egress->proxy = -1;
    watch_free(take(egress->watch));
    fd_close(&egress->socket);
    for (size_t slot = 0; slot < PROXY_SLOTS; slot++) {
        if (egress->dials[slot].egress)
            dial_end(&egress->dials[slot], 0, 0);
    }
    if (!egress->stopping || status != 0)
        strings_add_owned(&egress->notes,
                          text_format("the proxy failed, so the script lost its connections and "
                                      "their bytes are not counted: %.500s",
                                      cause->text));
}

static void on_message(void *context, UNUSED int events)
{
    struct error error;
    if (!hear_proxy(context, &error))
        end_proxy(context, &error);
}

struct egress *egress_start(struct loop *loop, int listener, const struct strings *hosts,
                            struct run_report *report)
{
    struct egress *egress = NEW(struct egress);
    struct error error;
    *egress = (struct egress){loop, endpoints_parse(hosts), report, .socket = -1};
    fd_set_nonblocking(listener);
    prepare_socket(listener);
    egress->proxy = confine_start(PROXY_PROCESS, &egress->socket, &error);
    if (egress->proxy > 0 &&
        message_send(egress->socket, PROXY_LISTEN, NULL, NULL, FDS(listener, -1, -1), &error)) {
        fd_set_nonblocking(egress->socket);
        egress->watch = watch_new(loop, egress->socket, POLLIN, on_message, egress);
    } else {
        end_proxy(egress, &error);
    }
    fd_close(&listener);
    return egress;
}

/* End-of-file tells the proxy to close its connections, report them and exit. */
static void stop_proxy(struct egress *egress)
{
    egress->stopping = true;
    shutdown(egress->socket, SHUT_WR);
    for (int64_t deadline = clock_steady() + STOP_MS; egress->proxy > 0;) {
        int64_t left = deadline - clock_steady();
        if (left <= 0)
            end_proxy(egress, &(struct error){.text = "it stopped answering"});
        else if (poll(&(struct pollfd){egress->socket, POLLIN}, 1, (int)left) > 0)
            on_message(egress, POLLIN);
    }
}

void egress_stop(struct egress *egress, struct strings *notes)
{
    if (!egress)
        return;
    stop_proxy(egress);
    list_each (lookup, &egress->lookups) {
        (*lookup)->egress = NULL;
        if ((*lookup)->addresses.count)
            lookup_free(*lookup);
    }
    strings_add_all(notes, &egress->notes);
    strings_free(&egress->notes);
    free(egress->lookups.items);
    free(egress->grants.items);
    free(egress);
}

/* The script's own servers are reached directly, unless it is the host's that were granted. */
static char *direct_hosts(const struct strings *hosts)
{
    static const char *const own[] = {"localhost", "127.0.0.1", "::1"};
    OWNED_STRINGS struct strings direct = {0};
    struct endpoints grants = endpoints_parse(hosts);
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        bool granted = false;
        list_each (grant, &grants)
            granted |= text_equal(grant->host, own[i]);
        if (!granted)
            strings_add(&direct, own[i]);
    }
    free(grants.items);
    return strings_join(&direct, ",");
}

void egress_add_environment(const struct strings *hosts, int port, struct strings *environment)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    if (!hosts->count)
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strings_add_owned(environment, text_format("%s=http://127.0.0.1:%d", names[i], port));
    OWNED_MEMORY char *direct = direct_hosts(hosts);
    strings_add_owned(environment, text_format("no_proxy=%s", direct));
    strings_add_owned(environment, text_format("NO_PROXY=%s", direct));
    strings_add(environment, "NODE_USE_ENV_PROXY=1");
}
