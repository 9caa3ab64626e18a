/* What proposers are told: how the entries that they wait for stand, and why one was refused. */
#pragma once

#include "engine/gate/queue.h"
#include "engine/proposal/server/inbox.h"

struct proposers;

struct proposers *proposers_new(struct queue *queue);
/* Those who still wait are told the reason. */
void proposers_free(struct proposers *proposers, const char *reason);

/* Does a proposal end when the requester that brought it leaves? Interrupting a wait ends nothing.
 */
bool request_needs_its_requester(const struct request *request);

/* The request's requester, if it has one, waits for the entry. `is_first` if it brought the entry.
 */
void proposers_add(struct entry *entry, const struct request *request, bool is_first);
/* For the turn: tells those who wait what is new to them. */
void proposers_tell(struct proposers *proposers, struct entry *entry);
/* What the leaving of a requester means for its entry. */
enum leaving { LEAVING_IS_HARMLESS, LEAVING_WITHDRAWS, LEAVING_INTERRUPTS };

/* Forgets a requester that has gone. Sets `waited_for` unless that is harmless. */
enum leaving proposers_drop(struct proposers *proposers, const struct requester *requester,
                            struct entry **waited_for);

/* Logs that a proposal never entered the queue, and ends its requester. */
void proposers_refuse(struct proposers *proposers, const struct request *request,
                      const char *reason);
void proposers_forget_refusals(struct proposers *proposers, const char *id);
/* The entry that the request names, if its sender may ask about it. If not, the error says why. */
struct entry *proposers_find_own(struct proposers *proposers, const struct request *request,
                                 struct error *error);
