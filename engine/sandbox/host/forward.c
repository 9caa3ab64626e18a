#include "engine/sandbox/host/forward.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/queue.h>

#include "engine/base/file.h"

/* Each costs the engine two descriptors. Further ones wait in the listeners' backlogs. */
enum { CONNECTION_LIMIT = 128, RETRY_MS = 100 };
enum { OUTSIDE, INSIDE, SIDES };

struct relay_side {
    int socket;
    struct watch *watch;
    bool has_ended; /* what it sends, and the other side knows */
    size_t start;   /* of what it has sent and the other has yet to take */
    size_t end;
    char data[32 << 10];
};

struct forwarded_link {
    TAILQ_ENTRY(forwarded_link) link;
    struct forwarder *forwarder;
    struct timer *resume;
    struct relay_side sides[SIDES];
};

struct forwarded_port {
    struct forwarder *forwarder;
    int port;
    int host_port;
    int socket;
    struct watch *watch;
};

struct forwarder {
    struct loop *loop;
    forward_dialler *dial;
    void *context;
    struct {
        struct forwarded_port **items;
        size_t count;
    } ports;
    TAILQ_HEAD(, forwarded_link) relays; /* oldest first */
    int relay_count;
    struct timer *retry;
    forward_taker *taker; /* or NULL */
};

static void set_accepting(struct forwarder *forwarder, bool accepts)
{
    list_each (port, &forwarder->ports)
        watch_change((*port)->watch, accepts ? POLLIN : 0);
}

static void on_retry(void *context)
{
    set_accepting(context, true);
}

/* Unless both sides ended in order, both are reset, so that what was cut off does not look whole.
 */
static void relay_free(struct forwarded_link *relay)
{
    bool is_whole = relay->sides[OUTSIDE].has_ended && relay->sides[INSIDE].has_ended;
    for (struct relay_side *side = relay->sides; side < relay->sides + SIDES; side++) {
        setsockopt(side->socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = !is_whole},
                   sizeof(struct linger));
        watch_free(side->watch);
        fd_close(&side->socket);
    }
    timer_free(relay->resume);
    TAILQ_REMOVE(&relay->forwarder->relays, relay, link);
    relay->forwarder->relay_count--;
    free(relay);
}

/* Moves bytes until a socket would block, or the loop is due a turn. False if the link broke. */
static bool pass_on(struct forwarded_link *relay, struct relay_side *from,
                    const struct relay_side *to)
{
    enum { STEPS_PER_TURN = 32 };
    for (int step = 0; step < STEPS_PER_TURN; step++) {
        if (from->has_ended)
            return true;
        bool sends = from->start < from->end;
        ssize_t size = sends ? send(to->socket, from->data + from->start, from->end - from->start,
                                    MSG_NOSIGNAL)
                             : recv(from->socket, from->data, sizeof from->data, 0);
        if (size < 0)
            return errno == EAGAIN;
        from->start = sends ? from->start + (size_t)size : 0;
        from->end = sends ? from->end : (size_t)size;
        from->has_ended = !sends && size == 0;
        if (from->has_ended)
            shutdown(to->socket, SHUT_WR);
    }
    timer_start(relay->resume, 0);
    return true;
}

static void pump(void *context)
{
    struct forwarded_link *relay = context;
    struct relay_side *outside = &relay->sides[OUTSIDE];
    struct relay_side *inside = &relay->sides[INSIDE];
    if (!pass_on(relay, inside, outside) || !pass_on(relay, outside, inside) ||
        (outside->has_ended && inside->has_ended))
        relay_free(relay);
}

static void on_ready(void *context, UNUSED int events)
{
    pump(context);
}

