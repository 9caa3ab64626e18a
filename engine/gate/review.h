/*
 * The second look. A keep or an undo is logged before the workspace is touched and again after,
 * and one that a crash of the gate cut short is carried out at the next start. One that fails is
 * rolled back before anyone hears of it, and is over.
 */
#pragma once

#include "engine/gate/sessions.h"

struct review;

struct review *review_new(struct sessions *sessions);
void review_free(struct review *review);

/* For changes that have just been held. */
void review_by_policy(struct review *review, struct entry *entry);
/* For an entry that was read from the log at a start. */
void review_resume(struct review *review, struct entry *entry);

/* Keep and undo reply to the ticket themselves, unless they fail. */
bool review_keep(struct review *review, struct entry *entry, const struct actor *actor,
                 const struct control_request *request, struct ticket ticket, struct error *error);
/* The same for changes that nobody was shown. It refuses those that a person must look at. */
bool review_keep_unseen(struct review *review, struct entry *entry, const struct actor *actor,
                        struct ticket ticket, struct error *error);
bool review_undo(struct review *review, struct entry *entry, const struct actor *actor,
                 struct ticket ticket, struct error *error);
bool review_discard(struct review *review, struct entry *entry, const struct vote *vote,
                    struct error *error);

/* For the turn, when every promise is on disk: starts the next that is due. Was there one? */
bool review_apply_next(struct review *review);
bool review_is_idle(const struct review *review);
