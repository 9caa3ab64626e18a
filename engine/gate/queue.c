#include "engine/gate/queue.h"

#include <errno.h>
#include <string.h>

#include "engine/audit/stories.h"
#include "engine/base/clock.h"

/* Finished proposals that stay listed. Older ones are still found by id, in the log. */
enum { PAST_LIMIT = 1000 };
enum { TITLE_LIMIT = 60, ID_DIGITS = 8 };

void queue_init(struct queue *queue, struct parts *parts)
{
    *queue = (struct queue){.parts = parts};
    TAILQ_INIT(&queue->entries);
    TAILQ_INIT(&queue->unsettled);
}

/* An agent's shell commands have no names, and are best told apart by how they start. */
static char *title_of(const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    const char *code = buffer_text(&story_version(story)->script.text);
    code += strspn(code, " \t\n");
    if (proposed->named || !language_is_shell(proposed->language) || !*code || *code == '#')
        return text_copy(proposed->name);
    return text_first_line(code, TITLE_LIMIT);
}

static int64_t path_count(const struct remark *remark)
{
    return overflow_count(&remark->overflow, remark->paths.count);
}

static void update_row(struct entry *entry)
{
    const struct story *story = entry->story;
    const struct version *version = story_version(story);
    const struct finished *finished = &story->finished;
    const struct actor *decider = story_decider(story);
    struct actor_label decided_by = actor_label(decider);
    OWNED_MEMORY char *title = title_of(story);
    bool is_outdated = story->status == STATUS_HELD && entry->draft_count > 0;
    struct row row = {
        .id = story->id,
        .kind = story->is_gathered ? ENTRY_CHANGES : ENTRY_SCRIPT,
        .session = story->proposed.session,
        .queued = entry->is_queued,
        .copied_files = story->status == STATUS_RUNNING ? entry->copied_files : 0,
        .draft_version = is_outdated ? entry->draft_version : 0,
        .status = story->status,
        .changes_status = story->changes_status,
        .busy = entry->is_busy || story->last_event == EVENT_KEEPING ||
                story->last_event == EVENT_UNDOING,
        .name = title,
        .agent = story->proposed.agent,
        .decided_by = decider->kind ? decided_by.text : NULL,
        .digest = version->digest,
        .changes_digest = story->changes_digest,
        .language = story->proposed.language,
        .severity = flags_highest(&version->flags),
        .flag_count = (int64_t)version->flags.count,
        .change_count = is_outdated ? entry->draft_count
                                    : overflow_count(&finished->overflow, finished->changes.count),
        .kept_count = path_count(story->changes_status == CHANGES_KEPT ? &story->kept
                                                                       : &story->kept_new),
        .alert_count = (int64_t)finished->alerts.count,
        .exit_code = finished->report.stop_reason == STOP_NONE ? -1 : finished->report.exit_code,
        .stop_reason = finished->report.stop_reason,
        .timeout = story_vote(story, QUESTION_RUN)->limits.timeout
                       ?: story->proposed.limits.timeout,
        .proposed_at = story->proposed_at,
        .started_at = entry->waited_until ?: story->decided_at,
        .updated_at = story->updated_at,
    };
    schema_free(&row_schema, &entry->row);
    schema_copy(&row_schema, &entry->row, &row);
    entry->named = story->proposed.named;
    entry->seen |= decider->kind == ACTOR_OPERATOR;
}

static void adopt_story(struct entry *entry, struct story *story)
{
    entry->story = NEW(struct story);
    *entry->story = take(*story);
    update_row(entry);
    entry->queue->past_count -= take(entry->is_past);
    entry_unsettle(entry);
}

char *queue_unused_id(const struct queue *queue, struct error *error)
{
    for (;;) {
        struct hash id = hash_random(ID_DIGITS);
        OWNED_JSON json_t *records = audit_story(queue->parts->state.audit, id.hex, error);
        if (!records || json_array_size(records) == 0)
            return records ? text_copy(id.hex) : NULL;
    }
}

struct entry *queue_add(struct queue *queue, struct story *story)
{
    struct entry *entry = NEW(struct entry);
    entry->queue = queue;
    adopt_story(entry, story);
    struct entry *later = NULL;
    struct entry *earlier = TAILQ_LAST(&queue->entries, entries);
    for (; earlier && entry->row.proposed_at && earlier->row.proposed_at > entry->row.proposed_at;
         earlier = TAILQ_PREV(earlier, entries, link))
        later = earlier;
    if (later)
        TAILQ_INSERT_BEFORE(later, entry, link);
    else
        TAILQ_INSERT_TAIL(&queue->entries, entry, link);
    map_set(&queue->by_id, entry->row.id, entry);
    queue->count++;
    return entry;
}

struct entry *queue_find(struct queue *queue, const char *id, struct error *error)
{
    struct entry *entry = map_get(&queue->by_id, id);
    if (entry && entry->story)
        return entry;
    OWNED_STORY struct story story = {0};
    if (!story_read(queue->parts->state.audit, id, &story, error))
        return NULL;
    if (!entry)
        return queue_add(queue, &story);
    adopt_story(entry, &story);
    return entry;
}

