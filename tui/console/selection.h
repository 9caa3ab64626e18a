/* The selected proposal: loading it, and keeping it current. */
#pragma once

#include "tui/console/state.h"

/* `id` may be NULL. */
void selection_select(struct console *console, const char *id);
/* Loads it again. */
void selection_refresh(struct console *console);
void selection_add_output(struct console *console, const struct buffer *data, bool is_stderr);

/* After an absence, when what is on screen is new to the eye and live output may have been lost. */
void selection_catch_up(struct console *console);
/* Forgets the cached state of a proposal that has changed, or with NULL of all. */
void selection_forget(struct console *console, const char *id);
