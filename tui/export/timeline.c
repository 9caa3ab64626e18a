#include "tui/export/timeline.h"

#include <inttypes.h>

#include "engine/audit/stories.h"
#include "engine/base/clock.h"
#include "tui/phrase.h"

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
        add(out, "", phrase_count(count, noun).text);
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
    OWNED_MEMORY char *line = text_first_line(code, TITLE_LIMIT);
    return text_format("`%s`", line);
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

/* A draft's snapshot is recorded as a run's end is, less the run. */
static void add_finished(struct buffer *out, const json_t *record, bool has_run)
{
    struct finished finished = {0};
    struct error ignored;
    schema_from_json(&finished_schema, record, &finished, &ignored);
    if (has_run) {
        add_ending(out, &finished.report);
        add(out, "took ", duration_label(finished.report.wall_ms).text);
    }
    add_count(out, overflow_count(&finished.overflow, finished.changes.count), "change");
    add_count(out, finished.alerts.count, "alert");
    schema_free(&finished_schema, &finished);
}

static void add_number(struct buffer *out, const char *lead, const json_t *record, const char *key)
{
    const json_t *value = json_object_get(record, key);
    if (json_is_integer(value))
        add(out, lead, phrase("%" JSON_INTEGER_FORMAT, json_integer_value(value)).text);
}

static void add_session_event(struct buffer *out, const json_t *record)
{
    add(out, "session ", json_member_text(record, "session"));
    add_number(out, "process ", record, "pid");
    add_number(out, "port ", record, "port");
    add_number(out, "at 127.0.0.1:", record, "host_port");
}

static void add_other(struct buffer *out, const json_t *record)
{
    if (json_object_get(record, "session"))
        add_session_event(out, record);
    add(out, "signoff ", json_member_text(record, "version"));
    add(out, "by ", json_member_text(record, "by"));
    add(out, "for ", json_member_text(record, "prefix"));
    add_count(out, json_array_size(json_object_get(record, "paths")), "path");
    for (size_t i = 0; i < json_array_size(json_object_get(record, "expose")); i++)
        add(out, "", json_string_value(json_array_get(json_object_get(record, "expose"), i)));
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
    else if (event == EVENT_FINISHED || event == EVENT_REVISED)
        add_finished(&out, record, event == EVENT_FINISHED);
    else if (event == EVENT_INPUT)
        add(&out, "from its proposer: ", json_member_text(record, "kind"));
    else if (event == EVENT_GATHERED)
        add(&out, "", json_member_text(record, "name"));
    else if (event == EVENT_REVISING)
        add(&out, "", "the draft has moved on, so its last snapshot is given up");
    else if (event == EVENT_EMPTIED)
        add(&out, "", "the draft no longer differs from the workspace");
    else
        add_other(&out, record);
    return buffer_take(&out);
}

char *timeline_outcome(const struct story *story)
{
    struct buffer out = {0};
    if (story->last_event == EVENT_EMPTIED)
        add(&out, "", "emptied");
    else if (story->finished.report.stop_reason == STOP_NONE)
        add(&out, "", status_names[story->status]);
    else
        add_ending(&out, &story->finished.report);
    if (story->changes_status != CHANGES_NONE)
        add(&out, "changes ", changes_status_names[story->changes_status]);
    return buffer_take(&out);
}

void timeline_free(struct timeline *timeline)
{
    list_each (step, &timeline->steps) {
        description_free(&step->facts);
        free(step->event);
        free(step->headline);
    }
    free(timeline->steps.items);
    titles_free(&timeline->titles);
    story_free(&timeline->story);
}

static void add_value(struct buffer *out, const json_t *value)
{
    if (json_is_string(value))
        buffer_add(out, json_string_value(value), json_string_length(value));
    else
        json_write(out, value);
}

static struct buffer *start_fact(struct description *facts, const char *label)
{
    return &description_add(facts, FACT_PLAIN, label, "%s", "")->text;
}

static void describe_settings(struct description *facts, const json_t *started)
{
    struct buffer *out = start_fact(facts, "Settings");
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(started, "settings"), key, value) {
        buffer_format(out, "%s%s=", out->size ? " " : "", key);
        add_value(out, value);
    }
}

/* For a record that is no part of a story: what its headline has not said, under its own keys. */
static void describe_members(struct description *facts, const json_t *record)
{
    const char *const *told = WORDS("by", "message", "version", "settings", "blobs");
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)record, key, value) {
        if (text_index(told, key) >= 0 || text_index(record_envelope_keys, key) >= 0)
            continue;
        if (!json_is_array(value))
            add_value(start_fact(facts, key), value);
        for (size_t i = 0; i < json_array_size(value); i++)
            add_value(start_fact(facts, key), json_array_get(value, i));
    }
    if (json_is_object(json_object_get(record, "settings")))
        describe_settings(facts, record);
}

