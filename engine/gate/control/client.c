#include "engine/gate/control/client.h"

#include <fcntl.h>

#include "engine/base/channel.h"

struct pending_request {
    int64_t tag;
    control_reply_handler *handler;
    void *context;
};

struct control_client {
    struct loop *loop;
    struct channel *channel;
    struct control_client_events events;
    struct {
        struct pending_request *items;
        size_t count;
    } pending;
    int64_t last_tag;
    bool lost;
    struct timer *refusal_timer;
};

#define LOST "the engine has stopped"

static void refuse_pending(void *context)
{
    struct control_client *client = context;
    __auto_type pending = take(client->pending);
    list_each (asked, &pending) {
        OWNED_CONTROL_REPLY struct control_reply reply = {.error = text_copy(LOST)};
        if (asked->handler)
            asked->handler(asked->context, &reply, -1);
    }
    free(pending.items);
}

static void pass_reply(struct control_client *client, const json_t *message, int file)
{
    int64_t tag = json_integer_value(json_object_get(message, "tag"));
    size_t at = 0;
    while (at < client->pending.count && client->pending.items[at].tag != tag)
        at++;
    if (at == client->pending.count)
        return;
    struct pending_request asked = client->pending.items[at];
    list_remove(&client->pending, at);
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    struct error error;
    if (!schema_from_json(&control_reply_schema, message, &reply, &error) ||
        (reply.detail.story.id && !detail_unpack(&reply.detail, file, &error))) {
        error_prefix(&error, "the engine's reply is unreadable (is it another version?)");
        text_replace(&reply.error, error.text);
    }
    if (asked.handler)
        asked.handler(asked.context, &reply, file);
}

static void on_message(void *context, const json_t *message, int file)
{
    struct control_client *client = context;
    if (json_object_get(message, "tag")) {
        pass_reply(client, message, file);
        return;
    }
    struct control_event event = {0};
    struct error error;
    if (client->events.on_event && schema_from_json(&control_event_schema, message, &event, &error))
        client->events.on_event(client->events.context, &event);
    schema_free(&control_event_schema, &event);
}

static void on_close(void *context, const struct error *failure)
{
    struct control_client *client = context;
    struct control_client_events events = client->events;
    struct error error = {.text = LOST};
    client->lost = true;
    refuse_pending(client);
    if (events.on_lost)
        events.on_lost(events.context, failure ? failure : &error);
}

struct control_client *control_client_new(struct loop *loop, int socket,
                                          const struct control_client_events *events)
{
    struct control_client *client = NEW(struct control_client);
    client->loop = loop;
    client->events = events ? *events : (struct control_client_events){0};
    client->refusal_timer = timer_new(loop, refuse_pending, client);
    client->channel = channel_new(loop, &(struct channel_setup){
                                            .input = socket,
                                            .output = socket,
                                            .line_limit = SIZE_MAX,
                                            .attachment_limit = INT64_MAX,
                                            .on_message = on_message,
                                            .on_close = on_close,
                                            .context = client,
                                        });
    return client;
}

void control_client_free(struct control_client *client)
{
    if (!client)
        return;
    client->lost = true;
    while (client->pending.count > 0)
        refuse_pending(client);
    channel_free(client->channel);
    timer_free(client->refusal_timer);
    free(client->pending.items);
    free(client);
}

void control_client_send(struct control_client *client, const struct control_request *request,
                         control_reply_handler *handler, void *context)
{
    *list_add(&client->pending) = (struct pending_request){++client->last_tag, handler, context};
    json_t *message = schema_to_json(&control_request_schema, request);
    json_object_set_new(message, "tag", json_integer(client->last_tag));
    channel_send(client->channel, message, -1);
    if (client->lost)
        timer_start(client->refusal_timer, 0);
}

struct reply_wait {
    struct loop *loop;
    struct control_reply *reply;
    int *file;
    bool answered;
};

static void on_awaited_reply(void *context, struct control_reply *reply, int file)
{
    struct reply_wait *wait = context;
    *wait->reply = take(*reply);
    if (wait->file)
        *wait->file = file < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, 0);
    wait->answered = true;
    loop_stop(wait->loop);
}

bool control_client_ask(struct control_client *client, const struct control_request *request,
                        struct control_reply *reply, int *file, struct error *error)
{
    struct reply_wait wait = {client->loop, reply, file};
    control_client_send(client, request, on_awaited_reply, &wait);
    while (!wait.answered)
        loop_run(client->loop);
    return !reply->error || error_set(error, "%s", reply->error);
}
