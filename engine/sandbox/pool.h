/* The engine's end of the launcher: sandboxes that are built ahead of need and used once. */
#pragma once

#include "engine/sandbox/message.h"

enum { STREAM_COUNT = 2 };

/* A sandbox, perhaps still being built. It ends when its socket is closed. */
struct ends {
    int socket;
    int streams[STREAM_COUNT];
};

struct pool;

/* Takes the setup's contents, starts the launcher and fills `facts` from a trial sandbox. */
struct pool *pool_open(struct loop *loop, const struct setup *setup, struct facts *facts,
                       struct error *error);
/* Returns when no process of any sandbox is left. */
void pool_close(struct pool *pool);

/* Sends the order to a sandbox that suits it. */
bool pool_start(struct pool *pool, const struct order *order, struct ends *ends,
                struct error *error);
/* Takes a used sandbox. It is torn down and replaced once the result is on its way. */
void pool_retire(struct pool *pool, struct ends *ends);
