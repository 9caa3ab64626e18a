/* Actions that change only what is in view. A direction is 1 or -1. */
#pragma once

#include "tui/console/state.h"

void move_line(struct console *console, int direction);
void move_end(struct console *console, int direction);
void move_focus(struct console *console, int direction);
void move_to_waiting(struct console *console, int unused);
void move_to_text(struct console *console, int unused);
void move_text(struct console *console, int rows);
void move_page(struct console *console, int halves);
void move_text_end(struct console *console, int direction);
void move_mark(struct console *console, int direction);
void move_wheel(struct console *console, int direction);
void move_click(struct console *console, int unused);

void move_tab(struct console *console, int direction);
void move_to_view(struct console *console, int view);
void move_to_page(struct console *console, int view);
void move_zoom(struct console *console, int unused);
void move_back(struct console *console, int unused);
void move_redraw(struct console *console, int unused);

/* In search.c. */
void move_search(struct console *console, int unused);
void move_match(struct console *console, int direction);
void move_history(struct console *console, int unused);
void move_out_of_history(struct console *console);
