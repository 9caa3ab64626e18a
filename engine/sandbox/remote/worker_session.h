/* A session on a worker: an ordinary local one, on a replica of the engine's folder. */
#pragma once

#include "engine/sandbox/host/spool.h"
#include "engine/sandbox/remote/wire.h"

struct worker_session;

/* All of it outlives the session. */
struct worker_session_setup {
    struct loop *loop;
    struct channel *channel;
    struct runner *runner;
    const struct spool *spool;
    struct session_spec *spec; /* as the engine sent it; its host folders are replaced */
    /* Called from the loop, and frees the session. */
    void (*on_failure)(void *context, const struct error *failure);
    void *context;
};

/* `furnishings` is the bundle that came with `open`. */
struct worker_session *worker_session_open(const struct worker_session_setup *setup,
                                           int furnishings, struct error *error);
void worker_session_free(struct worker_session *session);
bool worker_session_receive(struct worker_session *session, const json_t *message, int attachment,
                            struct error *error);
