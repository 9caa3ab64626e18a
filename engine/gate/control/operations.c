/* What each of an operator's orders does. */
#include "engine/gate/core.h"

#include <fcntl.h>

#include "engine/base/file.h"

static bool list(struct order_call *call, UNUSED struct error *error)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &call->gate->entries, link)
        schema_copy(&row_schema, list_add(&call->answer.rows), &entry->row);
    return true;
}

static bool watch(struct order_call *call, struct error *error)
{
    summary_of(call->gate, &call->answer.summary);
    return list(call, error);
}

struct search {
    struct gate *gate;
    struct ticket ticket;
    char *text;
};

static bool search_entries(void *context, void *answer, UNUSED struct error *error)
{
    const struct search *search = context;
    struct entry *entry;
    TAILQ_FOREACH (entry, &search->gate->entries, link) {
        if (detail_holds_text(entry, search->text))
            schema_copy(&row_schema, list_add(&((struct answer *)answer)->rows), &entry->row);
    }
    return true;
}

static void on_searched(void *context, void *answer, const struct error *failure)
{
    OWNED_MEMORY struct search *search = context;
    if (failure)
        operators_conclude(search->gate, search->ticket, failure);
    else
        operators_answer(search->gate, search->ticket, answer, -1);
    free(search->text);
}

static bool search(struct order_call *call, UNUSED struct error *error)
{
    static const struct task_type type = {&answer_schema, search_entries, on_searched};
    struct search *started = NEW(struct search);
    *started = (struct search){call->gate, call->ticket, text_copy(call->order.text ?: "")};
    gate_task(call->gate, &type, started);
    return true;
}

static bool result(struct order_call *call, UNUSED struct error *error)
{
    story_result(call->entry->story, call->gate->blobs, &call->answer.result);
    return true;
}

static bool show(struct order_call *call, struct error *error)
{
    if (detail_of(call->entry, &call->answer.detail, error))
        call->file = detail_pack(&call->answer.detail, error);
    return call->file >= 0;
}

static bool seen(struct order_call *call, UNUSED struct error *error)
{
    call->entry->seen = true;
    return true;
}

static bool approve(struct order_call *call, struct error *error)
{
    return decide_approve(call->entry, call->actor, &call->order, error);
}

static bool reject(struct order_call *call, struct error *error)
{
    return decide_against(call->entry, EVENT_REJECTED, call->actor, call->order.text, error);
}

static bool edit(struct order_call *call, struct error *error)
{
    return edit_begin(call->entry, call->actor, &call->order, call->ticket, error);
}

static bool stop(struct order_call *call, struct error *error)
{
    return execution_cancel(call->entry, call->actor, call->order.text ?: "the operator stopped it",
                            error);
}

static bool keep(struct order_call *call, struct error *error)
{
    return review_keep(call->entry, call->actor, &call->order.paths, call->ticket, error);
}

static bool discard(struct order_call *call, struct error *error)
{
    return review_discard(call->entry, call->actor, call->order.text, error);
}

static bool undo(struct order_call *call, struct error *error)
{
    return review_undo(call->entry, call->actor, call->ticket, error);
}

static bool file(struct order_call *call, struct error *error)
{
    call->file = held_open_file(call->gate->held, call->entry->row.id, call->order.text ?: "",
                                call->order.side, error);
    return call->file >= 0;
}

static bool patch(struct order_call *call, struct error *error)
{
    const struct content *content = &call->entry->story->finished.patch;
    call->file = content->sha256 ? blobs_open_verified(call->gate->blobs, content, error)
                                 : fd_from_bytes(NULL, 0, error);
    return call->file >= 0;
}

struct question {
    struct gate *gate;
    struct ticket ticket;
};

static void tell_hidden(void *context, const struct error *failure)
{
    OWNED_MEMORY struct question *question = context;
    struct answer answer = {.paths = *workspace_hidden(question->gate->workspace)};
    if (failure)
        operators_conclude(question->gate, question->ticket, failure);
    else
        operators_answer(question->gate, question->ticket, &answer, -1);
}

static bool hidden(struct order_call *call, UNUSED struct error *error)
{
    struct question *question = NEW(struct question);
    *question = (struct question){call->gate, call->ticket};
    gate_refresh(call->gate, tell_hidden, question);
    return true;
}

static bool standing(struct order_call *call, UNUSED struct error *error)
{
    schema_copy_list(&standing_schema, &call->answer.standing, &call->gate->standing);
    return true;
}

static bool revoke_standing(struct order_call *call, struct error *error)
{
    return standing_revoke(call->gate, call->order.id, call->actor, error);
}

static bool prune(struct order_call *call, struct error *error)
{
    return prune_stored(call->gate, call->order.before, call->actor, call->ticket, error);
}

static bool reset(struct order_call *call, UNUSED struct error *error)
{
    reset_begin(call->gate, call->actor, call->ticket);
    return true;
}

static bool quit(struct order_call *call, struct error *error)
{
    if (call->gate->own_engine)
        gate_stop(call->gate);
    else if (audit_sync(call->gate->audit, error))
        call->answer.text = audit_checkpoint(call->gate->audit);
    else
        return false;
    return true;
}

static const struct {
    bool (*carry_out)(struct order_call *call, struct error *error);
    bool about_entry;
    bool answers_later;
} operations[OPERATION_COUNT] = {
    [OPERATION_WATCH] = {watch},
    [OPERATION_LIST] = {list},
    [OPERATION_SEARCH] = {search, .answers_later = true},
    [OPERATION_SHOW] = {show, .about_entry = true},
    [OPERATION_RESULT] = {result, .about_entry = true},
    [OPERATION_SEEN] = {seen, .about_entry = true},
    [OPERATION_APPROVE] = {approve, .about_entry = true},
    [OPERATION_REJECT] = {reject, .about_entry = true},
    [OPERATION_EDIT] = {edit, .about_entry = true, .answers_later = true},
    [OPERATION_STOP] = {stop, .about_entry = true},
    [OPERATION_KEEP] = {keep, .about_entry = true, .answers_later = true},
    [OPERATION_DISCARD] = {discard, .about_entry = true},
    [OPERATION_UNDO] = {undo, .about_entry = true, .answers_later = true},
    [OPERATION_FILE] = {file, .about_entry = true},
    [OPERATION_PATCH] = {patch, .about_entry = true},
    [OPERATION_HIDDEN] = {hidden, .answers_later = true},
    [OPERATION_STANDING] = {standing},
    [OPERATION_REVOKE] = {revoke_standing},
    [OPERATION_RESET] = {reset, .answers_later = true},
    [OPERATION_PRUNE] = {prune, .answers_later = true},
    [OPERATION_QUIT] = {quit},
};

bool orders_carry_out(struct order_call *call, struct error *error)
{
    __auto_type operation = &operations[call->order.operation];
    if (!operation->carry_out)
        return error_set(error, "this gate cannot do that");
    /* What an operator reads, and decides on, is on disk. */
    if (!journal_commit(call->gate))
        return error_set(error, "%s", call->gate->failure.text);
    if (operation->about_entry &&
        !(call->entry = queue_find_short(call->gate, call->order.id ?: "", error)))
        return false;
    call->answered_later = operation->answers_later;
    return operation->carry_out(call, error);
}
