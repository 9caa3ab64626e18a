/* Every decision but approval. */
#pragma once

#include "tui/console/state.h"

/* Sends a decision on the selected proposal. Takes the words for when it has been accepted. */
void decide_send(struct console *console, struct control_request order, char *success);

/* Asks for a reason, then sends OPERATION_REJECT or OPERATION_DISCARD. */
void decide_refuse(struct console *console, int operation);
void decide_stop(struct console *console, int unused);
void decide_keep(struct console *console, int unused);
void decide_undo(struct console *console, int unused);
void decide_revoke(struct console *console, int unused);
void decide_quit(struct console *console, int unused);
