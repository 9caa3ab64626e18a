/* The state machine. */
#include "engine/model/story.h"

#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/path.h"
#include "engine/model/statement.h"

/* Where a story stands, more finely than its status says. */
enum story_state {
    STATE_NEW = 1 << 0,
    STATE_PENDING = 1 << 1,
    STATE_RUNNING = 1 << 2,
    STATE_HELD = 1 << 3,
    STATE_KEEPING = 1 << 4,
    STATE_CONFLICT = 1 << 5,
    STATE_KEPT = 1 << 6, /* something was kept, and can be undone */
    STATE_UNDOING = 1 << 7,
    STATE_OVER = 1 << 8,
    STATE_GATHERING = 1 << 9, /* a draft's changes, of which there is no snapshot */
    STATE_SNAPSHOT = 1 << 10,

    STATE_WAITING = STATE_HELD | STATE_CONFLICT | STATE_SNAPSHOT,
};

struct transition {
    const char *part; /* the member of the story that the event fills, or adds a vote to */
    unsigned from;    /* the states in which it may happen */
    enum status status;
    enum changes_status changes; /* CHANGES_NONE leaves it as it is */
    enum question question;
    bool in_favour;
};

static const struct transition transitions[EVENT_COUNT] = {
    [EVENT_PROPOSED] = {"proposed", STATE_NEW, STATUS_PENDING},
    [EVENT_EDITED] = {"edited", STATE_PENDING, STATUS_PENDING},
    [EVENT_RESTATED] = {"restated", STATE_PENDING, STATUS_PENDING},
    [EVENT_APPROVED] = {"votes", STATE_PENDING, STATUS_RUNNING, .question = QUESTION_RUN,
                        .in_favour = true},
    [EVENT_REJECTED] = {"votes", STATE_PENDING, STATUS_REJECTED, .question = QUESTION_RUN},
    [EVENT_WITHDRAWN] = {"dropped", STATE_PENDING, STATUS_WITHDRAWN},
    [EVENT_EXPIRED] = {"dropped", STATE_PENDING, STATUS_EXPIRED},
    [EVENT_INPUT] = {"input", STATE_RUNNING, STATUS_RUNNING},
    [EVENT_CANCELLED] = {"cancelled", STATE_RUNNING, STATUS_RUNNING},
    [EVENT_FINISHED] = {"finished", STATE_RUNNING, STATUS_DONE},
    [EVENT_FAILED] = {"failed", STATE_PENDING | STATE_RUNNING, STATUS_ERROR},
    [EVENT_GATHERED] = {"proposed", STATE_NEW, STATUS_HELD, CHANGES_PENDING},
    [EVENT_REVISING] = {"dropped", STATE_SNAPSHOT, STATUS_HELD},
    [EVENT_REVISED] = {"finished", STATE_GATHERING, STATUS_HELD},
    [EVENT_EMPTIED] = {"dropped", STATE_GATHERING | STATE_SNAPSHOT, STATUS_DONE},
    [EVENT_KEEPING] = {"votes", STATE_WAITING, STATUS_HELD, .question = QUESTION_KEEP,
                       .in_favour = true},
    [EVENT_KEPT] = {"kept", STATE_KEEPING, STATUS_DONE, CHANGES_KEPT},
    [EVENT_KEPT_NEW] = {"kept_new", STATE_KEEPING, STATUS_HELD},
    [EVENT_CONFLICT] = {"conflict", STATE_KEEPING, STATUS_DONE, CHANGES_CONFLICT},
    [EVENT_DISCARDED] = {"votes", STATE_WAITING, STATUS_DONE, CHANGES_DISCARDED,
                         .question = QUESTION_KEEP},
    [EVENT_UNDOING] = {"undone", STATE_KEPT, STATUS_HELD},
    [EVENT_UNDONE] = {"undone", STATE_UNDOING, STATUS_DONE, CHANGES_UNDONE},
    [EVENT_NOT_APPLIED] = {"not_applied", STATE_KEEPING | STATE_UNDOING, STATUS_DONE},
};

