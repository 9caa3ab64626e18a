/* The queue after a restart is the log replayed. A replayed approval never starts a run. */
#include "engine/gate/core.h"

enum { RECENT_AT_START = 200 };

static void resume(struct entry *entry)
{
    enum event last = entry->story->last_event;
    struct error error;
    if (entry->row.status == STATUS_RUNNING) {
        held_drop(entry->gate->held, entry->row.id, &error);
        decide_fail(entry,
                    "interrupted: the gate stopped after this was approved. It may have run, "
                    "in whole or in part; none of its changes were kept, and it will not "
                    "run again");
    } else if (last == EVENT_KEEPING || last == EVENT_UNDOING) {
        review_queue(entry);
    } else if (entry->row.status == STATUS_HELD && last == EVENT_FINISHED &&
               (entry->story->decided.keep ||
                text_equal(entry->story->cancelled.actor.by, "proposer"))) {
        review_by_policy(entry);
    }
}

bool recover_queue(struct gate *gate, struct error *error)
{
    OWNED_STRINGS struct strings ids = {0};
    if (!audit_ids(gate->audit, RECENT_AT_START, &ids, error))
        return false;
    list_each (id, &ids) {
        OWNED_STORY struct story story = {0};
        if (standing_is_id(*id)) {
            if (!standing_restore(gate, *id, error))
                return error_wrap(error, "cannot read %s from the log", *id);
        } else if (queue_read_story(gate, *id, &story, error)) {
            struct entry *entry = queue_add(gate, &story);
            resume(entry);
            if (!entry->to_visit)
                queue_settle(entry);
        } else {
            return false;
        }
    }
    standing_end_unsaved(gate);
    decide_expire(gate);
    return true;
}
