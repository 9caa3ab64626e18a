/*
 * The engine's end of the control socket. Whoever can connect is an operator, and the kernel says
 * who they are. Nothing that arrives on the named pipe can lead here.
 */
#include "engine/gate/core.h"

#include <sys/socket.h>

#include "engine/base/channel.h"
#include "engine/gate/state_folder.h"

enum {
    ORDER_LIMIT = 64 << 20,
    OUTPUT_BACKLOG = 1 << 20, /* past this a console misses live output */
    BACKLOG_LIMIT = 256 << 20,
};

/* A console or a subcommand that is connected. */
struct attendant {
    struct gate *gate;
    int64_t serial;
    struct actor actor;
    struct channel *channel;
    bool watching;
    struct ticket quit_ticket;
    LIST_ENTRY(attendant) link;
};

struct operators {
    struct gate *gate;
    int listener;
    struct watch *watch;
    int64_t last_serial;
    LIST_HEAD(, attendant) attendants;
};

static void remove_attendant(struct attendant *attendant)
{
    LIST_REMOVE(attendant, link);
    channel_free(attendant->channel);
    free(attendant->actor.by);
    free(attendant);
}

static void on_close(void *context, UNUSED const struct error *failure)
{
    struct gate *gate = ((struct attendant *)context)->gate;
    remove_attendant(context);
    if (gate->own_engine)
        gate_stop(gate);
}

static void send_answer(struct gate *gate, struct ticket ticket, const struct answer *answer,
                        int file)
{
    struct attendant *attendant = LIST_FIRST(&gate->operators->attendants);
    while (attendant && attendant->serial != ticket.operator_serial)
        attendant = LIST_NEXT(attendant, link);
    if (!attendant) {
        fd_close(&file);
        return;
    }
    json_t *message = schema_to_json(&answer_schema, answer);
    json_object_set_new(message, "tag", json_integer(ticket.tag));
    channel_send(attendant->channel, message, file);
}

void operators_answer(struct gate *gate, struct ticket ticket, const struct answer *answer,
                      int file)
{
    struct answer refusal = {.error = gate->failure.text};
    send_answer(gate, ticket, journal_commit(gate) ? answer : &refusal, file);
}

void operators_conclude(struct gate *gate, struct ticket ticket, const struct error *failure)
{
    struct error copy = failure ? *failure : (struct error){0};
    if (ticket.operator_serial)
        operators_answer(gate, ticket, &(struct answer){.error = failure ? copy.text : NULL}, -1);
}

static void on_message(void *context, const json_t *message, UNUSED int attachment)
{
    struct attendant *attendant = context;
    struct gate *gate = attendant->gate;
    struct order_call call = {
        .gate = gate,
        .actor = &attendant->actor,
        .ticket = {attendant->serial, json_integer_value(json_object_get(message, "tag"))},
        .file = -1,
    };
    struct error error;
    if (!schema_from_json(&operator_order_schema, message, &call.order, &error) ||
        !orders_carry_out(&call, &error))
        operators_conclude(gate, call.ticket, &error);
    else if (call.order.operation == OPERATION_QUIT && gate->own_engine)
        attendant->quit_ticket = call.ticket;
    else if (!call.answered_later)
        operators_answer(gate, call.ticket, &call.answer, call.file);
    attendant->watching |= call.order.operation == OPERATION_WATCH;
    schema_free(&operator_order_schema, &call.order);
    answer_free(&call.answer);
}

static void add_attendant(struct operators *operators, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
        fd_close(&socket);
        return;
    }
    struct attendant *attendant = NEW(struct attendant);
    attendant->gate = operators->gate;
    attendant->serial = ++operators->last_serial;
    actor_from_process(&attendant->actor, peer.uid, peer.pid);
    attendant->channel = channel_new(attendant->gate->loop, &(struct channel_setup){
                                                                .input = socket,
                                                                .output = socket,
                                                                .line_limit = ORDER_LIMIT,
                                                                .on_message = on_message,
                                                                .on_close = on_close,
                                                                .context = attendant,
                                                            });
    LIST_INSERT_HEAD(&operators->attendants, attendant, link);
}

static void on_connection(void *context, UNUSED int events)
{
    struct operators *operators = context;
    int socket = accept4(operators->listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket >= 0)
        add_attendant(operators, socket);
}

struct operators *operators_open(struct gate *gate, int console, gid_t group, struct error *error)
{
    int listener = console < 0 ? state_folder_listen(gate->state_folder, group, error) : -1;
    if (console < 0 && listener < 0)
        return NULL;
    struct operators *operators = NEW(struct operators);
    operators->gate = gate;
    operators->listener = listener;
    if (console >= 0)
        add_attendant(operators, console);
    else
        operators->watch = watch_new(gate->loop, listener, POLLIN, on_connection, operators);
    return operators;
}

void operators_close(struct operators *operators)
{
    if (!operators)
        return;
    struct gate *gate = operators->gate;
    OWNED_MEMORY char *checkpoint = audit_checkpoint(gate->audit);
    while (!LIST_EMPTY(&operators->attendants)) {
        send_answer(gate, LIST_FIRST(&operators->attendants)->quit_ticket,
                    &(struct answer){.text = checkpoint}, -1);
        remove_attendant(LIST_FIRST(&operators->attendants));
    }
    state_folder_unlisten(gate->state_folder);
    watch_free(operators->watch);
    fd_close(&operators->listener);
    free(operators);
}

void operators_tell(struct gate *gate, const struct news *news)
{
    struct attendant *next;
    for (struct attendant *attendant = gate->operators ? LIST_FIRST(&gate->operators->attendants)
                                                       : NULL;
         attendant; attendant = next) {
        next = LIST_NEXT(attendant, link);
        size_t backlog = channel_backlog(attendant->channel);
        if (!attendant->watching || (news->kind == NEWS_OUTPUT && backlog > OUTPUT_BACKLOG))
            continue;
        channel_send(attendant->channel, schema_to_json(&news_schema, news), -1);
        if (backlog > BACKLOG_LIMIT) {
            attendant->watching = false;
            channel_finish(attendant->channel);
        }
    }
}

void operators_tell_summary(struct gate *gate)
{
    struct news news = {.kind = NEWS_SUMMARY};
    summary_of(gate, &news.summary);
    operators_tell(gate, &news);
    schema_free(&news_schema, &news);
}
