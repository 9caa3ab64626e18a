/* The standing approvals in force. Each is a story in the log, active until it is revoked. */
#pragma once

#include "engine/gate/queue.h"

struct standing_book {
    struct parts *parts;
    struct standings list;
    bool has_changed; /* since the turn last told the operators */
};

bool standing_is_id(const char *id);
/* At a start: reads one from the log, unless it has ended. */
bool standing_restore(struct standing_book *book, const char *id, struct error *error);

/* Those that an approval asks for: the check comes before its vote, and the adding after. */
bool standing_check_request(const struct standing_book *book, const struct entry *entry,
                            const struct control_request *request, struct error *error);
void standing_add_from(struct standing_book *book, const struct entry *entry,
                       const struct actor *actor, const struct control_request *request);

bool standing_revoke(struct standing_book *book, const char *id, const struct actor *actor,
                     struct error *error);
/* Ends those that last only as long as a gate. */
void standing_end_unsaved(struct standing_book *book);
/* Suspends those that were given for a narrower sandbox than the gate now has. */
void standing_follow_profile(struct standing_book *book);
