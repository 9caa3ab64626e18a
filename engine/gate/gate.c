/*
 * The top of the engine. Calls run one way, from here down:
 *
 *     intake, control/operations -> decide -> execution -> review -> sessions -> drafts
 *                                                                    -> queue -> commit
 *
 * Each of those only writes records and queues work. take_turn alone acts on that, in the order
 * that keeps the first promise: what was decided is on disk before anything comes of it.
 */
#include "engine/gate/gate.h"

#include <grp.h>
#include <sys/resource.h>

#include "engine/audit/stories.h"
#include "engine/gate/control/detail.h"
#include "engine/gate/gathering.h"
#include "engine/gate/intake.h"

enum { RECENT_AT_START = 200 };

struct gate {
    struct parts parts;
    struct queue queue;
    struct standing_book standing;
    struct drafts drafts;
    struct sessions sessions;
    struct review *review;
    struct executions *executions;
    struct decisions *decisions;
    struct proposers *proposers;
    struct intake *intake;
    struct controls controls;
    struct ticket quit_ticket; /* of the console that waits for its own engine to stop */
};

/*
 * A run syncs the log itself, while its sandbox gets ready. Starting work can write records, and
 * those too are synced before the workspace is touched or anyone is told.
 */
static bool sync_and_start(struct gate *gate)
{
    struct committer *committer = gate->parts.committer;
    do {
        while (!commit_failure(committer) && executions_start_next(gate->executions))
            continue;
        if (!commit_promises(committer))
            return false;
    } while (review_apply_next(gate->review));
    return true;
}

static void announce(void *context, struct entry *entry, bool has_changed)
{
    struct gate *gate = context;
    const struct row *row = &entry->row;
    proposers_tell(gate->proposers, entry);
    if (!has_changed)
        return;
    control_server_tell(gate->parts.operators,
                        &(struct control_event){.kind = CONTROL_ROW, .row = *row});
    enum event last = entry->story->last_event;
    bool needs_a_person = (row->status == STATUS_PENDING || row->status == STATUS_HELD) &&
                          !row->busy && last != EVENT_EDITED && last != EVENT_RESTATED;
    /* A draft's changes call for a look once, however they grow. */
    if (needs_a_person && !(entry->was_announced && entry->story->is_gathered))
        gate->parts.host.on_waiting(gate->parts.host.context, row);
    entry->was_announced |= needs_a_person;
}

static void announce_summary(struct gate *gate)
{
    struct control_event event = {.kind = CONTROL_SUMMARY};
    summary_of(&gate->controls, &event.summary);
    control_server_tell(gate->parts.operators, &event);
    schema_free(&control_event_schema, &event);
}

static void take_turn(void *context)
{
    struct gate *gate = context;
    struct parts *parts = &gate->parts;
    if (sync_and_start(gate)) {
        drafts_tidy(&gate->drafts);
        queue_settle(&gate->queue, announce, gate);
        sessions_announce(&gate->sessions);
        if (take(gate->standing.has_changed))
            announce_summary(gate);
    }
    control_server_flush(parts->operators);
    commit_took_turn(parts->committer);
    if (parts->stopping && parts->tasks.count == 0 && executions_are_idle(gate->executions) &&
        review_is_idle(gate->review) && sessions_finish(&gate->sessions))
        loop_stop(parts->loop);
}

void gate_stop(struct gate *gate)
{
    struct actor actor = parts_actor(&gate->parts);
    gate->parts.stopping = true;
    executions_cancel_all(gate->executions, NULL, &actor, "the gate was stopped");
    commit_want_turn(gate->parts.committer);
}

/* With a turn on either side, what an operator reads is on disk and is no older than any event. */
static void on_request(void *context, struct control_request *request, const struct actor *actor,
                       struct ticket ticket)
{
    struct gate *gate = context;
    take_turn(gate);
    if (commit_failure(gate->parts.committer)) {
        ticket_conclude(ticket, commit_failure(gate->parts.committer));
    } else if (request->operation == OPERATION_QUIT && gate->controls.own_engine) {
        gate->quit_ticket = ticket;
        gate_stop(gate);
    } else {
        operation_carry_out(&gate->controls, request, actor, ticket);
    }
    take_turn(gate);
}

static void on_operator_leaving(void *context)
{
    struct gate *gate = context;
    if (gate->controls.own_engine)
        gate_stop(gate);
}

static void on_checkpoint(void *context, const char *checkpoint)
{
    const struct gate_events *host = &((struct gate *)context)->parts.host;
    host->on_checkpoint(host->context, checkpoint);
}

static void on_draft_progress(void *context, struct draft_slot *slot)
{
    struct gate *gate = context;
    struct session *session;
    TAILQ_FOREACH (session, &gate->sessions.list, link)
        session->has_changed |= session->slot == slot;
    executions_note_progress(gate->executions, slot);
    commit_want_turn(gate->parts.committer);
}

static void on_draft_change(void *gate, struct draft_slot *slot)
{
    gathering_follow(slot);
    on_draft_progress(gate, slot);
}

