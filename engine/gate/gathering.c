#include "engine/gate/gathering.h"

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/gate/outcome.h"

struct snapshot_waiter {
    snapshot_handler *handler;
    void *context;
};

/* It holds its entry. */
struct gathering {
    struct draft_slot *slot;
    struct entry *entry;
    int64_t version; /* the draft's, at the snapshot; -1 if that is unknown */
    bool was_read;   /* an operator has been shown this snapshot or an earlier one */
    struct {
        int64_t *items;
        size_t count;
    } readers; /* the uids that the present snapshot was given to */

    /* While a snapshot is being taken. */
    struct {
        struct snapshot_waiter *items;
        size_t count;
    } waiters;
    int changes;
    struct strings scratch;
};

static struct gathering *gathering_new(struct draft_slot *slot, struct entry *entry)
{
    struct gathering *gathering = NEW(struct gathering);
    *gathering = (struct gathering){slot, entry, .version = -1, .changes = -1};
    entry_hold(entry);
    return gathering;
}

static void gathering_free(struct gathering *gathering)
{
    entry_release(gathering->entry);
    free(gathering->readers.items);
    free(gathering->waiters.items);
    fd_close(&gathering->changes);
    strings_free(&gathering->scratch);
    free(gathering);
}

void gatherings_free(struct drafts *drafts)
{
    struct draft_slot *slot;
    TAILQ_FOREACH (slot, &drafts->slots, link) {
        if (slot->gathering)
            gathering_free(take(slot->gathering));
    }
}

static struct entry *add_entry(struct draft_slot *slot, char *title, const char *session,
                               struct error *error)
{
    struct queue *queue = slot->drafts->queue;
    struct proposed proposed = {
        .name = title,
        .named = true,
        .uid = slot->owner.uid,
        .workspace = text_copy(slot->owner.workspace),
        .session = text_copy(session),
        .draft = text_copy(slot->name),
    };
    schema_copy(&profile_schema, &proposed.version.sandbox, &queue->parts->profile);
    if (session)
        proposed.version.sandbox.limits = queue->parts->settings->session_limits;
    char *id = queue_unused_id(queue, error);
    struct entry *entry = id ? queue_add(queue, &(struct story){.id = id}) : NULL;
    if (entry)
        entry_record(entry, EVENT_GATHERED, &proposed);
    schema_free(&proposed_schema, &proposed);
    return entry;
}

static void end_as_empty(struct entry *entry)
{
    struct parts *parts = entry->queue->parts;
    struct actor gate = parts_actor(parts);
    struct error ignored;
    if (entry_remark(entry, EVENT_EMPTIED, &gate, NULL) && commit_promises(parts->committer))
        held_drop(parts->held, entry->row.id, &ignored);
}

/* Otherwise each command has its own second look, and the next takes up what lies about. */
static bool gathers(const struct draft_slot *slot)
{
    const struct parts *parts = slot->drafts->queue->parts;
    return slot->owner.session && slot->owner.workspace &&
           (parts->policy.changes == MODE_LATER || !slot->is_lent);
}

void gathering_follow(struct draft_slot *slot)
{
    struct parts *parts = slot->drafts->queue->parts;
    struct error error;
    if (slot->gathering && slot->gathering->waiters.count > 0)
        return;
    if (slot->gathering && slot->gathering->entry->row.status != STATUS_HELD)
        gathering_free(take(slot->gathering));
    if (!slot->is_known || (!slot->gathering && !gathers(slot)))
        return;
    if (slot->was_written && slot->requests == 0 && slot->commands == 0 && !parts->stopping) {
        draft_slot_ask(slot, (struct draft_request){DRAFT_COLLECT}, NULL, NULL);
        return;
    }
    if (!slot->gathering && slot->unheld > 0) {
        const char *session = slot->owner.session;
        struct entry *entry = add_entry(slot, text_format("changes in %s", session), session,
                                        &error);
        slot->gathering = entry ? gathering_new(slot, entry) : NULL;
    }
    struct gathering *gathering = slot->gathering;
    if (!gathering || gathering->entry->row.busy || gathering->version == slot->version)
        return;
    if (slot->unkept > 0) {
        entry_set_outdated(gathering->entry, slot->unkept, slot->version);
        return;
    }
    end_as_empty(gathering->entry);
    struct draft_request forget = {DRAFT_SETTLE, gathering->entry->row.id, .stays = true};
    slot->gathering = NULL;
    draft_slot_ask(slot, forget, NULL, NULL);
    gathering_free(gathering);
}

