#include "engine/gate/proposers.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "engine/audit/stories.h"
#include "engine/gate/execution.h"

/* The last few are remembered, as a plain pipe cannot answer. */
enum { REMEMBERED_REFUSALS = 64 };
enum { PROGRESS_PIECE_SIZE = 32 << 10 };

struct refusal {
    char *id;
    int64_t uid;
    char *reason;
    bool was_told; /* its sender had a way to hear */
};

struct proposers {
    struct queue *queue;
    struct {
        struct refusal *items;
        size_t count;
    } refusals;
};

/* What a waiter is due to hear. */
enum reply_kind { REPLY_NONE, REPLY_UPDATE, REPLY_LAST, REPLY_WITH_FILES };

struct waiter {
    struct requester *requester;
    enum leaving leaving;
    bool once; /* it wants the present state only */
    bool wants_files;
    int told;        /* the last status that it heard, or -1 */
    bool is_served;  /* by the reply that is being made */
    bool gave_input; /* its receipt says that the command has room for more */
    bool wants_progress;
    bool relays;
    struct progress heard; /* of its output, only the sizes so far */
};

/* Those who wait for one entry. A reply is made once for all who are due the same kind. */
struct audience {
    struct proposers *proposers;
    struct entry *entry;
    struct {
        struct waiter *items;
        size_t count;
    } waiters;
    enum reply_kind making;
};

struct proposers *proposers_new(struct queue *queue)
{
    struct proposers *proposers = NEW(struct proposers);
    proposers->queue = queue;
    return proposers;
}

/* Whoever runs the gate can read its log anyway. */
static bool may_ask(const struct proposers *proposers, int64_t asker, int64_t owner)
{
    return asker >= 0 && (asker == owner || asker == proposers->queue->parts->policy.author.uid);
}

static json_t *short_text(const char *text)
{
    return text ? json_text_sized(text, strnlen(text, ID_LIMIT)) : NULL;
}

static void forget_refusal(struct proposers *proposers, size_t index)
{
    free(proposers->refusals.items[index].id);
    free(proposers->refusals.items[index].reason);
    list_remove(&proposers->refusals, index);
}

void proposers_refuse(struct proposers *proposers, const struct request *request,
                      const char *reason)
{
    const struct parts *parts = proposers->queue->parts;
    const struct proposal *proposal = &request->proposal;
    commit_event(parts->committer, "refused", NULL, NULL,
                 json_pack("{s:o,s:s,s:n,s:o,s:o*,s:o*,s:o*}", "uid",
                           request->uid < 0 ? json_null() : json_integer(request->uid), "route",
                           route_names[request->route], ERASABLE_KEY, "message", json_text(reason),
                           "proposal_id", short_text(proposal->id), "name",
                           short_text(proposal->name), "agent", short_text(proposal->agent)));
    parts_notice(parts, "refused a proposal: %s", reason);
    if (request->requester)
        requester_refuse(request->requester, reason);
    if (!proposal_id_is_valid(proposal->id))
        return;
    if (proposers->refusals.count == REMEMBERED_REFUSALS)
        forget_refusal(proposers, 0);
    *list_add(&proposers->refusals) = (struct refusal){
        text_copy(proposal->id), request->uid, text_copy(reason), request->requester != NULL};
}

void proposers_forget_refusals(struct proposers *proposers, const char *id)
{
    for (size_t i = proposers->refusals.count; i-- > 0;) {
        if (text_equal(proposers->refusals.items[i].id, id))
            forget_refusal(proposers, i);
    }
}

/* The last one of this id that the uid may know of, or NULL. */
static const struct refusal *find_refusal(const struct proposers *proposers, const char *id,
                                          int64_t asker)
{
    for (size_t i = proposers->refusals.count; i-- > 0;) {
        const struct refusal *refusal = &proposers->refusals.items[i];
        if (text_equal(refusal->id, id) && may_ask(proposers, asker, refusal->uid))
            return refusal;
    }
    return NULL;
}

struct entry *proposers_find_own(struct proposers *proposers, const struct request *request,
                                 struct error *error)
{
    const char *id = request->proposal.id ?: "";
    struct entry *entry = queue_find(proposers->queue, id, error);
    if (entry && may_ask(proposers, request->uid, entry->story->proposed.uid))
        return entry;
    if (!entry && error->number != ENOENT)
        return NULL;
    const struct refusal *refusal = find_refusal(proposers, id, request->uid);
    if (refusal)
        error_format(error, "proposal \"%s\" was refused: %s", id, refusal->reason);
    else
        error_format(error,
                     "there is no proposal \"%s\" of yours, so nothing ran. A command from a hook "
                     "lapses if its wait is late or the gate restarts",
                     id);
    return NULL;
}

