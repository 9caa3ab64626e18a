/* The whole screen, drawn from the console's state. */
#pragma once

#include "tui/console/state.h"

/* Builds whatever is out of date and lays it out, without drawing. */
void screen_arrange(struct console *console);
void screen_draw(struct console *console);

/* Moves *first the least that brings an entry of a list into view. */
void screen_scroll_list(size_t *first, size_t current, size_t count, int height);
/* Marks a list's current row, as a bar if the pane has the focus. */
void screen_start_entry(struct pen *pen, bool is_current, bool has_focus);
