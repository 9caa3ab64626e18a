#include "engine/proxy/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "engine/base/task.h"

enum {
    ATTEMPT_MS = 2000, /* while there are other addresses to try */
    LAST_ATTEMPT_MS = 30000,
    REMEMBERED_NAMES = 256,
};

struct answer {
    struct strings addresses;
};

static const struct schema answer_schema = SCHEMA(answer,
    FIELD(answer, addresses, FIELD_STRINGS));

/* One under way outlives its dialer, and is freed when it ends. */
struct lookup {
    LIST_ENTRY(lookup) link;
    struct dialer *dialer;
    char *name;
    struct strings addresses; /* empty while under way */
};

struct call {
    LIST_ENTRY(call) link;
    struct dialer *dialer;
    struct endpoint target;
    bool granted;
    struct lookup *awaited;
    struct endpoints addresses; /* those that may be used and have yet to be tried */
    int socket;
    struct watch *watch;
    struct timer *timer;
    dial_handler *handler;
    void *context;
};

struct dialer {
    struct loop *loop;
    struct endpoints grants;
    LIST_HEAD(, call) calls;
    LIST_HEAD(, lookup) lookups;
    size_t remembered;
};

static void hang_up(struct call *call)
{
    watch_free(take(call->watch));
    timer_free(take(call->timer));
    fd_close(&call->socket);
}

static void call_free(struct call *call)
{
    LIST_REMOVE(call, link);
    hang_up(call);
    free(call->addresses.items);
    free(call);
}

/* Takes `why`. */
static void finish(struct call *call, enum dial_result result, char *why)
{
    watch_free(take(call->watch));
    int connected = result == DIAL_CONNECTED ? take_fd(&call->socket) : -1;
    call->handler(call->context, result, connected, why);
    free(why);
    call_free(call);
}

static int start_connecting(const struct endpoint *to)
{
    bool old = IN6_IS_ADDR_V4MAPPED(&to->address);
    struct sockaddr_in6 six = {AF_INET6, htons((uint16_t)to->port), .sin6_addr = to->address};
    struct sockaddr_in four = {AF_INET, six.sin6_port, {to->address.s6_addr32[3]}};
    OWNED_FD int fd = socket(old ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
                             0);
    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int result = old ? connect(fd, (struct sockaddr *)&four, sizeof(four))
                     : connect(fd, (struct sockaddr *)&six, sizeof(six));
    return result == 0 || errno == EINPROGRESS ? take_fd(&fd) : -1;
}

static void try_next(struct call *call, int last_failure);

static void on_slow(void *context)
{
    try_next(context, ETIMEDOUT);
}

