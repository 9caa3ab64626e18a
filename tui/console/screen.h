/* The whole screen, drawn from the console's state. */
#pragma once

#include "tui/console/state.h"

/* Builds whatever is out of date and lays it out, without drawing. */
void screen_arrange(struct console *console);
void screen_draw(struct console *console);
