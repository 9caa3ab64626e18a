/* The actions that decide: at once where nothing calls for a second thought, or after asking. */
#pragma once

#include "tui/console/state.h"

/* What comes with an approval. */
enum approval {
    APPROVE_ONCE = 0,
    APPROVE_KEEPING = 1 << 0,
    APPROVE_HOSTS = 1 << 1,
    APPROVE_EXACTLY = 1 << 2,
    APPROVE_PREFIXES = 1 << 3,
    APPROVE_SAVED = 1 << 4,
};

void decision_approve(struct console *console, int approval);
/* Offers the standing approvals that could cover the selected proposal. */
void decision_offer_standing(struct console *console, int unused);
/* Asks for a reason, then sends OPERATION_REJECT or OPERATION_DISCARD. */
void decision_refuse(struct console *console, int operation);
void decision_stop(struct console *console, int unused);
void decision_keep(struct console *console, int unused);
void decision_undo(struct console *console, int unused);
void decision_revoke(struct console *console, int unused);
void decision_quit(struct console *console, int unused);

/* The path in scratch that the changes view points at, or NULL. */
char *decision_scratch_path(const struct console *console);
void decision_fetch_scratch(struct console *console, int unused);

/* On the changed file that the changes view points at. */
bool decision_file_opens(const struct console *console);
void decision_open_file(struct console *console, int unused);
void decision_tick_file(struct console *console, int unused);
void decision_tick_all(struct console *console, int unused);
void decision_copy_file(struct console *console, int unused);