void gathering_resume(struct drafts *drafts, struct entry *entry)
{
    const struct story *story = entry->story;
    if (!story->is_gathered || story->status != STATUS_HELD)
        return;
    struct draft_slot *slot = drafts_find(drafts, story_draft(story));
    if (slot && !slot->gathering && story->proposed.session) {
        slot->gathering = gathering_new(slot, entry);
        slot->gathering->was_read = story->last_event != EVENT_GATHERED;
    } else if (!story->changes_digest &&
               parts_check_workspace(drafts->queue->parts, story, &(struct error){0})) {
        end_as_empty(entry);
    }
}

/* The last handler may free the gathering. */
static void tell_waiters(struct gathering *gathering, const struct error *failure)
{
    struct draft_slot *slot = gathering->slot;
    __auto_type waiters = take(gathering->waiters);
    entry_set_busy(gathering->entry, false);
    fd_discard(&gathering->changes);
    list_each (waiter, &waiters)
        waiter->handler(waiter->context, failure);
    free(waiters.items);
    slot->requests--;
    gathering_follow(slot);
}

static bool store_snapshot(void *context, void *answer, struct error *error)
{
    struct gathering *gathering = context;
    struct finished *finished = answer;
    strings_add_all(&finished->scratch, &gathering->scratch);
    return outcome_store_collected(gathering->entry->queue->parts, gathering->entry->row.id,
                                   gathering->changes, finished, error);
}

static void on_snapshot_stored(void *context, void *finished, const struct error *failure)
{
    struct gathering *gathering = context;
    if (failure) {
        gathering->version = -1;
    } else {
        entry_set_outdated(gathering->entry, 0, 0);
        entry_record(gathering->entry, EVENT_REVISED, finished);
    }
    tell_waiters(gathering, failure);
}

static void on_collected(void *context, struct draft_reply *reply, const struct error *failure)
{
    static const struct task_type storing = {&finished_schema, store_snapshot, on_snapshot_stored};
    struct gathering *gathering = context;
    struct error refusal;
    if (!failure && reply->refusal) {
        bool is_fetch = story_is_fetch(gathering->entry->story);
        error_format(&refusal, "%s: %s",
                     is_fetch ? "nothing was fetched" : "the changes cannot be stored",
                     reply->refusal);
        failure = &refusal;
    }
    if (!failure && reply->stored == 0)
        end_as_empty(gathering->entry);
    if (failure || reply->stored == 0) {
        tell_waiters(gathering, failure);
        return;
    }
    gathering->version = reply->version;
    gathering->changes = take_fd(&reply->changes);
    strings_free(&gathering->scratch);
    gathering->scratch = take(reply->scratch);
    task_group_start(&gathering->entry->queue->parts->tasks, &storing, gathering);
}

/* The log gives up the last snapshot first, so that after a crash it names no other than is held.
 */
static void take_snapshot(struct gathering *gathering, const struct strings *fetch)
{
    struct entry *entry = gathering->entry;
    struct parts *parts = entry->queue->parts;
    struct actor gate = parts_actor(parts);
    if (entry->story->changes_digest) {
        entry_remark(entry, EVENT_REVISING, &gate, NULL);
        commit_promises(parts->committer);
    }
    entry_set_busy(entry, true);
    gathering->slot->requests++;
    if (commit_failure(parts->committer)) {
        tell_waiters(gathering, commit_failure(parts->committer));
        return;
    }
    draft_slot_ask(gathering->slot,
                   (struct draft_request){DRAFT_COLLECT, entry->row.id, .fetch = *fetch},
                   on_collected, gathering);
}

static struct gathering *gathering_of(const struct drafts *drafts, const struct entry *entry)
{
    const struct draft_slot *slot = drafts_find(drafts, story_draft(entry->story));
    return slot && slot->gathering && slot->gathering->entry == entry ? slot->gathering : NULL;
}

