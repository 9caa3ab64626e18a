#include "engine/gate/core.h"

#include "engine/base/clock.h"

enum {
    /* An outcome is told at once and synced soon after, often along with the next decision. */
    OUTCOME_SYNC_DELAY = 5,
    CHECKPOINT_DELAY = 1000,
};

static bool sync_log(struct gate *gate)
{
    struct error error;
    timer_stop(gate->sync_timer);
    if (!gate->broken && !audit_sync(gate->audit, &error))
        gate_break(gate, &error);
    gate->promised = false;
    return !gate->broken;
}

static void on_sync_timer(void *gate)
{
    sync_log(gate);
}

static void on_commit_timer(void *gate)
{
    journal_commit(gate);
}

static void give_checkpoint(void *context)
{
    struct gate *gate = context;
    if (!take(gate->checkpoint_due) || !sync_log(gate))
        return;
    OWNED_MEMORY char *checkpoint = audit_checkpoint(gate->audit);
    gate->events.on_checkpoint(gate->events.context, checkpoint);
}

void journal_open(struct gate *gate)
{
    gate->commit_timer = timer_new(gate->loop, on_commit_timer, gate);
    gate->sync_timer = timer_new(gate->loop, on_sync_timer, gate);
    gate->checkpoint_timer = timer_new(gate->loop, give_checkpoint, gate);
}

void journal_close(struct gate *gate)
{
    give_checkpoint(gate);
    timer_free(gate->commit_timer);
    timer_free(gate->sync_timer);
    timer_free(gate->checkpoint_timer);
}

static bool append(struct gate *gate, const struct audit_record *record, bool is_promise)
{
    struct error error;
    if (!gate->broken && !audit_append(gate->audit, record, &error))
        gate_break(gate, &error);
    gate->last_written_at = record->time;
    gate->promised |= is_promise;
    timer_start(gate->commit_timer, 0);
    if (!is_promise)
        timer_start(gate->sync_timer, OUTCOME_SYNC_DELAY);
    if (!gate->checkpoint_due)
        timer_start(gate->checkpoint_timer, CHECKPOINT_DELAY);
    gate->checkpoint_due = true;
    return !gate->broken;
}

bool journal_write(struct gate *gate, const char *event, const char *id, const char *status,
                   json_t *body)
{
    OWNED_JSON json_t *owned = body;
    return append(gate, &(struct audit_record){clock_now(), event, id, status, owned}, true);
}

bool journal_event(struct entry *entry, enum event event)
{
    struct story *story = entry->story;
    OWNED_JSON json_t *body = story_record_body(story, event);
    story_advance(story, event, clock_now());
    queue_update_row(entry);
    entry->is_news = true;
    journal_visit(entry);
    struct audit_record record = {story->updated_at, event_names[event], story->id,
                                  status_names[story->status], body};
    return append(entry->gate, &record, event != EVENT_FINISHED || story->status != STATUS_DONE);
}

void journal_visit(struct entry *entry)
{
    if (!entry->to_visit)
        TAILQ_INSERT_TAIL(&entry->gate->to_visit, entry, news_link);
    entry->to_visit = true;
    timer_start(entry->gate->commit_timer, 0);
}

static void announce(struct entry *entry)
{
    struct gate *gate = entry->gate;
    waiters_tell(entry);
    if (!take(entry->is_news))
        return;
    operators_tell(gate, &(struct news){.kind = NEWS_ROW, .row = entry->row});
    bool needs_a_person = entry->row.status == STATUS_PENDING || entry->row.status == STATUS_HELD;
    if (needs_a_person && !entry->row.busy && entry->story->last_event != EVENT_EDITED)
        gate->events.on_waiting(gate->events.context, &entry->row);
}

bool journal_keep_promises(struct gate *gate)
{
    return !gate->broken && (!gate->promised || sync_log(gate));
}

/*
 * A run syncs the log itself, while its sandbox gets ready. Starting work can write records, and
 * those too are synced before the workspace is touched or anyone is told.
 */
static bool sync_and_start(struct gate *gate)
{
    do {
        while (!gate->broken && execution_start_next(gate))
            continue;
        if (!journal_keep_promises(gate))
            return false;
    } while (review_apply_next(gate));
    return true;
}

bool journal_commit(struct gate *gate)
{
    if (!sync_and_start(gate))
        return false;
    timer_stop(gate->commit_timer);
    for (struct entry *entry; (entry = TAILQ_FIRST(&gate->to_visit));) {
        TAILQ_REMOVE(&gate->to_visit, entry, news_link);
        entry->to_visit = false;
        announce(entry);
        queue_settle(entry);
    }
    gate_check_stopped(gate);
    return true;
}