struct entry *queue_find_short(struct queue *queue, const char *id, struct error *error)
{
    struct entry *entry = queue_find(queue, id, error);
    if (entry || error->number != ENOENT || !*id)
        return entry;
    const struct entry *match = NULL;
    TAILQ_FOREACH (entry, &queue->entries, link) {
        if (!text_starts(entry->row.id, id))
            continue;
        if (match) {
            error_format(error, "\"%s\" could be %s or %s", id, match->row.id, entry->row.id);
            return NULL;
        }
        match = entry;
    }
    OWNED_MEMORY char *whole = match ? text_copy(match->row.id) : NULL;
    return whole ? queue_find(queue, whole, error) : NULL;
}

bool entry_record(struct entry *entry, enum event event, void *part)
{
    struct story *story = entry->story;
    OWNED_JSON json_t *body = story_advance(story, event, part, clock_now());
    update_row(entry);
    entry->event_count++;
    entry->has_changed = true;
    entry_unsettle(entry);
    struct audit_record record = {story->updated_at, event_names[event], story->id,
                                  status_names[story->status], body};
    /* Nothing follows from the outcome of a run that changed no file, so it need not wait. */
    bool is_promise = event != EVENT_FINISHED || story->status != STATUS_DONE;
    return commit_record(entry->queue->parts->committer, &record, is_promise);
}

bool entry_remark(struct entry *entry, enum event event, const struct actor *actor,
                  const char *message)
{
    struct remark remark = {*actor, message && *message ? text_copy(message) : NULL};
    return entry_record(entry, event, &remark);
}

bool entry_vote(struct entry *entry, enum event event, const struct vote *vote)
{
    struct vote cast;
    schema_copy(&vote_schema, &cast, vote);
    if (text_equal(cast.message, ""))
        free(take(cast.message));
    cast.settings = entry->queue->parts->started_at;
    return entry_record(entry, event, &cast);
}

bool entry_check(const struct entry *entry, enum event event, enum question question,
                 const char *digest, struct error *error)
{
    if (!story_allows(entry->story, event, error))
        return false;
    return !digest || text_equal(digest, story_digest(entry->story, question)) ||
           error_set(error, "%s does not have that digest: it has changed, so read it again",
                     entry->row.id);
}

void entry_hold(struct entry *entry)
{
    entry->holds++;
}

void entry_release(struct entry *entry)
{
    entry->holds--;
    entry_unsettle(entry);
}

static void note_change(struct entry *entry)
{
    entry->has_changed = true;
    update_row(entry);
    entry_unsettle(entry);
}

void entry_set_busy(struct entry *entry, bool is_busy)
{
    entry->is_busy = is_busy;
    note_change(entry);
}

void entry_set_queued(struct entry *entry, bool is_queued)
{
    if (entry->is_queued == is_queued)
        return;
    entry->is_queued = is_queued;
    entry->waited_until = clock_now();
    note_change(entry);
}

void entry_set_copied(struct entry *entry, int64_t files)
{
    if (entry->copied_files == files)
        return;
    entry->copied_files = files;
    entry->waited_until = clock_now();
    note_change(entry);
}

void entry_set_outdated(struct entry *entry, int64_t count, int64_t version)
{
    if (entry->draft_count == count && entry->draft_version == version)
        return;
    entry->draft_count = count;
    entry->draft_version = version;
    note_change(entry);
}

void entry_unsettle(struct entry *entry)
{
    if (!entry->is_unsettled)
        TAILQ_INSERT_TAIL(&entry->queue->unsettled, entry, unsettled_link);
    entry->is_unsettled = true;
    commit_want_turn(entry->queue->parts->committer);
}

static void drop_story(struct entry *entry)
{
    if (entry->story)
        story_free(entry->story);
    free(take(entry->story));
}

static void remove_entry(struct queue *queue, struct entry *entry)
{
    TAILQ_REMOVE(&queue->entries, entry, link);
    map_set(&queue->by_id, entry->row.id, NULL);
    queue->count--;
    queue->past_count -= entry->is_past;
    drop_story(entry);
    schema_free(&row_schema, &entry->row);
    free(entry);
}

static void put_in_past(struct queue *queue, struct entry *entry)
{
    drop_story(entry);
    entry->is_past = true;
    if (++queue->past_count <= PAST_LIMIT)
        return;
    struct entry *oldest = TAILQ_FIRST(&queue->entries);
    while (!oldest->is_past)
        oldest = TAILQ_NEXT(oldest, link);
    remove_entry(queue, oldest);
}

void queue_settle(struct queue *queue, entry_visitor *visit, void *context)
{
    for (struct entry *entry; (entry = TAILQ_FIRST(&queue->unsettled));) {
        TAILQ_REMOVE(&queue->unsettled, entry, unsettled_link);
        entry->is_unsettled = false;
        visit(context, entry, take(entry->has_changed));
        if (status_is_final(entry->row.status) && entry->holds == 0 && !entry->is_unsettled)
            put_in_past(queue, entry);
    }
}

void queue_clear(struct queue *queue)
{
    while (!TAILQ_EMPTY(&queue->entries))
        remove_entry(queue, TAILQ_FIRST(&queue->entries));
}
