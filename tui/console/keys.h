/* Takes each key to the prompt, the question or its action, by way of the guard. */
#pragma once

#include "tui/console/state.h"

void keys_take(struct console *console, const struct keystroke *stroke);
/* For the intent's timer. */
void keys_end_wait(void *console);
/* Stops this process, or the whole job, until the shell continues it. */
void keys_suspend(struct console *console, bool whole_job);