bool request_needs_its_requester(const struct request *request)
{
    return !request->detached && !request->claims;
}

void proposers_add(struct entry *entry, const struct request *request, bool is_first)
{
    if (!request->requester)
        return;
    if (!entry->audience) {
        entry->audience = NEW(struct audience);
        entry->audience->entry = entry;
        entry_hold(entry);
    }
    *list_add(&entry->audience->waiters) = (struct waiter){
        .requester = request->requester,
        .leaving = is_first && request_needs_its_requester(request) ? LEAVING_WITHDRAWS
                   : request->relays                                ? LEAVING_INTERRUPTS
                                                                    : LEAVING_IS_HARMLESS,
        .once = request->detached,
        .wants_files = request->wants_files,
        .told = -1,
        .gave_input = request->kind == REQUEST_INPUT,
        .wants_progress = request->wants_progress,
        .relays = is_first || request->relays, /* a resend would give the same input again */
    };
    entry_unsettle(entry);
}

static void end_audience(struct entry *entry)
{
    free(entry->audience->waiters.items);
    free(take(entry->audience));
    entry_release(entry);
}

enum leaving proposers_drop(struct proposers *proposers, const struct requester *requester,
                            struct entry **waited_for)
{
    struct entry *entry;
    TAILQ_FOREACH_REVERSE(entry, &proposers->queue->entries, entries, link)
    {
        for (size_t i = 0; entry->audience && i < entry->audience->waiters.count; i++) {
            struct waiter waiter = entry->audience->waiters.items[i];
            if (waiter.requester != requester)
                continue;
            list_remove(&entry->audience->waiters, i);
            entry_unsettle(entry);
            *waited_for = entry;
            return waiter.leaving;
        }
    }
    return LEAVING_IS_HARMLESS;
}

void proposers_free(struct proposers *proposers, const char *reason)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &proposers->queue->entries, link) {
        if (!entry->audience)
            continue;
        OWNED_MEMORY char *text = text_format(
            "%s; once it is back, `signoff wait %s` tells how this stands", reason, entry->row.id);
        list_each (waiter, &entry->audience->waiters)
            requester_refuse(waiter->requester, text);
        end_audience(entry);
    }
    while (proposers->refusals.count > 0)
        forget_refusal(proposers, 0);
    free(proposers->refusals.items);
    free(proposers);
}

/* Whoever reused an id on the plain pipe would else take this result for that of the new script. */
static void result_of(const struct audience *audience, struct result *result)
{
    const struct parts *parts = audience->entry->queue->parts;
    struct story *story = audience->entry->story;
    story_whole_result(parts->blobs, story, result);
    result->queued = audience->entry->row.queued;
    int64_t sender = story->proposed.uid < 0 ? parts->policy.author.uid : story->proposed.uid;
    const struct refusal *later = find_refusal(audience->proposers, story->id, sender);
    if (later && !later->was_told)
        strings_add_owned(&result->notes,
                          text_format("This is the result of the first proposal with this id. A "
                                      "later one was refused: %s.",
                                      later->reason));
}

enum { ENCODED_REPLY, KEPT_FILES };

static bool make_reply(void *context, void *answer, struct error *error)
{
    const struct audience *audience = context;
    const struct entry *entry = audience->entry;
    int *files = answer;
    OWNED_RESULT struct result result = {0};
    result_of(audience, &result);
    if (audience->making == REPLY_WITH_FILES &&
        (files[KEPT_FILES] = held_kept_bundle(entry->queue->parts->held, entry->row.id, error)) < 0)
        return error_wrap(error, "cannot return the files of %s", entry->row.id);
    files[ENCODED_REPLY] = requester_encode(&result, audience->making != REPLY_UPDATE, error);
    return files[ENCODED_REPLY] >= 0;
}

static void on_reply_made(void *context, void *answer, const struct error *failure)
{
    struct audience *audience = context;
    const int *files = answer;
    bool is_last = take(audience->making) != REPLY_UPDATE;
    for (size_t i = audience->waiters.count; i-- > 0;) {
        struct waiter *waiter = &audience->waiters.items[i];
        if (!take(waiter->is_served))
            continue;
        if (!failure)
            requester_send_encoded(waiter->requester, files[ENCODED_REPLY], files[KEPT_FILES],
                                   is_last);
        else if (is_last)
            requester_refuse(waiter->requester, failure->text);
        if (is_last)
            list_remove(&audience->waiters, i);
    }
    entry_unsettle(audience->entry);
}

