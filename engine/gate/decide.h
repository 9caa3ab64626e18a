/* The first look: votes on whether a script runs, edits, and whatever else ends the wait. */
#pragma once

#include "engine/gate/execution.h"
#include "engine/gate/standing.h"

struct decisions;

/* What is approved goes on to the executions. */
struct decisions *decisions_new(struct queue *queue, struct standing_book *standing,
                                struct executions *executions);
void decisions_free(struct decisions *decisions);

/* For an entry that has just been proposed. */
void decide_by_policy(struct decisions *decisions, struct entry *entry);
/* For an entry that was read from the log at a start. */
void decide_resume(struct decisions *decisions, struct entry *entry);
/* Restates what waits, if the gate's sandbox has been widened. */
void decide_follow_profile(struct decisions *decisions);

bool decide_approve(struct decisions *decisions, struct entry *entry, const struct actor *actor,
                    const struct control_request *request, struct error *error);
bool decide_reject(struct entry *entry, const struct vote *vote, struct error *error);
/* Withdraws it or, if it runs, stops it. */
bool decide_withdraw(struct entry *entry, int64_t uid, const char *message, struct error *error);
/* A new version, scanned again and still awaiting approval. Replies itself, unless it fails. */
bool decide_edit(struct entry *entry, const struct actor *actor, struct control_request *request,
                 struct ticket ticket, struct error *error);