/* The queue after a restart is the log replayed. */
static bool recover(struct gate *gate, struct error *error)
{
    struct audit *audit = gate->parts.state.audit;
    OWNED_STRINGS struct strings ids = {0};
    if (!audit_ids(audit, RECENT_AT_START, &ids, error))
        return false;
    list_each (id, &ids) {
        OWNED_STORY struct story story = {0};
        if (standing_is_id(*id)) {
            if (!standing_restore(&gate->standing, *id, error))
                return error_wrap(error, "cannot read %s from the log", *id);
            continue;
        }
        if (!story_read(audit, *id, &story, error))
            return false;
        struct entry *entry = queue_add(&gate->queue, &story);
        decide_resume(gate->decisions, entry);
        execution_resume(entry);
        review_resume(gate->review, entry);
    }
    sessions_start(&gate->sessions);
    if (!drafts_load(&gate->drafts, error))
        return false;
    struct entry *entry;
    TAILQ_FOREACH (entry, &gate->queue.entries, link)
        gathering_resume(&gate->drafts, entry);
    standing_end_unsaved(&gate->standing);
    take_turn(gate);
    return !commit_failure(gate->parts.committer);
}

static bool find_group(const char *name, gid_t *gid, struct error *error)
{
    const struct group *group = name ? getgrnam(name) : NULL;
    int64_t number = -1;
    if (name && !group && !number_parse(name, &number, error))
        return error_set(error, "there is no group \"%s\"", name);
    *gid = group ? group->gr_gid : (gid_t)number;
    return true;
}

/* Each waiting proposer takes a descriptor. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* The pipe comes last, so that a proposer finds either a whole gate or none. */
static bool start(struct gate *gate, const struct gate_setup *setup, struct error *error)
{
    OWNED_FD int console = setup->console;
    struct parts *parts = &gate->parts;
    struct parts_events events = {{take_turn, on_checkpoint, gate},
                                  {on_request, on_operator_leaving, gate}};
    gid_t proposers;
    gid_t operators;
    if (!find_group(setup->settings->group, &proposers, error) ||
        !find_group(setup->settings->operator_group, &operators, error) ||
        !parts_open(parts, setup, &events, error))
        return false;
    allow_many_descriptors();
    if (!recover(gate, error))
        return false;
    if (console >= 0) {
        control_server_adopt(parts->operators, take_fd(&console));
    } else {
        int listener = state_folder_listen(&parts->state, operators, error);
        if (listener < 0)
            return false;
        control_server_listen(parts->operators, listener);
    }
    if (!intake_listen(gate->intake, proposers, error))
        return false;
    gate->controls.inbox_path = intake_path(gate->intake);
    return true;
}

/* `failure` is why the gate stops, or NULL. A failure of the log replaces it. */
static bool close_gate(struct gate *gate, const struct error *failure, struct error *error)
{
    struct parts *parts = &gate->parts;
    if (!failure) {
        standing_end_unsaved(&gate->standing);
        commit_event(parts->committer, "stopped", NULL, NULL, NULL);
        committer_close(parts->committer);
        OWNED_MEMORY char *checkpoint = audit_checkpoint(parts->state.audit);
        ticket_reply(gate->quit_ticket, &(struct control_reply){.text = checkpoint}, -1);
    }
    if (parts->committer && commit_failure(parts->committer))
        failure = commit_failure(parts->committer);
    *error = failure ? *failure : (struct error){0};
    OWNED_MEMORY char *farewell = text_format("the gate has stopped%s%s", failure ? ": " : "",
                                              error->text);
    proposers_free(gate->proposers, farewell);
    intake_free(gate->intake);
    decisions_free(gate->decisions);
    parts->stopping = true;
    sessions_halt(&gate->sessions);
    if (parts->runner)
        runner_close(take(parts->runner));
    executions_free(gate->executions);
    review_free(gate->review);
    sessions_close(&gate->sessions);
    gatherings_free(&gate->drafts);
    drafts_close(&gate->drafts);
    queue_clear(&gate->queue);
    schema_free_list(&standing_schema, &gate->standing.list);
    parts_close(parts);
    free(gate);
    return !failure;
}

struct gate *gate_open(struct loop *loop, const struct gate_setup *setup, struct error *error)
{
    struct gate *gate = NEW(struct gate);
    gate->parts.loop = loop;
    gate->standing.parts = &gate->parts;
    queue_init(&gate->queue, &gate->parts);
    drafts_init(&gate->drafts, &gate->queue,
                &(struct drafts_events){on_draft_change, on_draft_progress, gate});
    sessions_init(&gate->sessions, &gate->drafts);
    gate->parts.sessions = &gate->sessions;
    gate->review = review_new(&gate->sessions);
    gate->executions = executions_new(&gate->queue, &gate->sessions, gate->review);
    gate->decisions = decisions_new(&gate->queue, &gate->standing, gate->executions);
    gate->proposers = proposers_new(&gate->queue);
    gate->intake = intake_new(&gate->queue, gate->proposers, gate->decisions);
    gate->controls = (struct controls){&gate->queue,
                                       gate->decisions,
                                       gate->review,
                                       &gate->standing,
                                       gate->executions,
                                       &gate->sessions,
                                       .own_engine = setup->console >= 0};
    if (start(gate, setup, error))
        return gate;
    struct error failure = *error;
    close_gate(gate, &failure, error);
    return NULL;
}

bool gate_close(struct gate *gate, struct error *error)
{
    return close_gate(gate, NULL, error);
}

const char *gate_inbox_path(const struct gate *gate)
{
    return gate->controls.inbox_path;
}
