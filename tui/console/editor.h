/* Editing the selected script in the operator's own editor, while the engine goes on. */
#pragma once

#include "tui/console/state.h"

void editor_open(struct console *console, int unused);
/* Ends an editor that is still open because the console must leave, and spares its file. */
void editor_abandon(struct console *console);
