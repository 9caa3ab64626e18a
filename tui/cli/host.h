/* Hosting the engine: in this process for `serve`, or in a child for a console. */
#pragma once

#include <sys/types.h>

#include "engine/settings/settings.h"

/* Runs a gate until a signal stops it, saying on stdout that it is ready and its checkpoints. */
bool host_serve(const char *state_folder, const struct settings *settings, struct error *error);

/*
 * Runs a gate and a console that alone can operate it, until the operator leaves. `on_ready` (or
 * NULL) is called once the pipe is open.
 */
bool host_with_console(const char *state_folder, const struct settings *settings,
                       void (*on_ready)(const char *state_folder), struct error *error);
/* Is there a terminal for a console? */
bool host_check_terminal(struct error *error);
