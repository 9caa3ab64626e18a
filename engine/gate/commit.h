/*
 * The engine's writing of its log. Every change of state is a record first. Records are written as
 * things happen, and synced together in the turn that follows; nothing acts on one before that.
 */
#pragma once

#include "engine/audit/audit.h"
#include "engine/base/loop.h"

struct committer;

struct commit_events {
    loop_handler *on_turn; /* once the descriptors that are ready have been served */
    void (*on_checkpoint)(void *context, const char *checkpoint);
    void *context;
};

/* Borrows the log. */
struct committer *committer_new(struct loop *loop, struct audit *audit,
                                const struct commit_events *events);
/* Syncs, and gives the last checkpoint. */
void committer_close(struct committer *committer);
void committer_free(struct committer *committer);

/*
 * Failure is closed: once one of these has failed, all do, and the loop has been stopped. A record
 * that is no `promise` may be told before it is synced.
 */
bool commit_record(struct committer *committer, const struct audit_record *record, bool is_promise);
/* A promise that belongs to no proposal. Takes the body. */
bool commit_event(struct committer *committer, const char *event, const char *id,
                  const char *status, json_t *body);
/* Syncs, unless every promise is on disk already. */
bool commit_promises(struct committer *committer);
/* NULL while all is well. */
const struct error *commit_failure(const struct committer *committer);

/* Asks for a turn though nothing was written, and says that one has just been taken. */
void commit_want_turn(struct committer *committer);
void commit_took_turn(struct committer *committer);
