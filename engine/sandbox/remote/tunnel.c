#include "engine/sandbox/remote/tunnel.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "engine/base/file.h"

enum {
    TUNNEL_LIMIT = 128,
    READ_SIZE = 64 << 10,
    WINDOW = 4 * READ_SIZE,
    BACKLOG_LIMIT = 256 << 20, /* for a peer that says it has read what it has not */
};

struct tunnel {
    LIST_ENTRY(tunnel) link;
    struct tunnels *tunnels;
    int64_t id;
    int socket;
    struct watch *watch;
    int64_t in_flight;       /* bytes that were sent and have not been passed on */
    struct buffer unwritten; /* of what was received */
    int64_t owed;            /* bytes received since the other end was last told */
    bool has_sent_end;
    bool has_heard_end;
    bool has_passed_end;
};

struct tunnels {
    struct loop *loop;
    struct channel *channel;
    LIST_HEAD(, tunnel) list;
    int count;
};

static void tell(const struct tunnel *tunnel, enum wire_type type, struct wire_item item)
{
    item.id = tunnel->id;
    wire_send(tunnel->tunnels->channel, type, schema_to_json(&wire_item_schema, &item));
}

static bool is_whole(const struct tunnel *tunnel)
{
    return tunnel->has_sent_end && tunnel->has_passed_end;
}

/* What was cut off must not look whole. */
static void tunnel_free(struct tunnel *tunnel)
{
    setsockopt(tunnel->socket, SOL_SOCKET, SO_LINGER,
               &(struct linger){.l_onoff = !is_whole(tunnel)}, sizeof(struct linger));
    watch_free(tunnel->watch);
    fd_close(&tunnel->socket);
    buffer_free(&tunnel->unwritten);
    LIST_REMOVE(tunnel, link);
    tunnel->tunnels->count--;
    free(tunnel);
}

static bool write_out(struct tunnel *tunnel)
{
    struct buffer *unwritten = &tunnel->unwritten;
    while (unwritten->size > 0) {
        ssize_t size = send(tunnel->socket, unwritten->data, unwritten->size, MSG_NOSIGNAL);
        if (size < 0)
            return errno == EAGAIN;
        buffer_drop_front(unwritten, (size_t)size);
    }
    if (tunnel->owed > 0)
        tell(tunnel, WIRE_PASSED, (struct wire_item){.number = take(tunnel->owed)});
    if (tunnel->has_heard_end && !tunnel->has_passed_end)
        tunnel->has_passed_end = shutdown(tunnel->socket, SHUT_WR) == 0;
    return tunnel->has_heard_end == tunnel->has_passed_end;
}

/* A local socket has no reset, but its peer can close it while this side has more to say. */
static bool was_dropped(const struct tunnel *tunnel)
{
    struct pollfd state = {tunnel->socket};
    return !tunnel->has_passed_end && poll(&state, 1, 0) > 0;
}

static bool read_in(struct tunnel *tunnel)
{
    char data[READ_SIZE];
    while (!tunnel->has_sent_end && tunnel->in_flight < WINDOW) {
        ssize_t size = recv(tunnel->socket, data, sizeof data, 0);
        if (size < 0)
            return errno == EAGAIN;
        if (size == 0 && was_dropped(tunnel))
            return false;
        tell(tunnel, WIRE_DATA, (struct wire_item){.data = {data, (size_t)size}});
        tunnel->in_flight += size;
        tunnel->has_sent_end = size == 0;
    }
    return true;
}

static void pump(void *context, UNUSED int events)
{
    struct tunnel *tunnel = context;
    bool is_well = channel_backlog(tunnel->tunnels->channel) < BACKLOG_LIMIT && write_out(tunnel) &&
                   read_in(tunnel);
    if (!is_well)
        tell(tunnel, WIRE_RESET, (struct wire_item){0});
    if (!is_well || is_whole(tunnel))
        tunnel_free(tunnel);
}

bool tunnels_add(struct tunnels *tunnels, int64_t id, int socket)
{
    struct tunnel *tunnel = NEW(struct tunnel);
    *tunnel = (struct tunnel){.tunnels = tunnels, .id = id, .socket = socket};
    LIST_INSERT_HEAD(&tunnels->list, tunnel, link);
    if (++tunnels->count > TUNNEL_LIMIT) {
        tell(tunnel, WIRE_RESET, (struct wire_item){0});
        tunnel_free(tunnel);
        return false;
    }
    fd_set_nonblocking(socket);
    tunnel->watch = watch_new(tunnels->loop, socket, POLLIN | POLLOUT | WATCH_EDGES, pump, tunnel);
    return true;
}

/* No bytes is the end. */
static bool hear_data(struct tunnel *tunnel, const struct buffer *data, struct error *error)
{
    tunnel->owed += (int64_t)data->size;
    if (tunnel->has_heard_end || tunnel->owed > WINDOW + READ_SIZE)
        return error_set(error, "a forwarded connection's data came out of turn");
    tunnel->has_heard_end = data->size == 0;
    buffer_add(&tunnel->unwritten, buffer_text(data), data->size);
    return true;
}

/* The other end may not yet have heard that a connection is gone. */
bool tunnels_receive(struct tunnels *tunnels, enum wire_type type, const struct wire_item *item,
                     struct error *error)
{
    struct tunnel *tunnel = LIST_FIRST(&tunnels->list);
    while (tunnel && tunnel->id != item->id)
        tunnel = LIST_NEXT(tunnel, link);
    if (!tunnel)
        return true;
    if (type == WIRE_RESET) {
        tunnel_free(tunnel);
        return true;
    }
    if (type == WIRE_PASSED)
        tunnel->in_flight -= MIN(MAX(item->number, 0), tunnel->in_flight);
    else if (!hear_data(tunnel, &item->data, error))
        return false;
    pump(tunnel, 0);
    return true;
}

struct tunnels *tunnels_new(struct loop *loop, struct channel *channel)
{
    struct tunnels *tunnels = NEW(struct tunnels);
    *tunnels = (struct tunnels){loop, channel};
    return tunnels;
}

void tunnels_free(struct tunnels *tunnels)
{
    for (struct tunnel *tunnel = tunnels ? LIST_FIRST(&tunnels->list) : NULL, *next; tunnel;
         tunnel = next) {
        next = LIST_NEXT(tunnel, link);
        tunnel_free(tunnel);
    }
    free(tunnels);
}
