/* How a shell script that runs as any other passes on its folder and its exported variables. */
#pragma once

#include "engine/sandbox/interpreters/interpreter.h"

/* Adds the file that a sandbox needs for it. */
void prelude_install(struct shortcuts *shortcuts);

/* Where one command leaves its state. Zeroed, it stands for a command that leaves none. */
struct prelude {
    char *file;             /* on the host */
    struct strings given;   /* the command's whole environment */
    struct strings carried; /* its own part of that */
    struct strings proxy;   /* variables of the names that it gets for its hosts */
};

/*
 * Adapts the argv from interpreters_command, and the whole environment, if the command is to save
 * its state. `tmp` is the host's folder that the sandbox has as /tmp.
 */
void prelude_prepare(struct prelude *state, const struct interpreters *found,
                     const struct command_spec *command, const char *tmp, struct strings *argv,
                     struct strings *environment);
/* Once the shell has ended: sets the outcome's `start` and `variables`, or adds a note. */
void prelude_collect(const struct prelude *state, struct outcome *outcome);
/* Also removes the file. */
void prelude_free(struct prelude *state);
