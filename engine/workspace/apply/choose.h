/* From the paths that someone chose to keep, to the steps of a round. */
#pragma once

#include "engine/workspace/apply/plan.h"

/* Marks the steps at and below the paths (all, if NULL) that are not yet kept, and what they need.
 */
bool choose_steps(const struct plan *plan, const struct strings *chosen, struct error *error);