void forwarder_dialled(struct forwarder *forwarder, int socket)
{
    struct forwarded_link *relay = TAILQ_FIRST(&forwarder->relays);
    while (relay && relay->sides[INSIDE].socket >= 0)
        relay = TAILQ_NEXT(relay, link);
    if (!relay || socket < 0) {
        fd_close(&socket);
        if (relay)
            relay_free(relay);
        return;
    }
    relay->sides[INSIDE].socket = socket;
    relay->resume = timer_new(forwarder->loop, pump, relay);
    for (struct relay_side *side = relay->sides; side < relay->sides + SIDES; side++) {
        fd_set_nonblocking(side->socket);
        setsockopt(side->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        side->watch = watch_new(forwarder->loop, side->socket, POLLIN | POLLOUT | WATCH_EDGES,
                                on_ready, relay);
    }
}

void forwarder_connect(struct forwarder *forwarder, int port, int socket)
{
    struct forwarded_link *relay = NEW(struct forwarded_link);
    relay->forwarder = forwarder;
    relay->sides[OUTSIDE].socket = socket;
    relay->sides[INSIDE].socket = -1;
    TAILQ_INSERT_TAIL(&forwarder->relays, relay, link);
    forwarder->relay_count++;
    if (!forwarder->dial(forwarder->context, port))
        relay_free(relay);
}

static void on_connection(void *context, UNUSED int events)
{
    const struct forwarded_port *port = context;
    struct forwarder *forwarder = port->forwarder;
    int socket = forwarder->relay_count < CONNECTION_LIMIT
                     ? accept4(port->socket, NULL, NULL, SOCK_CLOEXEC)
                     : -1;
    if (socket < 0) {
        set_accepting(forwarder, false);
        timer_start(forwarder->retry, RETRY_MS);
        return;
    }
    if (forwarder->taker)
        forwarder->taker(forwarder->context, port->port, socket);
    else
        forwarder_connect(forwarder, port->port, socket);
}

int forwarder_listen(struct forwarder *forwarder, int port, int host_port, struct error *error)
{
    if (port < 1 || port > UINT16_MAX || host_port < 0 || host_port > UINT16_MAX) {
        error_format(error, "a port is a number from 1 to %d", UINT16_MAX);
        return -1;
    }
    list_each (known, &forwarder->ports) {
        if ((*known)->port == port && (host_port == 0 || (*known)->host_port == host_port))
            return (*known)->host_port;
    }
    struct sockaddr_in address = {AF_INET, htons(host_port), {htonl(INADDR_LOOPBACK)}};
    OWNED_FD int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0) {
        error_format_errno(error, "cannot listen on 127.0.0.1:%d", host_port);
        return -1;
    }
    struct forwarded_port *added = *list_add(&forwarder->ports) = NEW(struct forwarded_port);
    *added = (struct forwarded_port){forwarder, port, ntohs(address.sin_port), take_fd(&listener)};
    added->watch = watch_new(forwarder->loop, added->socket, POLLIN, on_connection, added);
    return added->host_port;
}

int forwarder_host_port(const struct forwarder *forwarder, int port)
{
    list_each (known, &forwarder->ports) {
        if ((*known)->port == port)
            return (*known)->host_port;
    }
    return 0;
}

struct forwarder *forwarder_new(struct loop *loop, forward_dialler *dial, void *context)
{
    struct forwarder *forwarder = NEW(struct forwarder);
    *forwarder = (struct forwarder){loop, dial, context};
    TAILQ_INIT(&forwarder->relays);
    forwarder->retry = timer_new(loop, on_retry, forwarder);
    return forwarder;
}

struct forwarder *forwarder_new_giving(struct loop *loop, forward_taker *taker, void *context)
{
    struct forwarder *forwarder = forwarder_new(loop, NULL, context);
    forwarder->taker = taker;
    return forwarder;
}

void forwarder_free(struct forwarder *forwarder)
{
    for (struct forwarded_link *relay = TAILQ_FIRST(&forwarder->relays), *next; relay;
         relay = next) {
        next = TAILQ_NEXT(relay, link);
        relay_free(relay);
    }
    list_each (port, &forwarder->ports) {
        watch_free((*port)->watch);
        /* Closing is not enough: a forked task may hold the socket too. */
        shutdown((*port)->socket, SHUT_RDWR);
        fd_close(&(*port)->socket);
        free(*port);
    }
    free(forwarder->ports.items);
    timer_free(forwarder->retry);
    free(forwarder);
}
