#include "tui/export/timeline.h"

#include <inttypes.h>
#include <string.h>

#include "engine/audit/stories.h"
#include "engine/base/clock.h"
#include "engine/base/u64_map.h"
#include "tui/export/facts.h"
#include "tui/export/verdict.h"

enum { TITLE_LIMIT = 48 };

/* Adds a phrase to a list of them, if its text is there. */
static void add(struct buffer *out, const char *lead, const char *text)
{
    if (text && *text)
        buffer_format(out, "%s%s%s", out->size ? ", " : "", lead, text);
}

static void add_count(struct buffer *out, size_t count, const char *noun)
{
    if (count > 0)
        add(out, "", count_label((int64_t)count, noun).text);
}

static void add_ending(struct buffer *out, const struct run_report *report)
{
    OWNED_MEMORY char *code = text_format("%" PRId64, report->exit_code);
    if (report->stop_reason == STOP_EXIT)
        add(out, "exit ", code);
    else
        add(out, "stopped: ", stop_reason_names[report->stop_reason]);
}

static void add_flags(struct buffer *out, const struct flags *flags)
{
    add_count(out, flags->count, "flag");
    const char *separator = ": ";
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        if (flags_have(flags, category)) {
            buffer_format(out, "%s%s", separator, category_names[category]);
            separator = " ";
        }
    }
    if (flags->count > 0)
        buffer_format(out, " (%s)", severity_names[flags_highest(flags)]);
}

char *timeline_title(const struct proposed *proposed)
{
    const char *code = buffer_text(&proposed->version.script.text);
    if (proposed->named || !*code)
        return text_copy(proposed->name ? proposed->name : "");
    size_t size = strcspn(code, "\n");
    while (size > TITLE_LIMIT || (size > 0 && !text_is_utf8(code, size)))
        size--;
    bool whole = code[size + strspn(code + size, "\n")] == '\0';
    return text_format("`%.*s%s`", (int)size, code, whole ? "" : " ...");
}

static void add_proposed(struct buffer *out, const json_t *record)
{
    struct proposed proposed = {0};
    struct error ignored;
    schema_from_json(&proposed_schema, record, &proposed, &ignored);
    OWNED_MEMORY char *title = timeline_title(&proposed);
    add(out, "", title);
    add(out, "", language_names[proposed.language]);
    add(out, "from ", proposed.agent);
    add_flags(out, &proposed.version.flags);
    schema_free(&proposed_schema, &proposed);
}

static void add_finished(struct buffer *out, const json_t *record)
{
    struct finished finished = {0};
    struct error ignored;
    schema_from_json(&finished_schema, record, &finished, &ignored);
    add_ending(out, &finished.report);
    add(out, "took ", duration_label(finished.report.wall_ms).text);
    add_count(out, overflow_count(&finished.overflow, finished.changes.count), "change");
    add_count(out, finished.alerts.count, "alert");
    schema_free(&finished_schema, &finished);
}

static void add_other(struct buffer *out, const json_t *record)
{
    add(out, "signoff ", json_member_text(record, "version"));
    add(out, "by ", json_member_text(record, "by"));
    add(out, "for ", json_member_text(record, "prefix"));
    add_count(out, json_array_size(json_object_get(record, "paths")), "path");
    add_count(out, json_array_size(json_object_get(record, "blobs")), "blob");
    if (json_object_get(record, "torn"))
        add(out, "", "a line that a crash had torn was set aside");
    const char *message = json_member_text(record, "message");
    if (message)
        buffer_format(out, "%s%s", out->size ? ": " : "", message);
}

char *timeline_headline(const json_t *record)
{
    struct buffer out = {0};
    int event = text_index(event_names, json_member_text(record, "event"));
    if (event == EVENT_PROPOSED)
        add_proposed(&out, record);
    else if (event == EVENT_FINISHED)
        add_finished(&out, record);
    else
        add_other(&out, record);
    return buffer_take(&out);
}

