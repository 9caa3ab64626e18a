/*
 * The engine's end of the control socket. Whoever can connect is an operator, and the kernel says
 * who they are. Nothing that arrives on the named pipe can lead here.
 */
#pragma once

#include "engine/gate/commit.h"
#include "engine/gate/control/protocol.h"

struct control_server;

/* Where the reply to a request goes. The operator may have left by then. Zeroed, it is nobody's. */
struct ticket {
    struct control_server *server;
    int64_t connection;
    int64_t tag;
};

struct control_server_events {
    /* The request is borrowed; take() what you need. Reply to the ticket once, now or later. */
    void (*on_request)(void *context, struct control_request *request, const struct actor *actor,
                       struct ticket ticket);
    loop_handler *on_leave; /* an operator has gone */
    void *context;
};

struct control_server *control_server_new(struct loop *loop, struct committer *committer,
                                          const struct control_server_events *events);
/* Sends what replies it can. */
void control_server_free(struct control_server *server);

/* These take the socket: one that listens, and one that is connected already. */
void control_server_listen(struct control_server *server, int listener);
void control_server_adopt(struct control_server *server, int socket);

/* Sends the event at once to each operator who watches. */
void control_server_tell(struct control_server *server, const struct control_event *event);
/* For the turn: sends the replies that wait, or in place of each a refusal if the log has failed.
 */
void control_server_flush(struct control_server *server);

/* A reply waits for the next turn, so that all that it tells of is on disk. Takes the file, or -1.
 */
void ticket_reply(struct ticket ticket, const struct control_reply *reply, int file);
/* An empty reply, or with `failure` a refusal. */
void ticket_conclude(struct ticket ticket, const struct error *failure);
void ticket_conclude_with(struct ticket ticket, const char *refusal);
/* It is now to be concluded twice. The one reply follows the second, and has both refusals. */
void ticket_split(struct ticket ticket);
/* For a large reply: a task encodes it into a file, and the loop sends that. Takes both files. */
int ticket_encode(struct ticket ticket, const struct control_reply *reply, struct error *error);
void ticket_reply_encoded(struct ticket ticket, int encoded, int file);
