/*
 * Clearing out the state folder. A prune removes old blobs and the old change sets that an undo
 * would need; a reset empties scratch. gate.h has the same for a gate that is stopped.
 */
#pragma once

#include "engine/gate/drafts.h"

/* Both reply to the ticket themselves, unless they fail. */
bool prune_start(struct parts *parts, int64_t before, const struct actor *actor,
                 struct ticket ticket, struct error *error);
void reset_start(struct drafts *drafts, const struct actor *actor, struct ticket ticket);
