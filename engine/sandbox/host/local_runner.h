/* The built-in runner, as its one-offs and its sessions share it. */
#pragma once

#include "engine/sandbox/host/pool.h"

struct local_runner {
    struct runner runner;
    struct loop *loop;
    struct interpreters interpreters;
    struct strings environment;
    struct sandbox_features features;
    struct pool *pool;
};

/* As runner_type.open_session. */
struct session_sandbox *local_session_open(struct runner *runner, const struct session_spec *spec,
                                           const struct session_events *events,
                                           struct error *error);
