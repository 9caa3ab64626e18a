/* What each of an operator's requests does. */
#pragma once

#include "engine/gate/decide.h"

/* All that an operator can act on. */
struct controls {
    struct queue *queue;
    struct decisions *decisions;
    struct review *review;
    struct standing_book *standing;
    struct executions *executions;
    struct sessions *sessions;
    const char *inbox_path;
    bool own_engine;
};

/* Replies to the ticket, now or later. Takes the request. */
void operation_carry_out(const struct controls *controls, struct control_request *request,
                         const struct actor *actor, struct ticket ticket);
