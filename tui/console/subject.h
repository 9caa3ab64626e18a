/* The selected proposal: loading it, and keeping it current. */
#pragma once

#include "tui/console/state.h"

/* `id` may be NULL. */
void subject_select(struct console *console, const char *id);
/* Frees all of a subject but its id, with the pagers of its views. */
void subject_clear(struct subject *subject, struct pager *pagers);
/* Loads it again. */
void subject_refresh(struct console *console);
void subject_add_output(struct console *console, const struct buffer *data, bool is_stderr);

/* As the queue has it, where a nameless command goes by its first words. */
const char *subject_name(const struct console *console);
const struct flags *subject_flags(const struct console *console);
