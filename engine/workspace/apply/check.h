/* Finds conflicts: places where the workspace is not as a transaction expects it to be. */
#pragma once

#include "engine/workspace/apply/plan.h"
#include "engine/workspace/changes/change_rules.h"

/*
 * The first look, before anything is touched. It trusts sizes and times that have not changed. It
 * also fits the transaction to the workspace: it leaves out folders that need no making or must
 * stay, and lists the locks.
 */
bool check_plan(struct plan *plan, const struct baseline *baseline, struct strings *conflicts,
                struct error *error);
/* The look that decides: adds the paths where a unit, here or aside, is not exactly one side. */
bool check_unit(const struct plan *plan, const struct delta *unit, enum unit_location where,
                bool to_side, struct strings *differences, struct error *error);