static void on_connected(void *context, UNUSED int events)
{
    struct call *call = context;
    int failure = EIO;
    getsockopt(call->socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    if (failure)
        try_next(call, failure);
    else
        finish(call, DIAL_CONNECTED, NULL);
}

static void try_next(struct call *call, int last_failure)
{
    hang_up(call);
    while (call->socket < 0 && call->addresses.count) {
        call->socket = start_connecting(call->addresses.items);
        last_failure = errno;
        list_remove(&call->addresses, 0);
    }
    if (call->socket < 0) {
        finish(call, DIAL_FAILED, text_copy(strerror(last_failure)));
        return;
    }
    call->watch = watch_new(call->dialer->loop, call->socket, POLLOUT, on_connected, call);
    call->timer = timer_new(call->dialer->loop, on_slow, call);
    timer_start(call->timer, call->addresses.count ? ATTEMPT_MS : LAST_ATTEMPT_MS);
}

/* Whoever runs a name's DNS chooses its addresses, so a special one needs a grant of its own. */
static void use_addresses(struct call *call, const struct strings *addresses)
{
    OWNED_MEMORY char *why = NULL;
    list_each (text, addresses) {
        struct endpoint address;
        struct error ignored;
        if (!endpoint_parse(*text, &address, &ignored) || !address.literal)
            continue;
        address.port = call->target.port;
        const char *class = address_class(&address.address);
        if (!class || endpoints_cover(&call->dialer->grants, &address)) {
            *list_add(&call->addresses) = address;
        } else if (!why) {
            OWNED_MEMORY char *grant = endpoint_text(&address);
            why = text_format("its address is %s; ask for that with --host %s", class, grant);
        }
    }
    if (call->addresses.count)
        try_next(call, 0);
    else
        finish(call, DIAL_REFUSED, take(why) ?: text_copy("it has no usable address"));
}

static bool resolve(void *context, void *answer, struct error *error)
{
    const struct lookup *lookup = context;
    struct addrinfo *found = NULL;
    int code = getaddrinfo(lookup->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                           &found);
    if (code != 0)
        return error_set(error, "%s", gai_strerror(code));
    struct strings *addresses = &((struct answer *)answer)->addresses;
    for (const struct addrinfo *one = found; one; one = one->ai_next) {
        char text[NI_MAXHOST];
        if (!getnameinfo(one->ai_addr, one->ai_addrlen, text, sizeof(text), NULL, 0,
                         NI_NUMERICHOST))
            strings_add(addresses, text);
    }
    freeaddrinfo(found);
    return addresses->count || error_set(error, "the name has no address");
}

static void lookup_free(struct lookup *lookup)
{
    if (lookup->dialer)
        LIST_REMOVE(lookup, link);
    strings_free(&lookup->addresses);
    free(lookup->name);
    free(lookup);
}

static void on_resolved(void *context, void *answer, const struct error *failure)
{
    struct lookup *lookup = context;
    struct dialer *dialer = lookup->dialer;
    if (!failure)
        lookup->addresses = take(((struct answer *)answer)->addresses);
    for (struct call *call = dialer ? LIST_FIRST(&dialer->calls) : NULL, *next; call; call = next) {
        next = LIST_NEXT(call, link);
        if (call->awaited != lookup)
            continue;
        call->awaited = NULL;
        if (failure)
            finish(call, DIAL_FAILED, text_copy(failure->text));
        else
            use_addresses(call, &lookup->addresses);
    }
    if (!dialer || failure || dialer->remembered++ >= REMEMBERED_NAMES)
        lookup_free(lookup);
}

static struct lookup *look_up(struct dialer *dialer, const char *name, struct error *error)
{
    static const struct task_type task = {&answer_schema, resolve, on_resolved, .isolated = true};
    struct lookup *lookup = NULL;
    LIST_FOREACH(lookup, &dialer->lookups, link)
    {
        if (text_equal(lookup->name, name))
            return lookup;
    }
    lookup = NEW(struct lookup);
    *lookup = (struct lookup){.dialer = dialer, .name = text_copy(name)};
    LIST_INSERT_HEAD(&dialer->lookups, lookup, link);
    if (task_start(dialer->loop, &task, lookup, error))
        return lookup;
    lookup_free(lookup);
    return NULL;
}

static void connect_by_name(struct call *call)
{
    struct error error;
    struct lookup *lookup = look_up(call->dialer, call->target.host, &error);
    if (!lookup)
        finish(call, DIAL_FAILED, text_copy(error.text));
    else if (lookup->addresses.count)
        use_addresses(call, &lookup->addresses);
    else
        call->awaited = lookup;
}

/* The grants come first: even a lookup would carry the name to the outside. */
static void begin(void *context)
{
    struct call *call = context;
    if (!call->granted) {
        OWNED_MEMORY char *grant = endpoint_text(&call->target);
        finish(call, DIAL_REFUSED,
               text_format("it was not granted; ask for it with --host %s", grant));
    } else if (call->target.literal) {
        *list_add(&call->addresses) = call->target;
        try_next(call, 0);
    } else {
        connect_by_name(call);
    }
}

bool dialer_call(struct dialer *dialer, const struct endpoint *target, dial_handler *handler,
                 void *context)
{
    struct call *call = NEW(struct call);
    *call = (struct call){
        .dialer = dialer, .target = *target, .socket = -1, .handler = handler, .context = context};
    LIST_INSERT_HEAD(&dialer->calls, call, link);
    call->timer = timer_new(dialer->loop, begin, call);
    timer_start(call->timer, 0);
    return call->granted = endpoints_cover(&dialer->grants, target);
}

struct dialer *dialer_new(struct loop *loop, const struct strings *grants)
{
    struct dialer *dialer = NEW(struct dialer);
    dialer->loop = loop;
    list_each (text, grants) {
        struct endpoint grant;
        struct error ignored;
        if (endpoint_parse(*text, &grant, &ignored))
            *list_add(&dialer->grants) = grant;
    }
    return dialer;
}

void dialer_free(struct dialer *dialer)
{
    for (struct call *call = LIST_FIRST(&dialer->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        call_free(call);
    }
    for (struct lookup *lookup = LIST_FIRST(&dialer->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, link);
        lookup->dialer = NULL;
        if (lookup->addresses.count)
            lookup_free(lookup);
    }
    free(dialer->grants.items);
    free(dialer);
}
