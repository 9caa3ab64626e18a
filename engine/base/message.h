/*
 * What this program's processes say to each other: one packet a message, with a kind, a value that
 * a schema describes and a few descriptors. However long the value is, sending it takes one packet.
 */
#pragma once

#include "engine/base/schema.h"

enum { MESSAGE_FDS = 3 };

struct message {
    int kind; /* from 0 to 254; each pair of processes has its own enum */
    struct buffer body;
    int fds[MESSAGE_FDS];
};

#define OWNED_MESSAGE OWNED(message_free)
#define FDS(first, second, third) ((const int[MESSAGE_FDS]){first, second, third})

bool message_pair(int sockets[2], struct error *error);
/* `schema` and `fds` may be NULL, and a descriptor -1. The descriptors are borrowed. */
bool message_send(int socket, int kind, const struct schema *schema, const void *value,
                  const int *fds, struct error *error);
/* Makes the peer's message_receive fail with this error. */
void message_send_failure(int socket, const struct error *failure);

/*
 * Waits for a message whose value takes at most `limit` bytes. The peer need not be trusted. One
 * that is gone gives EPIPE. Free the message either way.
 */
bool message_receive(int socket, size_t limit, struct message *message, struct error *error);
bool message_read(const struct message *message, const struct schema *schema, void *value,
                  struct error *error);
void message_free(struct message *message);
