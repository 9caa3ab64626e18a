/* The state machine. Nothing here touches a file or a process. */
#include "engine/model/story.h"

#include <string.h>

#include "engine/base/clock.h"

/* Where a story stands, more finely than its status says. */
enum stage {
    STAGE_NEW = 1 << 0,
    STAGE_PENDING = 1 << 1,
    STAGE_RUNNING = 1 << 2,
    STAGE_HELD = 1 << 3,
    STAGE_KEEPING = 1 << 4,
    STAGE_CONFLICT = 1 << 5,
    STAGE_KEPT = 1 << 6, /* something was kept, and can be undone */
    STAGE_UNDOING = 1 << 7,
    STAGE_OVER = 1 << 8,
};

struct transition {
    const char *part; /* the member of the story that the event fills */
    unsigned from;    /* the stages in which it may happen */
    enum status status;
    enum changes_status changes; /* CHANGES_NONE leaves it as it is */
};

static const struct transition transitions[EVENT_COUNT] = {
    [EVENT_PROPOSED] = {"proposed", STAGE_NEW, STATUS_PENDING},
    [EVENT_EDITED] = {"edited", STAGE_PENDING, STATUS_PENDING},
    [EVENT_APPROVED] = {"decided", STAGE_PENDING, STATUS_RUNNING},
    [EVENT_REJECTED] = {"decided", STAGE_PENDING, STATUS_REJECTED},
    [EVENT_WITHDRAWN] = {"decided", STAGE_PENDING, STATUS_WITHDRAWN},
    [EVENT_EXPIRED] = {"decided", STAGE_PENDING, STATUS_EXPIRED},
    [EVENT_CANCELLED] = {"cancelled", STAGE_RUNNING, STATUS_RUNNING},
    [EVENT_FINISHED] = {"finished", STAGE_RUNNING, STATUS_DONE},
    [EVENT_FAILED] = {"failed", STAGE_PENDING | STAGE_RUNNING, STATUS_ERROR},
    [EVENT_KEEPING] = {"reviewed", STAGE_HELD | STAGE_CONFLICT, STATUS_HELD},
    [EVENT_KEPT] = {"reviewed", STAGE_KEEPING, STATUS_DONE, CHANGES_KEPT},
    [EVENT_KEPT_NEW] = {"kept_new", STAGE_KEEPING, STATUS_HELD},
    [EVENT_CONFLICT] = {"conflict", STAGE_KEEPING, STATUS_DONE, CHANGES_CONFLICT},
    [EVENT_DISCARDED] = {"reviewed", STAGE_HELD | STAGE_CONFLICT, STATUS_DONE, CHANGES_DISCARDED},
    [EVENT_UNDOING] = {"undone", STAGE_KEPT, STATUS_HELD},
    [EVENT_UNDONE] = {"undone", STAGE_UNDOING, STATUS_DONE, CHANGES_UNDONE},
    [EVENT_NOT_APPLIED] = {"not_applied", STAGE_KEEPING | STAGE_UNDOING, STATUS_DONE},
};

static enum stage stage_of(const struct story *story)
{
    if (!story->proposed_at)
        return STAGE_NEW;
    if (story->last_event == EVENT_KEEPING)
        return STAGE_KEEPING;
    if (story->last_event == EVENT_UNDOING)
        return STAGE_UNDOING;
    if (story->status == STATUS_PENDING)
        return STAGE_PENDING;
    if (story->status == STATUS_RUNNING)
        return STAGE_RUNNING;
    if (story->status == STATUS_HELD)
        return STAGE_HELD;
    if (story->changes_status == CHANGES_CONFLICT)
        return STAGE_CONFLICT;
    bool kept_some = story->changes_status == CHANGES_DISCARDED && story->kept_new.paths.count > 0;
    return story->changes_status == CHANGES_KEPT || kept_some ? STAGE_KEPT : STAGE_OVER;
}

static bool explain_stage(const struct story *story, enum event event, struct error *error)
{
    const char *id = story->id;
    const char *decider = story->decided.actor.by;
    bool is_about_changes = event >= EVENT_KEEPING;
    if (stage_of(story) & (STAGE_KEEPING | STAGE_UNDOING))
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
                     decider ? "; it was decided by " : "", decider ? decider : "");
}

bool story_allows(const struct story *story, enum event event, struct error *error)
{
    return (transitions[event].from & stage_of(story)) || explain_stage(story, event, error);
}

void story_advance(struct story *story, enum event event, int64_t time)
{
    const struct transition *transition = &transitions[event];
    story->last_event = event;
    story->updated_at = time;
    if (event == EVENT_PROPOSED)
        story->proposed_at = time;
    if (text_equal(transition->part, "decided"))
        story->decided_at = time;
    if (event == EVENT_FINISHED && story->finished.changes.count > 0)
        story->changes_status = CHANGES_PENDING;
    if (event == EVENT_FINISHED && story->finished.changes_refused)
        story->changes_status = CHANGES_REFUSED;
    if (transition->changes != CHANGES_NONE)
        story->changes_status = transition->changes;
    story->status = story->changes_status == CHANGES_PENDING ? STATUS_HELD : transition->status;
}

static const struct field *part_of(enum event event)
{
    const struct field *field = story_schema.fields;
    while (!text_equal(field->name, transitions[event].part))
        field++;
    return field;
}

json_t *story_record_body(const struct story *story, enum event event)
{
    const struct field *part = part_of(event);
    return schema_to_json(part->schema, (const char *)story + part->offset);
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

    const struct field *part = part_of(event);
    void *member = (char *)story + part->offset;
    schema_free(part->schema, member);
    memset(member, 0, part->schema->size);
    if (!schema_from_json(part->schema, record, member, error))
        return error_wrap(error, "a \"%s\" record", name);
    story_advance(story, event, time);
    return true;
}

const struct version *story_version(const struct story *story)
{
    return story->edited.version.digest ? &story->edited.version : &story->proposed.version;
}
