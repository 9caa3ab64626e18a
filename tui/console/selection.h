/* The selected proposal: loading it, and keeping it current. */
#pragma once

#include "tui/console/state.h"

/* `id` may be NULL. */
void selection_select(struct console *console, const char *id);
/* Its row has changed. */
void selection_follow(struct console *console, const struct row *row);

/*
 * A session's changes keep growing, but the snapshot on screen stays until the operator asks for a
 * newer one, comes back to the entry, or has left it untouched for a long while.
 */
bool selection_is_outdated(const struct console *console);
void selection_show_newer(struct console *console, int unused);
/* Does the last of those, or asks for a repaint when it will be due. */
void selection_age(struct console *console);

void selection_add_output(struct console *console, const struct buffer *data, bool is_stderr);

/* After an absence, when what is on screen is new to the eye and live output may have been lost. */
void selection_catch_up(struct console *console);
/* Forgets the cached state of a proposal that has changed, or with NULL of all. */
void selection_forget(struct console *console, const char *id);
