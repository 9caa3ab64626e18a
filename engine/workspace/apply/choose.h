/* From the paths that someone chose to keep, to the deltas of a transaction. */
#pragma once

#include "engine/workspace/apply/plan.h"

/* Marks the deltas at and below the paths (all, if NULL) that are not yet kept, and what they need.
 */
bool choose_deltas(const struct plan *plan, const struct strings *chosen, struct error *error);
