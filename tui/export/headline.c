/* Records and stories in a few words. */
#include <inttypes.h>
#include <string.h>

#include "tui/export/account.h"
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

char *account_title(const struct proposed *proposed)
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
    OWNED_MEMORY char *title = account_title(&proposed);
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

char *account_headline(const json_t *record)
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

char *account_outcome(const struct story *story)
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
