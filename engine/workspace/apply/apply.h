/*
 * The only code that writes to the workspace. transaction.c calls these steps in the order in which
 * they stand here, and explains it.
 */
#pragma once

#include "engine/workspace/apply/plan.h"

/* Gives the read-only folders on the way their owner's permissions. Can be repeated. */
bool apply_make_writable(const struct plan *plan, struct error *error);
/*
 * Builds every unit under its temporary name, and syncs. Stops at a large file that no longer has
 * the blocks that were not held: a conflict.
 */
bool apply_stage(const struct plan *plan, struct strings *conflicts, struct error *error);
/* Swaps every unit, and syncs. Stops at a path where something has come or gone: a conflict. */
bool apply_swap(const struct plan *plan, struct strings *conflicts, struct error *error);
/* Only after all was staged: takes back the units that were swapped, and syncs. Can be repeated. */
bool apply_swap_back(const struct plan *plan, struct error *error);
/*
 * Removes the temporary names and makes folders read-only again; if `committed`, also sets folders'
 * new modes, and times. Carries on past a failure, and can be repeated.
 */
bool apply_clean_up(const struct plan *plan, bool committed, bool sync, struct error *error);
