#include "engine/proxy/relay.h"

#include <errno.h>
#include <sys/socket.h>

enum { CHUNK_SIZE = 256 * 1024 };

static struct relay_end *other_end(struct relay_end *end)
{
    return end == &end->relay->client ? &end->relay->server : &end->relay->client;
}

static void receive(struct relay_end *from, struct buffer *out)
{
    ssize_t got = recv(from->fd, buffer_reserve(out, CHUNK_SIZE), CHUNK_SIZE, MSG_DONTWAIT);
    buffer_resize(out, got > 0 ? (size_t)got : 0);
    from->bytes_read += (int64_t)out->size;
    from->drained = got == 0 || (got < 0 && errno != EAGAIN);
    if (got >= 0 && from->amend)
        from->amend(from->relay->context, out);
    /* A reset is passed on as one, so that a cut-off download does not look whole. */
    if (got < 0 && from->drained) {
        struct relay_end *to = other_end(from);
        setsockopt(to->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        to->drained = to->shut = from->shut = true;
    }
}

static void deliver(struct relay_end *to)
{
    size_t left = to->outgoing.size - to->offset;
    if (left && !to->shut) {
        ssize_t sent = send(to->fd, to->outgoing.data + to->offset, left,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        to->shut = sent < 0 && errno != EAGAIN;
        to->offset += sent > 0 ? (size_t)sent : 0;
        to->bytes_written += sent > 0 ? sent : 0;
    }
    if (to->outgoing.size && (to->shut || to->offset == to->outgoing.size))
        buffer_resize(&to->outgoing, to->offset = 0);
    if (!to->shut && !to->outgoing.size && other_end(to)->drained) {
        shutdown(to->fd, SHUT_WR);
        to->shut = true;
    }
}

static void on_ready(void *context, int events);

/* A socket with nothing to wait for is not watched, as its hang-up would be told without end. */
static void rewatch(struct relay_end *end)
{
    bool reads = !end->drained && !other_end(end)->outgoing.size;
    int events = (reads ? POLLIN : 0) | (end->outgoing.size ? POLLOUT : 0);
    if (!events)
        watch_free(take(end->watch));
    else if (end->watch)
        watch_change(end->watch, events);
    else
        end->watch = watch_new(end->relay->loop, end->fd, events, on_ready, end);
}

/* A client that has gone leaves nobody to read for. One that was refused may still be sending. */
static bool is_over(const struct relay *relay)
{
    return relay->client.drained && relay->client.shut && relay->server.shut;
}

static void on_ready(void *context, int events)
{
    struct relay_end *end = context;
    struct relay *relay = end->relay;
    if (events & ~POLLOUT && !end->drained && !other_end(end)->outgoing.size)
        receive(end, &other_end(end)->outgoing);
    deliver(&relay->server);
    deliver(&relay->client);
    if (is_over(relay)) {
        relay->on_end(relay->context);
        return;
    }
    rewatch(&relay->client);
    rewatch(&relay->server);
}

void relay_start(struct relay *relay)
{
    relay->client.relay = relay->server.relay = relay;
    relay->server.drained = relay->server.shut = relay->server.fd < 0;
    relay->client.watch = watch_new(relay->loop, relay->client.fd, POLLOUT, on_ready,
                                    &relay->client);
}

static void close_end(struct relay_end *end)
{
    watch_free(take(end->watch));
    fd_close(&end->fd);
    buffer_free(&end->outgoing);
}

void relay_close(struct relay *relay)
{
    close_end(&relay->client);
    close_end(&relay->server);
}
