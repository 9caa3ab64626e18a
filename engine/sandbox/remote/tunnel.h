/*
 * Connections to a session's forwarded ports, carried over the wire. Both ends use this alike, and
 * neither trusts the other to keep to its window.
 */
#pragma once

#include "engine/sandbox/remote/wire.h"

struct tunnels;

struct tunnels *tunnels_new(struct loop *loop, struct channel *channel);
/* Resets every connection, and sends nothing. */
void tunnels_free(struct tunnels *tunnels);

/* Takes a connected socket. False if there are too many; it is then reset, at both ends. */
bool tunnels_add(struct tunnels *tunnels, int64_t id, int socket);
/* Takes a `data`, `passed` or `reset` message. */
bool tunnels_receive(struct tunnels *tunnels, enum wire_type type, const struct wire_item *item,
                     struct error *error);
