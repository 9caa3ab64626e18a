#include "engine/gate/commit.h"

#include "engine/base/clock.h"

enum {
    /* An outcome is told at once and synced soon after, often along with the next decision. */
    OUTCOME_SYNC_DELAY = 5,
    CHECKPOINT_DELAY = 1000,
};

struct committer {
    struct loop *loop;
    struct audit *audit;
    struct commit_events events;
    struct timer *turn_timer;
    struct timer *sync_timer;
    struct timer *checkpoint_timer;
    bool promised; /* a record was written that must be on disk before anyone hears of it */
    bool checkpoint_due;
    bool broken;
    struct error failure;
};

static void break_down(struct committer *committer)
{
    committer->broken = true;
    loop_stop(committer->loop);
}

static bool sync_log(struct committer *committer)
{
    timer_stop(committer->sync_timer);
    if (!committer->broken && !audit_sync(committer->audit, &committer->failure))
        break_down(committer);
    committer->promised = false;
    return !committer->broken;
}

static void on_sync_timer(void *committer)
{
    sync_log(committer);
}

static void give_checkpoint(void *context)
{
    struct committer *committer = context;
    if (!take(committer->checkpoint_due) || !sync_log(committer))
        return;
    OWNED_MEMORY char *checkpoint = audit_checkpoint(committer->audit);
    committer->events.on_checkpoint(committer->events.context, checkpoint);
}

struct committer *committer_new(struct loop *loop, struct audit *audit,
                                const struct commit_events *events)
{
    struct committer *committer = NEW(struct committer);
    *committer = (struct committer){
        .loop = loop,
        .audit = audit,
        .events = *events,
        .turn_timer = timer_new(loop, events->on_turn, events->context),
        .sync_timer = timer_new(loop, on_sync_timer, committer),
        .checkpoint_timer = timer_new(loop, give_checkpoint, committer),
    };
    return committer;
}

void committer_close(struct committer *committer)
{
    give_checkpoint(committer);
}

void committer_free(struct committer *committer)
{
    if (!committer)
        return;
    timer_free(committer->turn_timer);
    timer_free(committer->sync_timer);
    timer_free(committer->checkpoint_timer);
    free(committer);
}

bool commit_record(struct committer *committer, const struct audit_record *record, bool is_promise)
{
    if (!committer->broken && !audit_append(committer->audit, record, &committer->failure))
        break_down(committer);
    committer->promised |= is_promise;
    commit_want_turn(committer);
    if (!is_promise)
        timer_start(committer->sync_timer, OUTCOME_SYNC_DELAY);
    if (!committer->checkpoint_due)
        timer_start(committer->checkpoint_timer, CHECKPOINT_DELAY);
    committer->checkpoint_due = true;
    return !committer->broken;
}

bool commit_event(struct committer *committer, const char *event, const char *id,
                  const char *status, json_t *body)
{
    OWNED_JSON json_t *owned = body;
    return commit_record(committer, &(struct audit_record){clock_now(), event, id, status, owned},
                         true);
}

bool commit_promises(struct committer *committer)
{
    return !committer->broken && (!committer->promised || sync_log(committer));
}

const struct error *commit_failure(const struct committer *committer)
{
    return committer->broken ? &committer->failure : NULL;
}

void commit_want_turn(struct committer *committer)
{
    timer_start(committer->turn_timer, 0);
}

void commit_took_turn(struct committer *committer)
{
    timer_stop(committer->turn_timer);
}
