/*
 * The programs on the operator's PATH, for sessions. Each comes with the program and library
 * folders of its installation, and nothing else. Finding them reads files and runs nothing.
 */
#pragma once

#include "engine/sandbox/interpreters/install.h"

/* Last on PATH: what the agents bring along for their shells. */
#define AGENT_PROGRAMS "/run/signoff/agents"

/*
 * Exposes what the folders of `path` hold, and adds the folders that stand for them in a sandbox.
 * Version managers choose as they would in the folder `here`.
 */
void programs_expose(const struct exposure *exposure, const struct strings *path, const char *here,
                     struct strings *folders);
/* Exposes one. False if it is left out, as a script that seems to hold a credential is. */
bool programs_expose_one(const struct exposure *exposure, const char *program);
