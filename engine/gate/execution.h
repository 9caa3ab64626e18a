/* Approved runs: from the queue for a place, through the sandbox, to the record of their end. */
#pragma once

#include "engine/gate/review.h"

struct executions;

/* Changes that a run leaves go on to the review. */
struct executions *executions_new(struct queue *queue, struct sessions *sessions,
                                  struct review *review);
/* Once the runner has been closed. */
void executions_free(struct executions *executions);

/* For an entry that has just been approved. */
void executions_add(struct executions *executions, struct entry *entry);
/* For the turn: starts the next for which there is a place. Was there one? */
bool executions_start_next(struct executions *executions);
bool executions_are_idle(const struct executions *executions);

bool execution_cancel(struct entry *entry, const struct actor *actor, const char *message,
                      struct error *error);
/* Those of a session, or with NULL all. */
void executions_cancel_all(struct executions *executions, const struct session *session,
                           const struct actor *actor, const char *message);
/* Tells the operators how far the copy has got, for the commands that wait for this draft. */
void executions_note_progress(struct executions *executions, const struct draft_slot *slot);
/* For REQUEST_INPUT and REQUEST_INTERRUPT. A command that has ended ignores both. */
bool execution_send(struct entry *entry, enum input_kind kind, const struct buffer *data,
                    struct error *error);
/* Has it yet to take the last input? */
bool execution_is_full(const struct execution *execution);
/*
 * Borrows from the execution. Its output is all that a proposer may have by now: on a draft, the
 * part that is kept however much follows.
 */
struct progress execution_progress(const struct execution *execution);
/* What it has printed so far. */
const struct buffer *execution_output(const struct execution *execution, enum stream stream);
/* For an entry that was read from the log at a start. A replayed approval never starts a run. */
void execution_resume(struct entry *entry);
