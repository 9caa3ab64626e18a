/* Approval: with one key where nothing calls for a second thought, and otherwise after a question.
 */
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

void approve_ask(struct console *console, int approval);
/* Offers the standing approvals that could cover the selected proposal. */
void approve_offer(struct console *console, int unused);
