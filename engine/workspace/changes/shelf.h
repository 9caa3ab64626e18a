/* What the files behind held.h share. */
#pragma once

#include "engine/workspace/apply/plan.h"

struct held {
    int folder;
    struct workspace *workspace;
};

/* Waits for any other keep or undo, and recovers. The lock lasts until the descriptor is closed. */
int shelf_lock(const struct held *held, struct error *error);
/* Reads what has been kept of a change set. */
bool shelf_read_progress(const struct held *held, const char *id, struct journal *journal,
                         struct error *error);
/* Loads a change set with what has been kept of it, as a plan that takes no delta yet. */
bool shelf_load(const struct held *held, const char *id, struct plan *plan, struct error *error);
