/*
 * The hook that an agent calls before a tool. It hands a shell command to the gate and has the
 * agent run `signoff wait ID` in its place, which proposes it, so it runs only in our sandbox.
 */
#pragma once

#include "engine/base/json.h"

/* The coding agents whose shell commands can be sent through the gate. */
enum agent { AGENT_CLAUDE, AGENT_CODEX, AGENT_GEMINI };

extern const char *const agent_names[];

bool agent_from_name(const char *name, enum agent *agent, struct error *error);
/* The absolute path of this program, for agents to call it by. The caller frees it. */
char *agent_program(struct error *error);

/* The agent's reply to one event. On failure the caller must block the command. */
json_t *hook_answer(enum agent agent, const json_t *event, const char *dir, struct error *error);