/* Before the end, a waiter hears only that a person is needed, or no longer is. */
static enum reply_kind reply_due(const struct waiter *waiter, const struct entry *entry)
{
    const struct row *row = &entry->row;
    if (waiter->gave_input && execution_is_full(entry->execution))
        return REPLY_NONE;
    if (status_is_final(row->status) || waiter->once || waiter->gave_input)
        return waiter->wants_files && story_returns_files(entry->story) ? REPLY_WITH_FILES
                                                                        : REPLY_LAST;
    bool is_new = waiter->told != (int)row->status && !row->busy &&
                  (row->status != STATUS_RUNNING || waiter->told == STATUS_PENDING);
    return is_new ? REPLY_UPDATE : REPLY_NONE;
}

static bool is_slow_to_pack(const struct changes *changes)
{
    enum { COST_OF_A_FILE = 1 << 10 };
    int64_t size = 0;
    list_each (change, changes)
        size += COST_OF_A_FILE + change->after.size;
    return size > SLOW_SIZE;
}

/* Marks the waiters that are due the same kind of reply as the first who is due any. */
static enum reply_kind choose_waiters(struct audience *audience)
{
    enum reply_kind chosen = REPLY_NONE;
    list_each (waiter, &audience->waiters) {
        enum reply_kind due = reply_due(waiter, audience->entry);
        chosen = chosen ?: due;
        waiter->is_served = chosen && due == chosen;
        if (waiter->is_served)
            waiter->told = (int)audience->entry->row.status;
    }
    return chosen;
}

/* The next piece of what it has not heard. */
static struct buffer unheard(const struct buffer *output, size_t *heard)
{
    size_t start = MIN(*heard, output->size);
    struct buffer piece = {(char *)buffer_text(output) + start,
                           MIN(output->size - start, PROGRESS_PIECE_SIZE)};
    *heard += piece.size;
    return piece;
}

static bool progress_is_news(const struct progress *heard, const struct progress *now)
{
    return now->on_draft != heard->on_draft || now->queued != heard->queued ||
           now->copied_files != heard->copied_files || now->wants_input != heard->wants_input ||
           now->wants_interrupts != heard->wants_interrupts ||
           now->output_paused != heard->output_paused || now->out.size > heard->out.size ||
           now->err.size > heard->err.size;
}

static void on_waiter_ready(void *entry)
{
    entry_unsettle(entry);
}

/* One who does not read falls behind in the run's own output, which costs the gate nothing. */
static void tell_progress(struct waiter *waiter, struct entry *entry, struct progress now)
{
    struct progress *heard = &waiter->heard;
    now.wants_interrupts &= waiter->relays;
    now.wants_input &= waiter->relays &&
                       (heard->wants_input || !execution_is_full(entry->execution));
    while (progress_is_news(heard, &now) &&
           (!entry->execution || requester_is_ready(waiter->requester, on_waiter_ready, entry))) {
        struct progress piece = now;
        piece.out = unheard(&now.out, &heard->out.size);
        piece.err = unheard(&now.err, &heard->err.size);
        requester_send_progress(waiter->requester, &piece);
        piece.out = heard->out;
        piece.err = heard->err;
        *heard = piece;
    }
}

/* While its changes are held, one who comes late must learn that the output need not wait. */
static void tell_all_of_progress(struct entry *entry)
{
    struct progress now = {.id = entry->row.id, .on_draft = entry->story->finished.draft != NULL};
    if (entry->execution)
        now = execution_progress(entry->execution);
    else if (entry->row.status != STATUS_HELD)
        return;
    list_each (waiter, &entry->audience->waiters) {
        if (waiter->wants_progress)
            tell_progress(waiter, entry, now);
    }
}

void proposers_tell(struct proposers *proposers, struct entry *entry)
{
    static const struct task_type type = {&files_answer, make_reply, on_reply_made};
    struct audience *audience = entry->audience;
    if (!audience || audience->making)
        return;
    audience->proposers = proposers;
    tell_all_of_progress(entry);
    audience->making = choose_waiters(audience);
    if (audience->making) {
        bool is_slow = story_result_is_large(entry->story) ||
                       (audience->making == REPLY_WITH_FILES &&
                        is_slow_to_pack(&entry->story->finished.changes));
        task_group_run(&entry->queue->parts->tasks, is_slow, &type, audience);
    } else if (audience->waiters.count == 0) {
        end_audience(entry);
    }
}
