#include "engine/proxy/proxy.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "engine/base/confine.h"
#include "engine/base/loop.h"
#include "engine/base/message.h"
#include "engine/proxy/http.h"

enum { RETRY_MS = 100, HEAD_READ_SIZE = 16 * 1024, CHUNK_SIZE = 256 * 1024 };

/* Without socket and connect, it reaches only the sandbox and what the engine hands it. */
static const struct confine_rule allowed_calls[] = {
    {SYS_accept4},
    {SYS_shutdown},
    {SYS_setsockopt, {CONFINE_EQUALS(1, SOL_SOCKET), CONFINE_EQUALS(2, SO_LINGER)}},
    {SYS_epoll_ctl},
    {SYS_epoll_pwait},
#ifdef SYS_epoll_wait
    {SYS_epoll_wait},
#endif
};

static const struct confinement confinement = {
    .name = PROXY_PROCESS,
    .rules = allowed_calls,
    .rule_count = COUNT_OF(allowed_calls),
    .memory_limit = 256 << 20,
    .descriptor_limit = 2 * PROXY_SLOTS + 16,
};

static const char *const statuses[] = {"200 Connected", "400 Bad Request", "403 Forbidden",
                                       "502 Bad Gateway", NULL};

const struct schema proxy_message_schema = SCHEMA(proxy_message,
    FIELD(proxy_message, slot, FIELD_NUMBER),
    FIELD(proxy_message, target, FIELD_STRING),
    FIELD(proxy_message, problem, FIELD_STRING),
    FIELD(proxy_message, status, FIELD_CHOICE, .choices = statuses),
    FIELD(proxy_message, sent, FIELD_NUMBER),
    FIELD(proxy_message, received, FIELD_NUMBER));

/* The client or the server, and what is on its way to it. */
struct relay_end {
    struct relay *relay;
    struct relay_end *other;
    int fd; /* or -1: nothing comes from it, and what is sent to it is dropped */
    struct watch *watch;
    struct buffer outgoing;
    size_t offset; /* in `outgoing` */
    bool drained;  /* nothing more comes from it */
    bool shut;     /* nothing more goes to it */
    int64_t bytes_read;
    int64_t bytes_written;
};

/* It reads a request, asks the engine, and then carries bytes no faster than they are taken. */
struct relay {
    struct proxy *proxy; /* NULL while the slot is free */
    struct relay_end client;
    struct relay_end server;
    struct buffer head;
    struct http_response response;
    bool requested;
    bool tunnel;
    bool broken;
};

struct proxy {
    struct loop *loop;
    int listener;
    struct watch *accepting;
    struct timer *retry;
    struct relay relays[PROXY_SLOTS];
};

__attribute__((noreturn)) static void fail(const struct error *error)
{
    message_send_failure(CONFINE_PARENT_FD, error);
    _exit(EXIT_BROKEN);
}

static void tell_engine(const struct relay *relay, int kind, struct proxy_message body)
{
    struct error error;
    body.slot = relay - relay->proxy->relays;
    if (!message_send(CONFINE_PARENT_FD, kind, &proxy_message_schema, &body, NULL, &error))
        fail(&error);
}

static void resume_accepting(void *context)
{
    const struct proxy *proxy = context;
    watch_change(proxy->accepting, POLLIN);
}

