/* The words around the panes: the header, the titles in the borders and the hints. */
#pragma once

#include "tui/console/state.h"

void bars_draw_header(const struct console *console, struct pen pen);
/* The line under the header; empty while every setting is the default. */
void bars_build_modes(const struct summary *summary, struct document *document);
void bars_draw_titles(struct console *console);
void bars_draw_hints(const struct console *console, struct pen pen);
