/* The built-in runner, as its one-offs and its sessions share it. */
#pragma once

#include "engine/sandbox/host/pool.h"

struct local_runner {
    struct runner runner;
    struct loop *loop;
    struct sandbox_plan plan;
    struct interpreters interpreters;
    struct strings environment;
    struct sandbox_features features;
    struct pool *pool;
    LIST_HEAD(, local_session) sessions;
};

/* Fills a zeroed setup for sandboxes that have the plan's paths and those of `found`. */
void local_runner_setup(const struct local_runner *runner, const struct interpreters *found,
                        struct launcher_setup *setup);
/* Sets the variables that each command of such a sandbox starts from. */
void local_runner_environment(const struct local_runner *runner, const struct interpreters *found,
                              struct strings *environment);

/* As runner_type.open_session. */
struct session_sandbox *local_session_open(struct runner *runner, const struct session_spec *spec,
                                           const struct session_events *events,
                                           struct error *error);
/* Gives each open session the paths that have been added to the plan. */
bool local_sessions_catch_up(struct local_runner *runner, struct error *error);
