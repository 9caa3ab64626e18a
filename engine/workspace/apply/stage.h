/* Builds a transaction's new files aside, with their owners, modes and times. */
#pragma once

#include "engine/workspace/apply/flush.h"
#include "engine/workspace/apply/plan.h"

/* Folders are left open to their owner; they get their modes and times once the transaction is
 * over. */
bool stage_unit(const struct plan *plan, const struct delta *unit, struct flush *flush,
                struct error *error);
/* Gives what stands at the place the side's modification time, if it has one. */
bool stage_set_time(const struct tree_node *node, const struct file_version *side,
                    struct error *error);