static enum story_state state_of(const struct story *story)
{
    if (!story->proposed_at)
        return STATE_NEW;
    if (story->last_event == EVENT_KEEPING)
        return STATE_KEEPING;
    if (story->last_event == EVENT_UNDOING)
        return STATE_UNDOING;
    if (story->status == STATUS_PENDING)
        return STATE_PENDING;
    if (story->status == STATUS_RUNNING)
        return STATE_RUNNING;
    if (story->status == STATUS_HELD && story->is_gathered)
        return story->changes_digest ? STATE_SNAPSHOT : STATE_GATHERING;
    if (story->status == STATUS_HELD)
        return STATE_HELD;
    if (story->changes_status == CHANGES_CONFLICT)
        return STATE_CONFLICT;
    return story->changes_status == CHANGES_KEPT || story_kept_only_new(story) ? STATE_KEPT
                                                                               : STATE_OVER;
}

static bool explain_state(const struct story *story, enum event event, struct error *error)
{
    const char *id = story->id;
    const struct actor *decider = story_decider(story);
    bool is_about_changes = event >= EVENT_KEEPING;
    if (state_of(story) & (STATE_KEEPING | STATE_UNDOING))
        return error_set(error, "the changes of %s are being applied just now", id);
    if (story->status == STATUS_PENDING)
        return error_set(error, "%s has not run: it awaits approval", id);
    if (is_about_changes && story->changes_status == CHANGES_NONE && story->status == STATUS_DONE)
        return error_set(error, "%s changed no files", id);
    if (is_about_changes && story->changes_status != CHANGES_NONE)
        return error_set(error, "the changes of %s %s %s", id,
                         story->changes_status == CHANGES_CONFLICT  ? "were stopped by a"
                         : story->changes_status == CHANGES_PENDING ? "are still"
                                                                    : "were already",
                         changes_status_names[story->changes_status]);
    return error_set(error, "%s is already %s%s%s", id,
                     story->status == STATUS_ERROR ? "over, with an error"
                                                   : status_names[story->status],
                     decider->kind ? "; it was decided by " : "", actor_label(decider).text);
}

bool story_allows(const struct story *story, enum event event, struct error *error)
{
    return (transitions[event].from & state_of(story)) || explain_state(story, event, error);
}

static const struct field *part_of(enum event event)
{
    return schema_find(&story_schema, transitions[event].part);
}

/* Moves the part into the story, and returns where it now lies. */
static void *place_part(struct story *story, enum event event, void *part)
{
    const struct field *field = part_of(event);
    void *place = (char *)story + field->offset;
    if (field->type == FIELD_LIST)
        place = schema_add_item(field->schema, place);
    schema_free(field->schema, place);
    memcpy(place, part, field->schema->size);
    memset(part, 0, field->schema->size);
    return place;
}

bool version_is_format_1(const struct version *version)
{
    return !version->work_digest;
}

static void restate(struct story *story)
{
    struct version *version = (struct version *)story_version(story);
    if (version_is_format_1(version)) {
        version->work_digest = text_copy(version->digest); /* which is all that it covered */
        strings_add_all(&version->prefixes, &story->restated.prefixes);
    }
    text_replace(&version->digest, story->restated.digest);
    schema_free(&profile_schema, &version->sandbox);
    schema_copy(&profile_schema, &version->sandbox, &story->restated.sandbox);
}

static void take_in_outcome(struct story *story)
{
    const struct finished *finished = &story->finished;
    if (finished->changes_refused) {
        story->changes_status = CHANGES_REFUSED;
    } else if (overflow_count(&finished->overflow, finished->changes.count) > 0) {
        story->changes_status = CHANGES_PENDING;
        story->changes_digest = statement_digest(story, QUESTION_KEEP);
    }
}

static void drop_snapshot(struct story *story)
{
    schema_free(&finished_schema, &story->finished);
    story->finished = (struct finished){0};
    free(take(story->changes_digest));
}

static void advance(struct story *story, enum event event, void *part, int64_t time)
{
    const struct transition *transition = &transitions[event];
    void *placed = place_part(story, event, part);
    if (transition->question) {
        struct vote *vote = placed;
        vote->question = transition->question;
        vote->in_favour = transition->in_favour;
        vote->cast_at = time;
    }
    if (transition->from == STATE_NEW)
        story->proposed_at = time;
    story->is_gathered |= event == EVENT_GATHERED;
    if (event == EVENT_REVISING || event == EVENT_EMPTIED)
        drop_snapshot(story);
    if (event == EVENT_EMPTIED)
        story->changes_status = CHANGES_NONE;
    if (event == EVENT_RESTATED)
        restate(story);
    if (event == EVENT_FINISHED || event == EVENT_REVISED)
        take_in_outcome(story);
    if (transition->from == STATE_PENDING && transition->status != STATUS_PENDING)
        story->decided_at = time;
    /* Nobody waits for a draft's changes, so a conflict leaves them held. */
    if (transition->changes != CHANGES_NONE && !(event == EVENT_CONFLICT && story->is_gathered))
        story->changes_status = transition->changes;
    story->status = story->changes_status == CHANGES_PENDING ? STATUS_HELD : transition->status;
    story->last_event = event;
    story->updated_at = time;
}

