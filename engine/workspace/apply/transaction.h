/*
 * Carries out a plan wholly or not at all, whenever it is cut short. `folder` is the held folder,
 * which the caller has locked wherever the workspace is written.
 */
#pragma once

#include "engine/workspace/apply/plan.h"

#define PROGRESS_NAME "%s.progress" /* by id: the journal of a change set's last transaction */

/* Fills only `conflicts` and `in_use`. After a conflict nothing has changed. */
bool transaction_run(int folder, struct plan *plan, const struct workspace *workspace,
                     struct applied *applied, struct error *error);
/* Ends the transaction that was cut short, if there is one. */
bool transaction_recover(int folder, struct error *error);
/* Is one unfinished: of the change set with this id, or of any if that is NULL? */
bool transaction_is_open(int folder, const char *id);

/* With nothing stored, the changes wait and none is kept. */
bool transaction_read_progress(int folder, const char *id, struct journal *journal,
                               struct error *error);
/* Stores an outcome without touching any workspace. */
bool transaction_write_progress(int folder, const struct journal *journal, struct error *error);
