/*
 * Passes this process's standard input and Ctrl-C on to a running command, while the gate says that
 * it wants them. At any other time input stays unread, and SIGINT ends the process as usual.
 */
#pragma once

#include "engine/proposal/client/client.h"

struct input_relay;

/* Something was not passed on. The error is borrowed. */
typedef void relay_failure_handler(void *context, const struct error *failure);

/* Borrows the client. */
struct input_relay *relay_new(struct client *client, struct loop *loop,
                              relay_failure_handler *on_failure, void *context);
void relay_free(struct input_relay *relay);

void relay_follow(struct input_relay *relay, const struct progress *progress);
/* The command no longer runs. */
void relay_stop(struct input_relay *relay);
bool relay_was_interrupted(const struct input_relay *relay);

enum stdin_state stdin_examine(void);
