/* The settings that make an agent use the gate, in the project that is the current folder. */
#pragma once

#include "engine/adapters/hook/hook.h"
#include "engine/adapters/setup/config_edit.h"

struct agent_setup {
    enum agent agent;
    const char *program; /* see agent_program */
    const char *dir;     /* an absolute path to pass on as --dir, or NULL */
    bool with_hook;
};

void setup_agent(const struct agent_setup *setup, struct config_files *configs);
/* What the user must still do in the agent itself before it heeds these settings. */
const char *setup_last_step(enum agent agent);
