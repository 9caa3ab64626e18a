/* The gate's sessions: keeping up with them, and the actions on them. */
#pragma once

#include "tui/console/state.h"

void sessions_load(struct console *console);
/* Any event. Call it before the queue takes a row from it. */
void sessions_hear(struct console *console, struct control_event *event);
void sessions_move_to(struct console *console, size_t line);

/* The port that F would forward now, or NULL. */
const struct session_line *sessions_offer(const struct console *console);
/* The screen has just said so; NULL if it names none. */
void sessions_note_offered(struct console *console, const struct session_line *offer);

void sessions_forward(struct console *console, int unused);
void sessions_stop_process(struct console *console, int unused);
void sessions_end(struct console *console, int unused);
/* For the question before a gate closes. */
void sessions_add_farewell(const struct console *console, struct document *text);
