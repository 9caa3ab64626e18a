#include "engine/gate/control/server.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "engine/base/channel.h"
#include "engine/base/file.h"
#include "engine/gate/state_folder.h"

enum {
    REQUEST_LIMIT = 64 << 20,
    OUTPUT_BACKLOG = 1 << 20, /* past this a console misses live output */
    BACKLOG_LIMIT = 256 << 20,
};

/* A reply that waits for the turn. */
struct queued_reply {
    int64_t tag;
    json_t *message; /* or else */
    int encoded;
    int file;
};

/* A request in two parts, of which at least one has yet to conclude. */
struct split_request {
    int64_t tag;
    bool is_half_done;
    char *refusal; /* the first part's */
};

/* A console or a subcommand. */
struct operator_connection {
    struct control_server *server;
    int64_t serial;
    struct actor actor;
    struct channel *channel;
    bool watching;
    struct {
        struct queued_reply *items;
        size_t count;
    } replies;
    struct {
        struct split_request *items;
        size_t count;
    } splits;
    LIST_ENTRY(operator_connection) link;
};

struct control_server {
    struct loop *loop;
    struct committer *committer;
    struct control_server_events events;
    int listener;
    struct watch *watch;
    int64_t last_serial;
    LIST_HEAD(, operator_connection) connections;
};

static json_t *reply_message(int64_t tag, const struct control_reply *reply)
{
    json_t *message = schema_to_json(&control_reply_schema, reply);
    json_object_set_new(message, "tag", json_integer(tag));
    return message;
}

static void drop_reply(struct queued_reply *reply)
{
    json_decref(take(reply->message));
    fd_discard(&reply->encoded);
    fd_discard(&reply->file);
}

/* NULL if the operator has left. */
static struct operator_connection *connection_of(struct ticket ticket)
{
    struct operator_connection *connection = ticket.server ? LIST_FIRST(&ticket.server->connections)
                                                           : NULL;
    while (connection && connection->serial != ticket.connection)
        connection = LIST_NEXT(connection, link);
    return connection;
}

static void queue_reply(struct ticket ticket, struct queued_reply reply)
{
    struct operator_connection *connection = connection_of(ticket);
    if (!connection) {
        drop_reply(&reply);
        return;
    }
    *list_add(&connection->replies) = reply;
    commit_want_turn(ticket.server->committer);
}

void ticket_reply(struct ticket ticket, const struct control_reply *reply, int file)
{
    queue_reply(ticket,
                (struct queued_reply){ticket.tag, reply_message(ticket.tag, reply), -1, file});
}

void ticket_split(struct ticket ticket)
{
    struct operator_connection *connection = connection_of(ticket);
    if (connection)
        *list_add(&connection->splits) = (struct split_request){ticket.tag};
}

void ticket_conclude_with(struct ticket ticket, const char *refusal)
{
    struct operator_connection *connection = connection_of(ticket);
    OWNED_MEMORY char *earlier = NULL;
    for (size_t i = 0; connection && i < connection->splits.count; i++) {
        struct split_request *split = &connection->splits.items[i];
        if (split->tag != ticket.tag)
            continue;
        if (!split->is_half_done) {
            *split = (struct split_request){ticket.tag, true, text_copy(refusal)};
            return;
        }
        earlier = split->refusal;
        list_remove(&connection->splits, i);
        break;
    }
    OWNED_MEMORY char *both = earlier && refusal ? text_format("%s; %s", earlier, refusal)
                                                 : text_copy(earlier ?: refusal);
    ticket_reply(ticket, &(struct control_reply){.error = both}, -1);
}

void ticket_conclude(struct ticket ticket, const struct error *failure)
{
    ticket_conclude_with(ticket, failure ? failure->text : NULL);
}

int ticket_encode(struct ticket ticket, const struct control_reply *reply, struct error *error)
{
    return channel_encode(reply_message(ticket.tag, reply), error);
}

void ticket_reply_encoded(struct ticket ticket, int encoded, int file)
{
    queue_reply(ticket, (struct queued_reply){ticket.tag, NULL, encoded, file});
}

