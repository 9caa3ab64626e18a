/* Actions on the changed file that the changes view points at. */
#pragma once

#include "tui/console/state.h"

bool files_current_opens(const struct console *console);
void files_open(struct console *console, int unused);
void files_toggle(struct console *console, int unused);
void files_toggle_all(struct console *console, int unused);
void files_copy_out(struct console *console, int unused);
