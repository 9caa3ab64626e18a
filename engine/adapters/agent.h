/* The coding agents whose shell commands can be sent through the gate. */
#pragma once

#include "engine/base/text.h"

enum agent { AGENT_CLAUDE, AGENT_CODEX, AGENT_GEMINI };

extern const char *const agent_names[];

bool agent_from_name(const char *name, enum agent *agent, struct error *error);
/* The absolute path of this program, for agents to call it by. The caller frees it. */
char *agent_program(struct error *error);
