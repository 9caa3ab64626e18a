/* Takes each key to the prompt, the question or its action, and a deciding one past the guard. */
#pragma once

#include "tui/console/state.h"

void keys_take(struct console *console, const struct keystroke *stroke);
/* For the console's doubt_timer. */
void keys_end_doubt(void *context);