static void learn_title(struct timeline *timeline, const char *id)
{
    int64_t place = u64_map_get(&timeline->index->commands, text_key(id));
    if (place == 0 || map_get(&timeline->titles.by_id, id))
        return;
    OWNED_READER struct reader reader = {.log = timeline->log};
    struct record record;
    struct proposed proposed = {0};
    struct error ignored;
    OWNED_JSON json_t *object = reader_at(&reader, place - 1, &record, &ignored)
                                    ? record_json(&record, &ignored)
                                    : NULL;
    if (object && span_is(record.id, id) &&
        schema_from_json(&proposed_schema, object, &proposed, &ignored)) {
        OWNED_MEMORY char *title = timeline_title(&proposed);
        titles_add(&timeline->titles, id, title);
    }
    schema_free(&proposed_schema, &proposed);
}

/* A record that does not fit its story is still shown, with the reason. */
static void describe_record(struct description *facts, struct timeline *timeline,
                            const json_t *record, const json_t *started)
{
    struct story *story = &timeline->story;
    struct error error;
    bool is_event = text_index(event_names, json_member_text(record, "event")) >= 0;
    if (!is_event || !story_apply(story, record, &error)) {
        if (is_event)
            description_add(facts, FACT_WARNING, "Fault", "%s", error.text);
        describe_members(facts, record);
        return;
    }
    if (json_object_get(record, "overflow") && !story_load(facts->blobs, story, &error))
        description_add(facts, FACT_WARNING, "Missing", "%s", error.text);
    list_each (change, &story->finished.changes)
        list_each (id, &change->made_by)
            learn_title(timeline, *id);
    describe_last_event(facts, story);
    int64_t settings = story_vote(story, QUESTION_RUN)->settings;
    if (story->last_event == EVENT_APPROVED &&
        text_equal(json_member_text(started, "time"), clock_label(settings).text))
        describe_settings(facts, started);
}

bool timeline_read(struct timeline *timeline, struct blobs *blobs, const struct offsets *offsets,
                   struct error *error)
{
    OWNED_READER struct reader reader = {.log = timeline->log};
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
            continue;
        }
        struct timeline_step *step = list_add(&timeline->steps);
        *step = (struct timeline_step){.seq = record.seq,
                                       .event = text_slice(record.event.data, record.event.size),
                                       .headline = timeline_headline(object),
                                       .facts = {.blobs = blobs, .titles = &timeline->titles}};
        clock_parse(json_member_text(object, "time"), &step->time);
        describe_record(&step->facts, timeline, object, started);
    }
    return true;
}

bool timeline_starts_story(const struct record *record)
{
    return span_is(record->event, event_names[EVENT_PROPOSED]) ||
           span_is(record->event, event_names[EVENT_GATHERED]);
}

struct story_finder {
    struct story_index *stories;
    record_test *wanted;
    void *context;
    struct u64_map *places; /* 1 + each id's index in stories */
    int64_t started;        /* the offset of the last "started" record, or -1 */
};

void story_index_free(struct story_index *stories)
{
    list_each (story, stories)
        offsets_free(&story->offsets);
    u64_map_free(&stories->commands);
    free(take(*stories).items);
}

static struct story_offsets *find_story(struct story_finder *finder, const struct record *record)
{
    struct story_index *stories = finder->stories;
    int64_t place = u64_map_get(finder->places, span_key(record->id));
    if (place > 0)
        return &stories->items[place - 1];
    if (!finder->wanted(finder->context, record))
        return NULL;
    struct story_offsets *story = list_add(stories);
    story->started = -1;
    u64_map_set(finder->places, span_key(record->id), (int64_t)stories->count);
    return story;
}

static bool gather(void *context, const struct record *record, struct error *error UNUSED)
{
    struct story_finder *finder = context;
    if (span_is(record->event, STARTED_EVENT))
        finder->started = record->offset;
    if (span_is(record->event, "proposed") && record_has(record, "\"session\":"))
        u64_map_set(&finder->stories->commands, span_key(record->id), record->offset + 1);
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
    OWNED_U64_MAP struct u64_map places = {0};
    struct story_finder finder = {stories, wanted, context, &places, .started = -1};
    return reader_each(reader, gather, &finder, error);
}
