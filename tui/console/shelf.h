/*
 * The last few waiting proposals that were selected, as they were left. Going back to one finds the
 * same place in its text, the same flags seen and the same files ticked, and loads nothing.
 */
#pragma once

#include "tui/console/state.h"

/* Moves the selected proposal to the shelf if it is worth keeping, and leaves none selected. */
void shelf_put(struct console *console);
/* With none selected: selects this one, if it is on the shelf. */
bool shelf_take(struct console *console, const char *id);
/* Forgets one that has changed, or with NULL all. */
void shelf_drop(struct console *console, const char *id);
