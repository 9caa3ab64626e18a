/* Letting scripts read more of the host, as `signoff expose` does. */
#pragma once

#include "tui/console/state.h"

/* Was the selected command told to ask for paths? */
bool expose_is_suggested(const struct console *console);
/* Asks about those, or else for a path. */
void expose_offer(struct console *console, int unused);
