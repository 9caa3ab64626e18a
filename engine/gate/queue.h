/* The proposals that are open, and the recent past. */
#pragma once

#include <sys/queue.h>

#include "engine/base/map.h"
#include "engine/gate/parts.h"

struct entry {
    struct queue *queue;
    struct row row;
    struct story *story; /* NULL while it rests in the log; queue_find brings it back */
    int64_t event_count; /* since it was listed */
    bool named;
    bool seen; /* by an operator */

    struct audience *audience;   /* proposers.c's, while anyone waits for it */
    struct execution *execution; /* execution.c's, from approval until its outcome is logged */

    int holds;
    bool is_busy;
    bool is_queued;
    int64_t copied_files;
    int64_t waited_until; /* for its turn or its draft, if it had to */
    int64_t draft_version;
    int64_t draft_count;
    bool was_announced; /* as waiting for a person */
    bool is_unsettled;
    bool has_changed;
    bool is_past;
    TAILQ_ENTRY(entry) link;
    TAILQ_ENTRY(entry) unsettled_link;
};

TAILQ_HEAD(entries, entry);

struct queue {
    struct parts *parts;
    struct entries entries; /* in order of arrival */
    struct entries unsettled;
    struct map by_id;
    size_t count;
    size_t past_count;
};

void queue_init(struct queue *queue, struct parts *parts);
void queue_clear(struct queue *queue);

/* An id that the log does not have, which the caller frees. */
char *queue_unused_id(const struct queue *queue, struct error *error);
/* Takes the story. */
struct entry *queue_add(struct queue *queue, struct story *story);
/* With its story, which stays until the next turn. Fails with ENOENT if the id is unused. */
struct entry *queue_find(struct queue *queue, const char *id, struct error *error);
/* The same, also by the start of a listed id. */
struct entry *queue_find_short(struct queue *queue, const char *id, struct error *error);

/* Logs an event that the story allows, and moves the story on. Takes the part: see story_advance.
 */
bool entry_record(struct entry *entry, enum event event, void *part);
/* The same for an event whose part is a remark without paths, and for a vote. */
bool entry_remark(struct entry *entry, enum event event, const struct actor *actor,
                  const char *message);
bool entry_vote(struct entry *entry, enum event event, const struct vote *vote);
/* Fails unless the event may happen now, and `digest`, if given, is that of the question. */
bool entry_check(const struct entry *entry, enum event event, enum question question,
                 const char *digest, struct error *error);

/* Keeps the entry and its story, for a task that may outlast its end. */
void entry_hold(struct entry *entry);
void entry_release(struct entry *entry);
/* While a vote on it is being worked out, nobody is told that it waits for a person. */
void entry_set_busy(struct entry *entry, bool is_busy);
void entry_set_queued(struct entry *entry, bool is_queued);
void entry_set_copied(struct entry *entry, int64_t files);
/* Its draft now has this many changes, and this version. Both are 0 while its snapshot is fresh. */
void entry_set_outdated(struct entry *entry, int64_t count, int64_t version);
/* Has the next turn visit it, as after an event. */
void entry_unsettle(struct entry *entry);
/* For the turn: visits those entries, and then lets go of what the finished ones no longer need. */
typedef void entry_visitor(void *context, struct entry *entry, bool has_changed);
void queue_settle(struct queue *queue, entry_visitor *visit, void *context);
