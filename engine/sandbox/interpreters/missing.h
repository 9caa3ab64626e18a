/* Tells a proposer what to ask for, when a command has failed for want of what the host has. */
#pragma once

#include "engine/sandbox/interpreters/interpreter.h"

struct missing_context {
    const struct sandbox_plan *plan;
    const struct interpreters *found; /* the session's */
    const char *mount_point;          /* of its folder, which covers what the host has there */
    /* Another user's proposer learns only of what every user of the host can see. */
    bool is_operators;
};

/* Reads the end of the command's output, and adds notes. */
void missing_explain(const struct missing_context *context, struct outcome *outcome);
