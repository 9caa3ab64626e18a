/* What one session has of the host: the gate's interpreters, the operator's programs, variables. */
#pragma once

#include "engine/sandbox/host/local_runner.h"
#include "engine/sandbox/interpreters/prelude.h"

struct surroundings {
    const struct local_runner *runner;
    struct session_spec spec;
    struct interpreters found;
    struct strings environment;
    size_t exposed; /* how many of the plan's paths it has */
};

/* Finds the programs that are on PATH now, and fills the zeroed setup for the session's init. */
void surroundings_open(struct surroundings *surroundings, const struct local_runner *runner,
                       const struct session_spec *spec, struct launcher_setup *setup);
void surroundings_free(struct surroundings *surroundings);

/* Fills a zeroed request's argv and whole environment, and the zeroed prelude. */
bool surroundings_prepare(const struct surroundings *surroundings,
                          const struct command_spec *command, struct exec_request *request,
                          struct prelude *prelude, struct error *error);
/* Adds the shell's state, and notes on what the command lacked. */
void surroundings_conclude(const struct surroundings *surroundings, const struct prelude *prelude,
                           struct outcome *outcome);
/* Mounts what has been exposed since, in the session's open mount namespace. */
bool surroundings_catch_up(struct surroundings *surroundings, int namespace, struct error *error);
