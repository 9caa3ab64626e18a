/* A session's ports on the host's loopback. The bytes are relayed, and never looked at. */
#pragma once

#include "engine/base/loop.h"

struct forwarder;

/* Asks for a socket that is connecting to a port of the session. Answers must come in order. */
typedef bool forward_dialler(void *context, int port);

struct forwarder *forwarder_new(struct loop *loop, forward_dialler *dial, void *context);
/* One that only listens, and gives each connection away. */
typedef void forward_taker(void *context, int port, int socket);
struct forwarder *forwarder_new_giving(struct loop *loop, forward_taker *taker, void *context);
/* Closes every port and connection. */
void forwarder_free(struct forwarder *forwarder);
/* As session_forward. */
int forwarder_listen(struct forwarder *forwarder, int port, int host_port, struct error *error);
/* As session_connect. */
void forwarder_connect(struct forwarder *forwarder, int port, int socket);
/* The host's port that leads to this one, or 0. */
int forwarder_host_port(const struct forwarder *forwarder, int port);
/* Takes the answer to the oldest request: a socket, or -1. */
void forwarder_dialled(struct forwarder *forwarder, int socket);
