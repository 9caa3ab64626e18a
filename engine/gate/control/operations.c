#include "engine/gate/control/operations.h"

#include "engine/audit/stories.h"
#include "engine/base/file.h"
#include "engine/gate/control/detail.h"
#include "engine/gate/gathering.h"
#include "engine/gate/prune.h"

enum { QUICK_ROW_COUNT = 2000 };

struct operation_call {
    const struct controls *controls;
    struct parts *parts;
    struct control_request request;
    struct actor actor;
    struct ticket ticket;
    struct entry *entry;
    int64_t event_count; /* the entry's, when a task began to read it */
    struct control_reply reply;
    int file;
};

static bool list(struct operation_call *call, UNUSED struct error *error)
{
    const char *text = call->request.operation == OPERATION_SEARCH ? call->request.text : NULL;
    struct entry *entry;
    TAILQ_FOREACH (entry, &call->controls->queue->entries, link) {
        if (!text || detail_holds_text(entry, text))
            schema_copy(&row_schema, list_add(&call->reply.rows), &entry->row);
    }
    return true;
}

static bool watch(struct operation_call *call, struct error *error)
{
    summary_of(call->controls, &call->reply.summary);
    return list(call, error);
}

static bool result(struct operation_call *call, UNUSED struct error *error)
{
    story_whole_result(call->parts->blobs, call->entry->story, &call->reply.result);
    return true;
}

static bool show(struct operation_call *call, struct error *error)
{
    if (detail_of(call->controls, call->entry, &call->reply.detail, error))
        call->file = detail_pack(&call->reply.detail, error);
    return call->file >= 0;
}

static bool seen(struct operation_call *call, UNUSED struct error *error)
{
    call->entry->seen = true;
    return true;
}

static bool approve(struct operation_call *call, struct error *error)
{
    return decide_approve(call->controls->decisions, call->entry, &call->actor, &call->request,
                          error);
}

static bool reject(struct operation_call *call, struct error *error)
{
    struct vote vote = {.actor = call->actor, .message = call->request.text};
    return decide_reject(call->entry, &vote, error);
}

static bool edit(struct operation_call *call, struct error *error)
{
    return decide_edit(call->entry, &call->actor, &call->request, call->ticket, error);
}

static bool stop(struct operation_call *call, struct error *error)
{
    return execution_cancel(call->entry, &call->actor,
                            call->request.text ?: "the operator stopped it", error);
}

static bool check_known(const struct operation_call *call, struct error *error)
{
    return call->request.digest || gathering_check_known(call->controls->sessions->drafts,
                                                         call->entry, call->actor.uid, error);
}

/* Scratch among the paths is fetched by an entry of its own. The reply waits for both. */
static bool keep(struct operation_call *call, struct error *error)
{
    const struct controls *controls = call->controls;
    OWNED_STRINGS struct strings scratch = {0};
    gathering_split_scratch(call->entry, &call->request.paths, &scratch);
    bool has_changes = scratch.count == 0 || call->request.paths.count > 0;
    bool has_both = has_changes && scratch.count > 0;
    if (has_both)
        ticket_split(call->ticket);
    if (has_changes &&
        (!check_known(call, error) || !review_keep(controls->review, call->entry, &call->actor,
                                                   &call->request, call->ticket, error))) {
        if (has_both)
            ticket_conclude(call->ticket, NULL); /* for the fetch, which is not begun */
        return false;
    }
    return scratch.count == 0 ||
           gathering_fetch(controls->sessions->drafts, controls->review, call->entry, &scratch,
                           &call->actor, call->ticket, error);
}

static bool discard(struct operation_call *call, struct error *error)
{
    struct vote vote = {.actor = call->actor, .message = call->request.text};
    return entry_check(call->entry, EVENT_DISCARDED, QUESTION_KEEP, call->request.digest, error) &&
           check_known(call, error) &&
           review_discard(call->controls->review, call->entry, &vote, error);
}

static bool undo(struct operation_call *call, struct error *error)
{
    return review_undo(call->controls->review, call->entry, &call->actor, call->ticket, error);
}

static bool check_snapshot(const struct operation_call *call, struct error *error)
{
    const char *digest = call->request.digest;
    return !digest || text_equal(digest, call->entry->story->changes_digest) ||
           error_set(error, "%s has changed since; read it again", call->entry->row.id);
}

static bool file(struct operation_call *call, struct error *error)
{
    if (!check_snapshot(call, error))
        return false;
    call->file = held_open_file(call->parts->held, call->entry->row.id, call->request.text ?: "",
                                call->request.side, error);
    return call->file >= 0;
}

