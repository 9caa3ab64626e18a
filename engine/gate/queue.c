#include "engine/gate/core.h"

#include <errno.h>
#include <string.h>

/* Finished proposals that stay listed. Older ones are still found by id, in the log. */
enum { PAST_LIMIT = 1000 };
enum { TITLE_LIMIT = 60 };

/* An agent's shell commands have no names, and are best told apart by how they start. */
static char *title_of(const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    const char *code = buffer_text(&story_version(story)->script.text);
    code += strspn(code, " \t\n");
    if (proposed->named || !language_is_shell(proposed->language) || !*code || *code == '#')
        return text_copy(proposed->name);
    int size = (int)strcspn(code, "\n");
    if (size > TITLE_LIMIT) {
        for (size = TITLE_LIMIT; size > 0 && (code[size] & 0xC0) == 0x80;)
            size--;
    }
    return text_format("%.*s%s", size, code, code[size + strspn(code + size, "\n")] ? " ..." : "");
}

void queue_update_row(struct entry *entry)
{
    const struct story *story = entry->story;
    const struct version *version = story_version(story);
    const struct run_report *report = &story->finished.report;
    OWNED_MEMORY char *title = title_of(story);
    struct row row = {
        .id = story->id,
        .status = story->status,
        .changes_status = story->changes_status,
        .busy = story->last_event == EVENT_KEEPING || story->last_event == EVENT_UNDOING,
        .name = title,
        .agent = story->proposed.agent,
        .decided_by = story->decided.actor.by,
        .digest = version->digest,
        .language = story->proposed.language,
        .severity = flags_highest(&version->flags),
        .flag_count = (int64_t)version->flags.count,
        .change_count = (int64_t)story->finished.changes.count,
        .kept_count = (int64_t)(story->kept_new.paths.count + (story->changes_status == CHANGES_KEPT
                                                                   ? story->reviewed.paths.count
                                                                   : 0)),
        .alert_count = (int64_t)story->finished.alerts.count,
        .exit_code = report->stop_reason == STOP_NONE ? -1 : report->exit_code,
        .stop_reason = report->stop_reason,
        .timeout = story->decided.limits.timeout ?: story->proposed.limits.timeout,
        .proposed_at = story->proposed_at,
        .decided_at = story->decided_at,
        .updated_at = story->updated_at,
    };
    schema_free(&row_schema, &entry->row);
    schema_copy(&row_schema, &entry->row, &row);
    entry->named = story->proposed.named;
    entry->seen |= row.decided_by && text_starts(row.decided_by, "operator:");
}

static void adopt_story(struct entry *entry, struct story *story)
{
    entry->story = NEW(struct story);
    *entry->story = take(*story);
    queue_update_row(entry);
    entry->gate->past_count -= take(entry->is_past);
}

struct entry *queue_add(struct gate *gate, struct story *story)
{
    struct entry *entry = NEW(struct entry);
    entry->gate = gate;
    adopt_story(entry, story);
    struct entry *later = NULL;
    struct entry *earlier = TAILQ_LAST(&gate->entries, entries);
    for (; earlier && entry->row.proposed_at && earlier->row.proposed_at > entry->row.proposed_at;
         earlier = TAILQ_PREV(earlier, entries, link))
        later = earlier;
    if (later)
        TAILQ_INSERT_BEFORE(later, entry, link);
    else
        TAILQ_INSERT_TAIL(&gate->entries, entry, link);
    map_set(&gate->by_id, entry->row.id, entry);
    gate->entry_count++;
    return entry;
}

bool queue_read_story(struct gate *gate, const char *id, struct story *story, struct error *error)
{
    OWNED_JSON json_t *records = proposal_id_is_valid(id) ? audit_story(gate->audit, id, error)
                                                          : json_array();
    if (!records)
        return false;
    if (json_array_size(records) == 0) {
        error_format(error, "there is no proposal \"%s\"", id);
        error->number = ENOENT;
        return false;
    }
    for (size_t i = 0; i < json_array_size(records); i++) {
        if (!story_apply(story, json_array_get(records, i), error))
            return error_wrap(error, "cannot read \"%s\" from the log", id);
    }
    return true;
}

struct entry *queue_find(struct gate *gate, const char *id, struct error *error)
{
    struct entry *entry = map_get(&gate->by_id, id);
    if (entry && entry->story)
        return entry;
    OWNED_STORY struct story story = {0};
    if (!queue_read_story(gate, id, &story, error))
        return NULL;
    if (entry)
        adopt_story(entry, &story);
    else
        entry = queue_add(gate, &story);
    journal_visit(entry);
    return entry;
}

struct entry *queue_find_short(struct gate *gate, const char *id, struct error *error)
{
    struct entry *entry = queue_find(gate, id, error);
    if (entry || error->number != ENOENT || !*id)
        return entry;
    const struct entry *match = NULL;
    TAILQ_FOREACH (entry, &gate->entries, link) {
        if (!text_starts(entry->row.id, id))
            continue;
        if (match) {
            error_format(error, "\"%s\" could be %s or %s", id, match->row.id, entry->row.id);
            return NULL;
        }
        match = entry;
    }
    OWNED_MEMORY char *whole = match ? text_copy(match->row.id) : NULL;
    return whole ? queue_find(gate, whole, error) : NULL;
}

static void drop_story(struct entry *entry)
{
    if (entry->story)
        story_free(entry->story);
    free(take(entry->story));
}

static void remove_entry(struct gate *gate, struct entry *entry)
{
    TAILQ_REMOVE(&gate->entries, entry, link);
    map_set(&gate->by_id, entry->row.id, NULL);
    gate->entry_count--;
    gate->past_count -= entry->is_past;
    execution_free(entry->execution);
    drop_story(entry);
    schema_free(&row_schema, &entry->row);
    free(entry->waiters.items);
    free(entry);
}

void queue_settle(struct entry *entry)
{
    struct gate *gate = entry->gate;
    if (!status_is_final(entry->row.status) || entry->holds > 0 || entry->is_past)
        return;
    drop_story(entry);
    entry->is_past = true;
    if (++gate->past_count <= PAST_LIMIT)
        return;
    struct entry *oldest = TAILQ_FIRST(&gate->entries);
    while (!oldest->is_past)
        oldest = TAILQ_NEXT(oldest, link);
    remove_entry(gate, oldest);
}

void queue_clear(struct gate *gate)
{
    while (!TAILQ_EMPTY(&gate->entries))
        remove_entry(gate, TAILQ_FIRST(&gate->entries));
}