json_t *story_advance(struct story *story, enum event event, void *part, int64_t time)
{
    enum question question = transitions[event].question;
    if (question)
        text_replace(&((struct vote *)part)->digest, story_digest(story, question));
    json_t *body = schema_to_record(part_of(event)->schema, part);
    advance(story, event, part, time);
    return body;
}

bool story_apply(struct story *story, const json_t *record, struct error *error)
{
    const char *name = json_member_text(record, "event");
    int event = text_index(event_names, name);
    int64_t time;
    if (event < 0)
        return error_set(error, "\"%s\" is not an event in a proposal's story", name ? name : "");
    if (!clock_parse(json_member_text(record, "time"), &time) || !json_member_text(record, "id"))
        return error_set(error, "a \"%s\" record lacks its time or id", name);
    text_replace(&story->id, json_member_text(record, "id"));
    if (!story_allows(story, event, error))
        return error_wrap(error, "a \"%s\" record is out of order", name);

    const struct schema *schema = part_of(event)->schema;
    OWNED_MEMORY void *part = must_allocate(1, schema->size);
    bool is_sound = schema_from_json(schema, record, part, error);
    if (is_sound)
        advance(story, event, part, time);
    schema_free(schema, part);
    return is_sound || error_wrap(error, "a \"%s\" record", name);
}

const char *story_digest(const struct story *story, enum question question)
{
    return question == QUESTION_RUN ? story_version(story)->digest : story->changes_digest;
}

const struct version *story_version(const struct story *story)
{
    return story->edited.version.script.sha256 ? &story->edited.version : &story->proposed.version;
}

const struct vote *story_vote(const struct story *story, enum question question)
{
    static const struct vote none;
    for (size_t i = story->votes.count; i-- > 0;) {
        if (story->votes.items[i].question == question)
            return &story->votes.items[i];
    }
    return &none;
}

const struct remark *story_last_remark(const struct story *story)
{
    const struct field *part = part_of(story->last_event);
    return part->schema == &remark_schema ? (const void *)((const char *)story + part->offset)
                                          : NULL;
}

const struct actor *story_decider(const struct story *story)
{
    return story->dropped.actor.kind && !story->is_gathered
               ? &story->dropped.actor
               : &story_vote(story, QUESTION_RUN)->actor;
}

bool story_has_conflict(const struct story *story)
{
    return story->changes_status == CHANGES_CONFLICT ||
           (story->is_gathered && story->changes_status == CHANGES_PENDING &&
            overflow_count(&story->conflict.overflow, story->conflict.paths.count) > 0);
}

bool story_kept_only_new(const struct story *story)
{
    return story->changes_status == CHANGES_DISCARDED && story->kept_new.actor.kind;
}

const char *story_draft(const struct story *story)
{
    return story->proposed.draft ?: story->finished.draft;
}

bool story_is_fetch(const struct story *story)
{
    return story->is_gathered && !story->proposed.session;
}

/* A discard leaves scratch as it is, even where a file was moved there. */
static bool stays_in_scratch(const struct story *story, const char *path)
{
    list_each (root, &story->finished.scratch) {
        if (path_below(*root, path))
            return story->last_event == EVENT_DISCARDED;
    }
    return false;
}

char *story_name_changes(const struct story *story)
{
    enum { NAMED = 10 };
    const struct finished *finished = &story->finished;
    int64_t left = overflow_count(&finished->overflow, finished->changes.count);
    struct buffer text = {0};
    for (size_t i = 0; i < finished->changes.count && i < NAMED; i++, left--) {
        const struct change *change = &finished->changes.items[i];
        if (change->from)
            buffer_format(&text, "%s%s", text.size ? ", " : "", change->from);
        if (!stays_in_scratch(story, change->path))
            buffer_format(&text, "%s%s", text.size ? ", " : "", change->path);
    }
    if (left > 0)
        buffer_format(&text, text.size ? " and %lld more" : "%lld paths", (long long)left);
    return buffer_take(&text);
}