static bool patch(struct operation_call *call, struct error *error)
{
    if (!check_snapshot(call, error))
        return false;
    const struct content *content = &call->entry->story->finished.patch;
    call->file = content->sha256 ? blobs_open_verified(call->parts->blobs, content, error)
                                 : fd_from_bytes(NULL, 0, error);
    return call->file >= 0;
}

static void call_free(struct operation_call *call)
{
    if (call->entry)
        entry_release(call->entry);
    schema_free(&control_request_schema, &call->request);
    control_reply_free(&call->reply);
    free(call);
}

static void tell_hidden(void *context, const struct error *failure)
{
    struct operation_call *call = context;
    strings_add_all(&call->reply.paths, workspace_hidden(call->parts->workspace));
    if (failure)
        ticket_conclude(call->ticket, failure);
    else
        ticket_reply(call->ticket, &call->reply, -1);
    call_free(call);
}

static bool hidden(struct operation_call *call, UNUSED struct error *error)
{
    struct operation_call *later = NEW(struct operation_call);
    *later = (struct operation_call){.parts = call->parts, .ticket = call->ticket};
    workspace_await(call->parts->workspace, tell_hidden, later);
    return true;
}

static bool list_standing(struct operation_call *call, UNUSED struct error *error)
{
    schema_copy_list(&standing_schema, &call->reply.standing, &call->controls->standing->list);
    return true;
}

static bool revoke_standing(struct operation_call *call, struct error *error)
{
    return standing_revoke(call->controls->standing, call->request.id, &call->actor, error);
}

static bool prune(struct operation_call *call, struct error *error)
{
    return prune_start(call->parts, call->request.before, &call->actor, call->ticket, error);
}

static bool reset(struct operation_call *call, UNUSED struct error *error)
{
    reset_start(call->controls->sessions->drafts, &call->actor, call->ticket);
    return true;
}

static bool list_sessions(struct operation_call *call, UNUSED struct error *error)
{
    sessions_list(call->controls->sessions, call->ticket);
    return true;
}

static struct session *named_session(const struct operation_call *call, struct error *error)
{
    return sessions_find(call->controls->sessions, call->request.id ?: "", error);
}

static bool end(struct operation_call *call, struct error *error)
{
    struct session *session = named_session(call, error);
    if (!session)
        return false;
    executions_cancel_all(call->controls->executions, session, &call->actor,
                          "its session was ended");
    session_end(session, &call->actor, call->ticket);
    return true;
}

static bool forward(struct operation_call *call, struct error *error)
{
    struct session *session = named_session(call, error);
    struct port_pair ports;
    if (!session || !port_pair_parse(call->request.text ?: "", &ports, error))
        return false;
    call->reply.count = session_open_port(session, &ports, &call->actor, error);
    return call->reply.count >= 0;
}

static bool kill_process(struct operation_call *call, struct error *error)
{
    struct session *session = named_session(call, error);
    return session && session_kill(session, call->request.pid, &call->actor, error);
}

/* The gate is wider once it is on record, even if some session could not be given a path. */
static bool expose(struct operation_call *call, struct error *error)
{
    bool has_all = parts_expose(call->parts, &call->request.paths, &call->actor, &call->reply.paths,
                                error);
    standing_follow_profile(call->controls->standing);
    decide_follow_profile(call->controls->decisions);
    return has_all;
}

static bool checkpoint(struct operation_call *call, struct error *error)
{
    if (!audit_sync(call->parts->state.audit, error))
        return false;
    call->reply.text = audit_checkpoint(call->parts->state.audit);
    return true;
}

static bool always(UNUSED const struct operation_call *call)
{
    return true;
}

static bool has_many_rows(const struct operation_call *call)
{
    return call->controls->queue->count > QUICK_ROW_COUNT;
}

static bool has_large_result(const struct operation_call *call)
{
    return story_result_is_large(call->entry->story);
}

