/*
 * One end's part in bringing the two replicas into agreement, in tasks. The engine begins an
 * exchange, and the worker answers each `changes` message with one. First all the draft's pieces go
 * out, and then all the worker's come back. Either may be left out, to save a look at every file.
 */
#pragma once

#include "engine/base/channel.h"

struct file_exchange;

struct exchange_setup {
    struct loop *loop;
    struct channel *channel; /* not used after exchange_stop */
    const char *root;
    const char *aside; /* as in replica_step: set for the worker alone */
    int64_t limit;     /* on what one exchange brings in, or 0 */

    /* Called from the loop, and may free the exchange. After a failure nothing else comes. */
    void (*on_done)(void *context, const struct error *failure);
    void (*on_conflict)(void *context, const char *path); /* may be NULL; may not free it */
    void *context;
};

struct file_exchange *exchange_new(const struct exchange_setup *setup);
/* Sends and tells nothing more. A piece that is being applied is applied whole. */
void exchange_stop(struct file_exchange *exchange);
/* Stops it, and waits for such a piece: nothing is written to the folder after this. */
void exchange_free(struct file_exchange *exchange);

enum exchange_ways { EXCHANGE_OUT = 1, EXCHANGE_BACK = 2, EXCHANGE_BOTH = 3 };

/* For the engine, while none is under way. */
bool exchange_begin(struct file_exchange *exchange, enum exchange_ways ways, struct error *error);
/* Takes a `changes` message. `is_live`: processes are running in this end's folder. */
bool exchange_receive(struct file_exchange *exchange, const json_t *message, int attachment,
                      bool is_live, struct error *error);
