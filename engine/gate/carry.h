/*
 * Sessions: proposals with the same user and session name share a current folder, exported
 * variables and /tmp. The state is fixed when a proposal arrives, so that it can be shown and
 * digested, and it lasts as long as the gate.
 */
#pragma once

#include "engine/audit/blobs.h"
#include "engine/model/story.h"

struct carry_list {
    struct carry_item *items; /* the most recently used last */
    size_t count;
};

/* Gives a proposal, which so far starts in its proposer's folder, the state of its session. */
void carry_resume(const struct carry_list *sessions, bool keeps_folder, struct proposed *proposed);
/* Takes over those parts of the state that a finished run changed. */
void carry_update(struct carry_list *sessions, const struct story *story);
/* Ends the sessions that were last used before this time. */
void carry_forget(struct carry_list *sessions, int64_t before);

/*
 * Slow: fills finished->carried from the untrusted bundle of what the run left in /tmp. A part that
 * cannot be carried over stays as it was, with a note.
 */
void carry_collect(const struct proposed *proposed, int tmp, struct blobs *blobs,
                   struct finished *finished);