char *timeline_outcome(const struct story *story)
{
    struct buffer out = {0};
    if (story->finished.report.stop_reason == STOP_NONE)
        add(&out, "", status_names[story->status]);
    else
        add_ending(&out, &story->finished.report);
    if (story->changes_status != CHANGES_NONE)
        add(&out, "changes ", changes_status_names[story->changes_status]);
    return buffer_take(&out);
}

static void step_free(struct timeline_step *step)
{
    list_each (fact, &step->facts) {
        free(fact->label);
        buffer_free(&fact->text);
        free(fact->sha256);
        flags_free(&fact->flags);
    }
    free(step->facts.items);
    free(step->event);
    free(step->headline);
}

void timeline_free(struct timeline *timeline)
{
    list_each (step, &timeline->steps)
        step_free(step);
    free(timeline->steps.items);
    story_free(&timeline->story);
}

/* A record that does not fit its story is still shown, with the reason. */
static void add_step(struct timeline *timeline, struct step_source telling, int64_t seq)
{
    struct timeline_step *step = telling.step = list_add(&timeline->steps);
    step->seq = seq;
    clock_parse(json_member_text(telling.record, "time"), &step->time);
    step->event = text_copy(json_member_text(telling.record, "event"));
    step->headline = timeline_headline(telling.record);
    struct error error;
    if (text_index(event_names, step->event) >= 0) {
        if (story_apply(&timeline->story, telling.record, &error)) {
            story_load(telling.blobs, &timeline->story, &error);
            telling.story = &timeline->story;
        } else {
            struct fact *fact = list_add(&step->facts);
            *fact = (struct fact){text_copy("fault"), FACT_WARNING};
            buffer_add_text(&fact->text, error.text);
        }
    }
    facts_tell(&telling);
}

bool timeline_read(struct timeline *timeline, int log, struct blobs *blobs,
                   const struct offsets *offsets, struct error *error)
{
    OWNED_READER struct reader reader = {.log = log};
    OWNED_JSON json_t *started = NULL;
    list_each (offset, offsets) {
        struct record record;
        OWNED_JSON json_t *object = reader_at(&reader, *offset, &record, error)
                                        ? record_json(&record, error)
                                        : NULL;
        if (!object)
            return false;
        if (span_is(record.event, STARTED_EVENT) && offsets->count > 1) {
            json_decref(started);
            started = take(object);
        } else {
            add_step(timeline, (struct step_source){NULL, blobs, object, NULL, started},
                     record.seq);
        }
    }
    return true;
}

struct story_finder {
    struct story_index *stories;
    record_test *wanted;
    void *context;
    struct u64_map places; /* 1 + each id's index in stories */
    int64_t started;       /* the offset of the last "started" record, or -1 */
};

static void finder_free(struct story_finder *finder)
{
    u64_map_free(&finder->places);
}

void story_index_free(struct story_index *stories)
{
    list_each (story, stories)
        offsets_free(&story->offsets);
    free(take(*stories).items);
}

static struct story_offsets *find_story(struct story_finder *finder, const struct record *record)
{
    struct story_index *stories = finder->stories;
    int64_t place = u64_map_get(&finder->places, span_key(record->id));
    if (place > 0)
        return &stories->items[place - 1];
    if (!finder->wanted(finder->context, record))
        return NULL;
    struct story_offsets *story = list_add(stories);
    story->started = -1;
    u64_map_set(&finder->places, span_key(record->id), (int64_t)stories->count);
    return story;
}

static bool gather(void *context, const struct record *record, struct error *error UNUSED)
{
    struct story_finder *finder = context;
    if (span_is(record->event, STARTED_EVENT))
        finder->started = record->offset;
    struct story_offsets *story = record->id.size > 0 ? find_story(finder, record) : NULL;
    if (!story)
        return true;
    if (story->started != finder->started)
        *list_add(&story->offsets) = story->started = finder->started;
    *list_add(&story->offsets) = record->offset;
    return true;
}

bool story_index_build(struct story_index *stories, struct reader *reader, record_test *wanted,
                       void *context, struct error *error)
{
    OWNED(finder_free) struct story_finder finder = {stories, wanted, context, .started = -1};
    return reader_each(reader, gather, &finder, error);
}