/* Sockets come from the engine set to be reset when closed. Only an orderly end undoes that. */
static void close_end(struct relay_end *end)
{
    if (!end->relay->broken)
        setsockopt(end->fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    watch_free(end->watch);
    fd_close(&end->fd);
    buffer_free(&end->outgoing);
}

static void relay_close(struct relay *relay)
{
    close_end(&relay->client);
    close_end(&relay->server);
    buffer_free(&relay->head);
    buffer_free(&relay->response.held);
    if (relay->requested)
        tell_engine(relay, PROXY_CLOSED,
                    (struct proxy_message){.sent = relay->server.bytes_written,
                                           .received = relay->server.bytes_read});
    resume_accepting(take(relay->proxy));
}

/* malloc leaves a large block off a cache line, which slows the kernel's copies on some CPUs. */
static char *make_room(struct buffer *empty)
{
    enum { CACHE_LINE = 64, CAPACITY = CHUNK_SIZE + CACHE_LINE };
    if (empty->capacity < CAPACITY) {
        buffer_free(empty);
        *empty = (struct buffer){must_exist(aligned_alloc(CACHE_LINE, CAPACITY)),
                                 .capacity = CAPACITY};
    }
    return empty->data;
}

static void receive(struct relay_end *from)
{
    struct relay *relay = from->relay;
    struct buffer *out = &from->other->outgoing;
    ssize_t got = read(from->fd, make_room(out), CHUNK_SIZE);
    buffer_resize(out, got > 0 ? (size_t)got : 0);
    from->bytes_read += (int64_t)out->size;
    from->drained = got == 0 || (got < 0 && errno != EAGAIN);
    if (got >= 0 && from == &relay->server && !relay->tunnel)
        http_response_amend(&relay->response, out);
    /* A reset is passed on as one, so that a cut-off download does not look whole. */
    if (got < 0 && from->drained)
        relay->broken = from->other->drained = from->other->shut = from->shut = true;
}

static void deliver(struct relay_end *to)
{
    size_t left = to->outgoing.size - to->offset;
    if (left && !to->shut) {
        ssize_t sent = write(to->fd, to->outgoing.data + to->offset, left);
        to->shut = sent < 0 && errno != EAGAIN;
        to->offset += sent > 0 ? (size_t)sent : 0;
        to->bytes_written += sent > 0 ? sent : 0;
    }
    if (to->outgoing.size && (to->shut || to->offset == to->outgoing.size))
        buffer_resize(&to->outgoing, to->offset = 0);
    if (!to->shut && !to->outgoing.size && to->other->drained) {
        shutdown(to->fd, SHUT_WR);
        to->shut = true;
    }
}

static bool wants_input(const struct relay_end *end)
{
    return !end->drained && !end->other->outgoing.size;
}

static void on_ready(void *context, int events);

/* A socket with nothing to wait for is not watched, as its hang-up would be told without end. */
static void rewatch(struct relay_end *end)
{
    int events = (wants_input(end) ? POLLIN : 0) | (end->outgoing.size ? POLLOUT : 0);
    if (!events)
        watch_free(take(end->watch));
    else if (end->watch)
        watch_change(end->watch, events);
    else
        end->watch = watch_new(end->relay->proxy->loop, end->fd, events, on_ready, end);
}

static void on_ready(void *context, int events)
{
    struct relay_end *end = context;
    struct relay *relay = end->relay;
    if (events & ~POLLOUT && wants_input(end))
        receive(end);
    deliver(&relay->server);
    deliver(&relay->client);
    /* A client that has gone leaves nobody to read for. A refused one may still be sending. */
    if (relay->client.drained && relay->client.shut && relay->server.shut) {
        relay_close(relay);
        return;
    }
    rewatch(&relay->client);
    rewatch(&relay->server);
}

static void relay_start(struct relay *relay, const struct proxy_message *answer, int server)
{
    const char *status = statuses[answer->status];
    if (answer->status != PROXY_CONNECTED) {
        OWNED_MEMORY char *body = text_format("signoff: %s\n", answer->problem);
        buffer_format(&relay->client.outgoing,
                      "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                      "Connection: close\r\n\r\n%s",
                      status, strlen(body), body);
    } else if (relay->tunnel) {
        buffer_format(&relay->client.outgoing, "HTTP/1.1 %s\r\n\r\n", status);
    }
    relay->server.fd = server;
    relay->server.drained = relay->server.shut = server < 0;
    on_ready(&relay->client, POLLOUT);
}

/* Queues what the server is to get first. Returns HOST:PORT, which the caller frees, or NULL. */
static char *parse_request(struct relay *relay, size_t head_size, struct error *error)
{
    if (head_size == 0 || head_size > HTTP_HEAD_LIMIT) {
        error_format(error, "the request's head is over %s", size_label(HTTP_HEAD_LIMIT).text);
        return NULL;
    }
    struct http_request request = {0};
    bool valid = http_request_parse(relay->head.data, head_size, &request, error);
    relay->tunnel = request.tunnel;
    relay->server.outgoing = request.forward;
    buffer_add(&relay->server.outgoing, relay->head.data + head_size, relay->head.size - head_size);
    return valid ? endpoint_text(&request.target) : NULL;
}

static void on_request(void *context, UNUSED int events)
{
    struct relay *relay = context;
    struct buffer *head = &relay->head;
    ssize_t got = read(relay->client.fd, buffer_reserve(head, HEAD_READ_SIZE), HEAD_READ_SIZE);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            relay_close(relay);
        return;
    }
    buffer_resize(head, head->size + (size_t)got);
    size_t head_size = http_head_size(head->data, head->size);
    if (head_size == 0 && head->size <= HTTP_HEAD_LIMIT)
        return;
    watch_free(take(relay->client.watch));
    struct error error;
    OWNED_MEMORY char *target = parse_request(relay, head_size, &error);
    relay->requested = true;
    tell_engine(relay, PROXY_REQUEST,
                (struct proxy_message){.target = target, .problem = target ? NULL : error.text});
}

