/*
 * The hook that an agent calls before a tool. It hands a shell command to the gate and has the
 * agent run `signoff wait ID` in its place, which proposes it, so it runs only in our sandbox.
 */
#pragma once

#include "engine/adapters/agent.h"
#include "engine/base/json.h"

/* The agent's reply to one event. On failure the caller must block the command. */
json_t *hook_answer(enum agent agent, const json_t *event, const char *dir, struct error *error);