void gathering_await(struct drafts *drafts, struct entry *entry, enum snapshot_use use, int64_t uid,
                     snapshot_handler *handler, void *context)
{
    struct gathering *gathering = gathering_of(drafts, entry);
    if (!gathering) {
        handler(context, NULL);
        return;
    }
    const struct draft_slot *slot = gathering->slot;
    bool is_under_way = gathering->waiters.count > 0;
    bool is_outdated = gathering->version != slot->version || slot->was_written;
    bool wants_fresh = use == SNAPSHOT_TO_READ || (use == SNAPSHOT_TO_LIST && !gathering->was_read);
    bool is_needed = !is_under_way && entry->row.status == STATUS_HELD && !entry->row.busy &&
                     (!entry->story->changes_digest || (wants_fresh && is_outdated));
    if (is_needed)
        gathering->readers.count = 0;
    bool is_reader = use == SNAPSHOT_TO_READ;
    gathering->was_read |= is_reader;
    list_each (reader, &gathering->readers)
        is_reader &= *reader != uid;
    if (is_reader)
        *list_add(&gathering->readers) = uid;
    if (!is_needed && !is_under_way) {
        handler(context, NULL);
        return;
    }
    *list_add(&gathering->waiters) = (struct snapshot_waiter){handler, context};
    if (is_needed)
        take_snapshot(gathering, &(struct strings){0});
}

bool gathering_check_known(const struct drafts *drafts, const struct entry *entry, int64_t uid,
                           struct error *error)
{
    const struct gathering *gathering = gathering_of(drafts, entry);
    if (!gathering || !gathering->was_read || gathering->version < 0)
        return true; /* the last case: since the start there has been no other than the log's */
    list_each (reader, &gathering->readers) {
        if (*reader == uid)
            return true;
    }
    return error_set(error, "%s has changed since you last saw it; read it with `signoff show`",
                     entry->row.id);
}

void gathering_split_scratch(const struct entry *entry, struct strings *paths,
                             struct strings *fetched)
{
    const struct story *story = entry->story;
    for (size_t i = paths->count; story_draft(story) && i-- > 0;) {
        OWNED_MEMORY char *path = path_tidy(paths->items[i]);
        bool is_scratch = globs_match(&entry->queue->parts->settings->scratch, path);
        list_each (root, &story->finished.scratch)
            is_scratch |= path_below(*root, path) != NULL;
        list_each (change, &story->finished.changes)
            is_scratch &= !text_equal(change->path, path) || change->after.type == FILE_FOLDER;
        if (is_scratch) {
            strings_add_owned(fetched, take(path));
            free(paths->items[i]);
            list_remove(paths, i);
        }
    }
}

struct fetch {
    struct review *review;
    struct gathering *gathering;
    struct actor actor;
    struct ticket ticket;
};

static void on_fetched(void *context, const struct error *failure)
{
    OWNED_MEMORY struct fetch *fetch = context;
    struct entry *entry = fetch->gathering->entry;
    struct error error;
    if (failure && entry->row.status == STATUS_HELD)
        end_as_empty(entry);
    if (failure || entry->row.status != STATUS_HELD)
        ticket_conclude(fetch->ticket, failure);
    else if (!review_keep_unseen(fetch->review, entry, &fetch->actor, fetch->ticket, &error))
        ticket_conclude(fetch->ticket, &error);
    gathering_free(fetch->gathering);
}

bool gathering_fetch(struct drafts *drafts, struct review *review, const struct entry *entry,
                     const struct strings *paths, const struct actor *actor, struct ticket ticket,
                     struct error *error)
{
    struct draft_slot *slot = drafts_find(drafts, story_draft(entry->story));
    if (!slot)
        return error_set(error, "the draft that %s ran on is gone, with its scratch",
                         entry->row.id);
    OWNED_MEMORY char *listed = strings_join(paths, ", ");
    struct entry *fetched = add_entry(slot, text_format("scratch: %s", listed), NULL, error);
    if (!fetched)
        return false;
    struct fetch *fetch = NEW(struct fetch);
    *fetch = (struct fetch){review, gathering_new(slot, fetched), *actor, ticket};
    *list_add(&fetch->gathering->waiters) = (struct snapshot_waiter){on_fetched, fetch};
    take_snapshot(fetch->gathering, paths);
    return true;
}