static void on_client(void *context, UNUSED int events)
{
    struct proxy *proxy = context;
    struct relay *relay = proxy->relays;
    while (relay < proxy->relays + PROXY_SLOTS && relay->proxy)
        relay++;
    if (relay == proxy->relays + PROXY_SLOTS) {
        watch_change(proxy->accepting, 0);
        return;
    }
    int client = accept4(proxy->listener, NULL, NULL, SOCK_NONBLOCK);
    if (client >= 0) {
        *relay = (struct relay){
            .proxy = proxy,
            .client = {.relay = relay, .other = &relay->server, .fd = client},
            .server = {.relay = relay, .other = &relay->client, .fd = -1},
        };
        relay->client.watch = watch_new(proxy->loop, client, POLLIN, on_request, relay);
    } else if (errno != EAGAIN) {
        /* Out of descriptors, the listener would stay ready and keep the loop spinning. */
        watch_change(proxy->accepting, 0);
        timer_start(proxy->retry, RETRY_MS);
    }
}

static void on_engine(void *context, UNUSED int events)
{
    struct proxy *proxy = context;
    OWNED_MESSAGE struct message message;
    struct proxy_message answer = {0};
    struct error error = {0};
    if (!message_receive(CONFINE_PARENT_FD, 0, &message, &error)) {
        if (error.number != EPIPE)
            fail(&error);
        loop_stop(proxy->loop);
    } else if (message.kind == PROXY_LISTEN) {
        proxy->listener = take_fd(&message.fds[0]);
        proxy->accepting = watch_new(proxy->loop, proxy->listener, POLLIN, on_client, proxy);
    } else if (message_read(&message, &proxy_message_schema, &answer, &error)) {
        relay_start(&proxy->relays[answer.slot], &answer, take_fd(&message.fds[0]));
    } else {
        fail(&error);
    }
    schema_free(&proxy_message_schema, &answer);
}

int proxy_main(void)
{
    static struct proxy proxy;
    struct error error = {0};
    signal(SIGPIPE, SIG_IGN);
    proxy.loop = loop_new(&error);
    if (!proxy.loop || !confine_self(&confinement, &error))
        fail(&error);
    proxy.retry = timer_new(proxy.loop, resume_accepting, &proxy);
    watch_new(proxy.loop, CONFINE_PARENT_FD, POLLIN, on_engine, &proxy);
    loop_run(proxy.loop);
    for (size_t slot = 0; slot < PROXY_SLOTS; slot++) {
        if (proxy.relays[slot].proxy)
            relay_close(&proxy.relays[slot]);
    }
    _exit(0);
}
