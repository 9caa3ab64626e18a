/* An order on its way to the engine. A refusal is told to the operator. */
#pragma once

#include "tui/console/state.h"

struct errand {
    char *success; /* owned: what to tell the operator then, or NULL */
    /* Either may be NULL. The answer and the file are borrowed. */
    void (*on_done)(const struct errand *errand, struct control_reply *answer, int file);
    void (*on_refused)(const struct errand *errand, const char *why);
    char *text; /* owned, for the handlers */
    size_t index;

    /* Filled in on sending. */
    struct console *console;
    unsigned serial;
};

void errand_send(struct console *console, const struct control_request *order,
                 struct errand errand);
/* Is the same proposal selected as when it was sent, and unchanged? */
bool errand_is_current(const struct errand *errand);
