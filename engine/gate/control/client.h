/* The operator's end of the control socket. */
#pragma once

#include "engine/gate/control/protocol.h"
#include "engine/gate/state_folder.h"

struct control_client;

/* Each may be NULL. What they are given is borrowed; take() what you need. */
struct control_client_events {
    void (*on_event)(void *context, struct control_event *event);
    /* The engine has gone. Requests under way have been answered with an error. */
    void (*on_lost)(void *context, const struct error *error);
    void *context;
};

/* Takes the socket. */
struct control_client *control_client_new(struct loop *loop, int socket,
                                          const struct control_client_events *events);
/* Answers the requests still under way with an error. */
void control_client_free(struct control_client *client);

/* The handler (or NULL) is called once, from the loop. `file` is borrowed, or -1. */
typedef void control_reply_handler(void *context, struct control_reply *reply, int file);
void control_client_send(struct control_client *client, const struct control_request *request,
                         control_reply_handler *handler, void *context);

/* Runs the loop until the reply comes; a refusal is a failure. `file` may be NULL. */
bool control_client_ask(struct control_client *client, const struct control_request *request,
                        struct control_reply *reply, int *file, struct error *error);
