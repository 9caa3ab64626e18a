/*
 * Carries out a transaction wholly or not at all, whenever it is cut short. Two names in the held
 * folder say how far it has come:
 *
 *   journal      things may lie aside, and folders may be unlocked: recovery tidies up
 *   swapping     a second name for the journal; units may be swapped: recovery swaps them back
 *
 * The transaction takes effect at the moment that `swapping` is renamed to ID.progress.
 */
#pragma once

#include "engine/workspace/apply/plan.h"

/* The caller frees the name. */
char *transaction_progress_name(const char *id);
/* Gives only conflicts, after which nothing has changed. */
bool transaction_run(int folder, const struct plan *plan, struct applied *applied,
                     struct error *error);
/* Stores the transaction's outcome without touching any workspace. */
bool transaction_record(int folder, const struct journal *journal, struct error *error);
/* Ends the transaction that was cut short, if there is one. */
bool transaction_recover(int folder, struct error *error);
/* Is any transaction unfinished? */
bool transaction_exists(int folder);
/* Is a transaction of this change set unfinished? */
bool transaction_concerns(int folder, const char *id);
