/* What the engine reports, and the few cases in which that moves the selection. */
#pragma once

#include "tui/console/state.h"

/* For the answer to OPERATION_WATCH, from which it takes what it needs. */
void news_begin(struct console *console, struct control_reply *answer);
void news_hear(void *console, struct control_event *news);
