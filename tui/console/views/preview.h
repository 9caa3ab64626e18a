/* What is shown of one changed file: its diff, or for a large table a summary. */
#pragma once

#include "tui/console/state.h"

/* Fetches both sides of the change at this index, unless that is done, and fills its preview. */
void preview_load(struct console *console, size_t index);
/* Likewise for the one patch that is on record of discarded changes. */
void preview_load_patch(struct console *console);
/* Returns whether anything was left out, which `whole` forbids. */
bool preview_build(struct document *document, const char *path, const struct buffer *before,
                   const struct buffer *after, bool whole);
/* Adds text in which lines that start as a unified diff's do are coloured. */
void preview_add_patch(struct document *document, const char *text);