static void send_replies(struct operator_connection *connection)
{
    const struct error *failure = commit_failure(connection->server->committer);
    list_each (reply, &connection->replies) {
        if (failure) {
            drop_reply(reply);
            reply->message = reply_message(reply->tag,
                                           &(struct control_reply){.error = (char *)failure->text});
        }
        if (reply->message)
            channel_send(connection->channel, reply->message, reply->file);
        else
            channel_send_encoded(connection->channel, reply->encoded, reply->file);
        fd_close(&reply->encoded);
    }
    free(take(connection->replies).items);
}

void control_server_flush(struct control_server *server)
{
    struct operator_connection *connection;
    LIST_FOREACH (connection, &server->connections, link)
        send_replies(connection);
}

void control_server_tell(struct control_server *server, const struct control_event *event)
{
    struct operator_connection *connection;
    LIST_FOREACH (connection, &server->connections, link) {
        size_t backlog = channel_backlog(connection->channel);
        if (!connection->watching || (event->data.size > 0 && backlog > OUTPUT_BACKLOG))
            continue;
        channel_send(connection->channel, schema_to_json(&control_event_schema, event), -1);
        if (backlog > BACKLOG_LIMIT) {
            connection->watching = false;
            channel_finish(connection->channel);
        }
    }
}

static void remove_connection(struct operator_connection *connection)
{
    LIST_REMOVE(connection, link);
    list_each (reply, &connection->replies)
        drop_reply(reply);
    free(connection->replies.items);
    list_each (split, &connection->splits)
        free(split->refusal);
    free(connection->splits.items);
    channel_free(connection->channel);
    free(connection);
}

static void on_close(void *context, UNUSED const struct error *failure)
{
    struct control_server *server = ((struct operator_connection *)context)->server;
    remove_connection(context);
    server->events.on_leave(server->events.context);
}

static void on_message(void *context, const json_t *message, UNUSED int attachment)
{
    struct operator_connection *connection = context;
    struct control_server *server = connection->server;
    struct ticket ticket = {server, connection->serial,
                            json_integer_value(json_object_get(message, "tag"))};
    struct control_request request = {0};
    struct error error;
    if (schema_from_json(&control_request_schema, message, &request, &error)) {
        bool watches = request.operation == OPERATION_WATCH;
        server->events.on_request(server->events.context, &request, &connection->actor, ticket);
        connection->watching |= watches;
    } else {
        ticket_conclude(ticket, &error);
    }
    schema_free(&control_request_schema, &request);
}

void control_server_adopt(struct control_server *server, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
        fd_close(&socket);
        return;
    }
    struct operator_connection *connection = NEW(struct operator_connection);
    struct channel_setup setup = {
        .input = socket,
        .output = socket,
        .line_limit = REQUEST_LIMIT,
        .on_message = on_message,
        .on_close = on_close,
        .context = connection,
    };
    connection->server = server;
    connection->serial = ++server->last_serial;
    connection->actor = operator_of(peer.uid, peer.pid);
    connection->channel = channel_new(server->loop, &setup);
    LIST_INSERT_HEAD(&server->connections, connection, link);
}

static void on_connection(void *context, UNUSED int events)
{
    struct control_server *server = context;
    int socket = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket >= 0)
        control_server_adopt(server, socket);
}

void control_server_listen(struct control_server *server, int listener)
{
    server->listener = listener;
    server->watch = watch_new(server->loop, listener, POLLIN, on_connection, server);
}

struct control_server *control_server_new(struct loop *loop, struct committer *committer,
                                          const struct control_server_events *events)
{
    struct control_server *server = NEW(struct control_server);
    *server = (struct control_server){loop, committer, *events, .listener = -1};
    return server;
}

void control_server_free(struct control_server *server)
{
    if (!server)
        return;
    control_server_flush(server);
    while (!LIST_EMPTY(&server->connections))
        remove_connection(LIST_FIRST(&server->connections));
    watch_free(server->watch);
    fd_close(&server->listener);
    free(server);
}
