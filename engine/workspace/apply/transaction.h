/*
 * Carries out a round wholly or not at all, whenever it is cut short. Two names in the held folder
 * say how far it has come:
 *
 *   journal      things may lie aside, and folders may be unlocked: recovery tidies up
 *   swapping     a second name for the journal; units may be swapped: recovery swaps them back
 *
 * The round takes effect at the moment that `swapping` is renamed to ID.progress.
 */
#pragma once

#include "engine/workspace/apply/plan.h"

/* The caller frees the name. */
char *journal_progress_name(const char *id);
/* Gives only conflicts, after which nothing has changed. */
bool journal_run(int folder, const struct plan *plan, struct applied *applied, struct error *error);
/* Stores the round's outcome without touching any workspace. */
bool journal_record(int folder, const struct round *round, struct error *error);
/* Ends the round that was cut short, if there is one. */
bool journal_recover(int folder, struct error *error);
/* Is any round unfinished? */
bool journal_exists(int folder);
/* Is a round of this change set unfinished? */
bool journal_concerns(int folder, const char *id);
