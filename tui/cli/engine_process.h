/* The process that runs the gate: this one for `serve`, or a child of the console. */
#pragma once

#include <sys/types.h>

#include "engine/settings/settings.h"

/*
 * Runs a gate and a console that alone can operate it, until the operator leaves. `on_ready` (or
 * NULL) is called once the pipe is open.
 */
bool engine_process_with_console(const char *state_folder, const struct settings *settings,
                                 void (*on_ready)(const char *state_folder), struct error *error);
/* Is there a terminal for a console? */
bool engine_process_check_terminal(struct error *error);
