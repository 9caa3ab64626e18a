/*
 * A draft's changes as an entry of their own: all of a session's under `--changes later`, what an
 * ended session left, and scratch that an operator fetches.
 *
 * The draft keeps moving, so the entry's changes are a snapshot, taken only when an operator looks.
 * A keep applies that snapshot, and so exactly what was shown. What is left gathers anew.
 */
#pragma once

#include "engine/gate/review.h"

/* For struct drafts_events: gives the draft an entry, or updates or ends the one that it has. */
void gathering_follow(struct draft_slot *slot);
/* For an entry that was read from the log at a start, once the drafts are listed. */
void gathering_resume(struct drafts *drafts, struct entry *entry);
void gatherings_free(struct drafts *drafts);

typedef void snapshot_handler(void *context, const struct error *failure);

/*
 * Before an operator reads an entry, or decides on it. Calls the handler, at once unless a snapshot
 * is needed: for reading a fresh one, and for deciding any. A list never displaces one that was
 * read.
 */
enum snapshot_use { SNAPSHOT_UNUSED, SNAPSHOT_TO_READ, SNAPSHOT_TO_LIST, SNAPSHOT_TO_DECIDE };
void gathering_await(struct drafts *drafts, struct entry *entry, enum snapshot_use use, int64_t uid,
                     snapshot_handler *handler, void *context);
/* Without a digest, an operator can vouch only for a snapshot that they were given. */
bool gathering_check_known(const struct drafts *drafts, const struct entry *entry, int64_t uid,
                           struct error *error);

/* Moves those of the paths that lie in the entry's scratch to `fetched`. */
void gathering_split_scratch(const struct entry *entry, struct strings *paths,
                             struct strings *fetched);
/* Keeps scratch paths from the entry's draft, as a new entry. Replies itself, unless it fails. */
bool gathering_fetch(struct drafts *drafts, struct review *review, const struct entry *entry,
                     const struct strings *paths, const struct actor *actor, struct ticket ticket,
                     struct error *error);
