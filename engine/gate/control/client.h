/* The operator's end of the control socket. */
#pragma once

#include "engine/gate/control/protocol.h"

struct link;

/* Each may be NULL. What they are given is borrowed; take() what you need. */
struct link_events {
    void (*on_news)(void *context, struct news *news);
    /* The engine has gone. Orders under way have been answered with an error. */
    void (*on_lost)(void *context, const struct error *error);
    void *context;
};

/* A socket to the `serve` in this state folder. Fails with ECONNREFUSED if no gate runs there. */
int link_connect(const char *state_folder, struct error *error);

/* Takes the socket. */
struct link *link_new(struct loop *loop, int socket, const struct link_events *events);
/* Answers the orders still under way with an error. */
void link_free(struct link *link);

/* The handler (or NULL) is called once, from the loop. `file` is borrowed, or -1. */
typedef void answer_handler(void *context, struct answer *answer, int file);
void link_send(struct link *link, const struct order *order, answer_handler *handler,
               void *context);

/* Runs the loop until the answer comes; a refusal is a failure. `file` may be NULL. */
bool link_ask(struct link *link, const struct order *order, struct answer *answer, int *file,
              struct error *error);