static const struct operation_type {
    bool (*carry_out)(struct operation_call *call, struct error *error);
    bool about_entry;
    bool replies_later;
    enum snapshot_use snapshot;
    /* For one that only reads: must a task do so? */
    bool (*is_slow)(const struct operation_call *call);
} operations[OPERATION_COUNT] = {
    [OPERATION_WATCH] = {watch},
    [OPERATION_LIST] = {list, .is_slow = has_many_rows},
    [OPERATION_SEARCH] = {list, .is_slow = always},
    [OPERATION_SHOW] = {show, .about_entry = true, .snapshot = SNAPSHOT_TO_READ,
                        .is_slow = has_large_result},
    [OPERATION_RESULT] = {result, .about_entry = true, .snapshot = SNAPSHOT_TO_LIST,
                          .is_slow = has_large_result},
    [OPERATION_SEEN] = {seen, .about_entry = true},
    [OPERATION_APPROVE] = {approve, .about_entry = true},
    [OPERATION_REJECT] = {reject, .about_entry = true},
    [OPERATION_EDIT] = {edit, .about_entry = true, .replies_later = true},
    [OPERATION_STOP] = {stop, .about_entry = true},
    [OPERATION_KEEP] = {keep, .about_entry = true, .snapshot = SNAPSHOT_TO_DECIDE,
                        .replies_later = true},
    [OPERATION_DISCARD] = {discard, .about_entry = true, .snapshot = SNAPSHOT_TO_DECIDE},
    [OPERATION_UNDO] = {undo, .about_entry = true, .replies_later = true},
    [OPERATION_FILE] = {file, .about_entry = true, .snapshot = SNAPSHOT_TO_DECIDE,
                        .is_slow = always},
    [OPERATION_PATCH] = {patch, .about_entry = true, .snapshot = SNAPSHOT_TO_READ},
    [OPERATION_HIDDEN] = {hidden, .replies_later = true},
    [OPERATION_STANDING] = {list_standing},
    [OPERATION_REVOKE] = {revoke_standing},
    [OPERATION_RESET] = {reset, .replies_later = true},
    [OPERATION_SESSIONS] = {list_sessions, .replies_later = true},
    [OPERATION_END] = {end, .replies_later = true},
    [OPERATION_FORWARD] = {forward},
    [OPERATION_KILL] = {kill_process},
    [OPERATION_EXPOSE] = {expose},
    [OPERATION_PRUNE] = {prune, .replies_later = true},
    [OPERATION_QUIT] = {checkpoint},
};

enum { ENCODED_REPLY, ATTACHMENT };

static bool read_slowly(void *context, void *answer, struct error *error)
{
    struct operation_call *call = context;
    int *files = answer;
    if (!operations[call->request.operation].carry_out(call, error))
        return false;
    files[ATTACHMENT] = call->file;
    files[ENCODED_REPLY] = ticket_encode(call->ticket, &call->reply, error);
    return files[ENCODED_REPLY] >= 0;
}

static void start_reading(struct operation_call *call);

/* A console that has heard of a later event must not then be given the earlier state. */
static void on_read(void *context, void *answer, const struct error *failure)
{
    struct operation_call *call = context;
    int *files = answer;
    if (call->entry && call->entry->event_count != call->event_count) {
        start_reading(call);
        return;
    }
    if (failure)
        ticket_conclude(call->ticket, failure);
    else
        ticket_reply_encoded(call->ticket, take_fd(&files[ENCODED_REPLY]),
                             take_fd(&files[ATTACHMENT]));
    call_free(call);
}

static void start_reading(struct operation_call *call)
{
    static const struct task_type reading = {&files_answer, read_slowly, on_read};
    call->event_count = call->entry ? call->entry->event_count : 0;
    task_group_start(&call->parts->tasks, &reading, call);
}

static void carry_out(void *context, const struct error *failure)
{
    struct operation_call *call = context;
    const struct operation_type *type = &operations[call->request.operation];
    struct error error;
    if (type->snapshot == SNAPSHOT_TO_LIST)
        failure = NULL; /* it is listed without its changes */
    if (!failure && type->is_slow && type->is_slow(call)) {
        start_reading(call);
        return;
    }
    if (failure || !type->carry_out(call, &error))
        ticket_conclude(call->ticket, failure ?: &error);
    else if (!type->replies_later)
        ticket_reply(call->ticket, &call->reply, call->file);
    call_free(call);
}

void operation_carry_out(const struct controls *controls, struct control_request *request,
                         const struct actor *actor, struct ticket ticket)
{
    const struct operation_type *type = &operations[request->operation];
    struct entry *entry = NULL;
    struct error error;
    if (type->about_entry &&
        !(entry = queue_find_short(controls->queue, request->id ?: "", &error))) {
        ticket_conclude(ticket, &error);
        return;
    }
    struct operation_call *call = NEW(struct operation_call);
    *call = (struct operation_call){
        controls, controls->queue->parts, take(*request), *actor, ticket, entry, .file = -1};
    if (entry)
        entry_hold(entry);
    if (type->snapshot)
        gathering_await(controls->sessions->drafts, entry,
                        call->request.digest ? SNAPSHOT_TO_DECIDE : type->snapshot,
                        call->request.by_digest ? -1 : actor->uid, carry_out, call);
    else
        carry_out(call, NULL);
}
