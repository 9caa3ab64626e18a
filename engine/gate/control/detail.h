/* What operators read: one proposal with its content, and the gate's settings in words. */
#pragma once

#include "engine/gate/control/operations.h"

/* Loads the entry's story, so where that overflows this belongs in a task. */
bool detail_of(const struct controls *controls, struct entry *entry, struct detail *detail,
               struct error *error);
/* Slow. */
bool detail_holds_text(const struct entry *entry, const char *text);

void summary_of(const struct controls *controls, struct summary *summary);
