/* The renames that put a transaction's units in place, or take them back. */
#pragma once

#include "engine/workspace/apply/flush.h"
#include "engine/workspace/apply/plan.h"

/* Overwrites nothing: where something has come or gone meanwhile, that path is a conflict. */
bool swap_in(const struct plan *plan, const struct delta *unit, struct flush *flush,
             struct strings *conflicts, struct error *error);
/* For a unit that was wholly staged. Does nothing unless it was swapped in, so it can be repeated.
 */
bool swap_back(const struct plan *plan, const struct delta *unit, struct flush *flush,
               struct error *error);
