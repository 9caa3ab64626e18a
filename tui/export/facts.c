#include "tui/export/facts.h"

#include <inttypes.h>
#include <stdio.h>

#include "engine/base/clock.h"
#include "tui/export/verdict.h"

static struct fact *add_fact(const struct step_source *telling, const char *label,
                             enum fact_kind kind)
{
    struct fact *fact = list_add(&telling->step->facts);
    *fact = (struct fact){text_copy(label), kind};
    return fact;
}

#define tell(telling, label, ...)                                                                  \
    buffer_format(&add_fact(telling, label, FACT_PLAIN)->text, __VA_ARGS__)
#define warn(telling, label, ...)                                                                  \
    buffer_format(&add_fact(telling, label, FACT_WARNING)->text, __VA_ARGS__)

static void tell_text(const struct step_source *telling, const char *label, const char *text)
{
    if (text)
        tell(telling, label, "%s", text);
}

static void tell_each(const struct step_source *telling, const char *label,
                      const struct strings *texts)
{
    list_each (text, texts)
        tell_text(telling, label, *text);
}

static void tell_words(const struct step_source *telling, const char *label,
                       const struct strings *words)
{
    struct buffer *out = words->count ? &add_fact(telling, label, FACT_PLAIN)->text : NULL;
    for (size_t i = 0; i < words->count; i++) {
        buffer_add_text(out, i ? " " : "");
        text_add_quoted(out, words->items[i]);
    }
}

static struct fact *tell_content(const struct step_source *telling, const char *label,
                                 enum fact_kind kind, const struct content *content)
{
    if (content->size == 0)
        return NULL;
    struct error error;
    struct fact *fact = add_fact(telling, label, kind);
    fact->sha256 = text_copy(content->sha256 ? content->sha256 : "");
    if (!blobs_read(telling->blobs, content, &fact->text, &error)) {
        fact->kind = FACT_WARNING;
        buffer_format(&fact->text, "%s, not shown: %s", size_label(content->size).text, error.text);
    }
    return fact;
}

static void tell_bundle(const struct step_source *telling, const char *label,
                        const struct content *content)
{
    if (content->size > 0 && content->sha256)
        tell(telling, label, "%s, sha256 %s", size_label(content->size).text, content->sha256);
}

static void tell_limits(const struct step_source *telling, const struct limits *limits)
{
    if (limits->timeout)
        tell(telling, "limits",
             "time %s, memory %s, disk %s, output %s, processes %" PRId64 ", CPUs %" PRId64,
             duration_label(limits->timeout).text, size_label(limits->memory).text,
             size_label(limits->disk).text, size_label(limits->output).text, limits->processes,
             limits->cpus);
}

static void tell_version(const struct step_source *telling, const struct version *version)
{
    tell_text(telling, "rule set", version->rules);
    tell_text(telling, "digest", version->digest);
    struct fact *script = tell_content(telling, "script", FACT_SCRIPT, &version->script);
    if (script && script->kind == FACT_SCRIPT) {
        schema_copy_list(&flag_schema, &script->flags, &version->flags);
        return;
    }
    list_each (flag, &version->flags)
        warn(telling, "flag", "line %" PRId64 ", %s %s: %s (%s)", flag->line,
             severity_names[flag->severity], category_names[flag->category], flag->message,
             flag->rule);
}

static void tell_change(const struct step_source *telling, const char *label,
                        const struct change *change)
{
    bool notable = change->warning || change->skipped;
    struct buffer *out = &add_fact(telling, label, notable ? FACT_WARNING : FACT_PLAIN)->text;
    const struct file_state *after = &change->after;
    buffer_format(out, "%s%s", change->path, after->type == FILE_FOLDER ? "/" : "");
    if (after->target)
        buffer_format(out, " -> %s", after->target);
    if (change->from)
        buffer_format(out, " (was %s)", change->from);
    if (after->sha256)
        buffer_format(out, " (%s, mode %" PRIo64 ", sha256 %.16s...)", size_label(after->size).text,
                      after->mode, after->sha256);
    if (change->warning)
        buffer_format(out, ": %s", change->warning);
    if (change->skipped)
        buffer_format(out, ": never applied: %s", change->skipped);
}

static struct label uid_label(const json_t *uid)
{
    struct label label = {"unknown"};
    if (json_is_integer(uid))
        snprintf(label.text, sizeof(label.text), "%" JSON_INTEGER_FORMAT, json_integer_value(uid));
    return label;
}

static void tell_actor(const struct step_source *telling)
{
    const char *by = json_member_text(telling->record, "by");
    if (by)
        tell(telling, text_starts(by, "policy:") ? "policy set by" : "identity",
             "uid %s, login uid %s", uid_label(json_object_get(telling->record, "uid")).text,
             uid_label(json_object_get(telling->record, "login_uid")).text);
    else if (json_object_get(telling->record, "route"))
        tell(telling, "sender", "uid %s, route %s",
             uid_label(json_object_get(telling->record, "uid")).text,
             json_member_text(telling->record, "route") ?: "unknown");
}

static void tell_proposed(const struct step_source *telling, const struct proposed *proposed)
{
    tell_text(telling, "reason", proposed->reason);
    tell(telling, "interpreter", "%s%s", proposed->interpreter ? proposed->interpreter : "none",
         proposed->guessed ? " (the language was guessed)" : "");
    tell_words(telling, "arguments", &proposed->args);
    tell_text(telling, "workspace", proposed->workspace);
    tell_text(telling, "starts in", proposed->start);
    tell_text(telling, "session", proposed->session);
    tell_each(telling, "variable", &proposed->variables);
    tell_bundle(telling, "session /tmp", &proposed->tmp);
    list_each (host, &proposed->hosts)
        warn(telling, "asks for", "the host %s", *host);
    if (proposed->raises_limits)
        warn(telling, "asks for", "%s and %s of memory",
             duration_label(proposed->limits.timeout).text,
             size_label(proposed->limits.memory).text);
    list_each (input, &proposed->inputs)
        tell_change(telling, "input", input);
    tell_bundle(telling, "all inputs", &proposed->inputs_bundle);
    tell_each(telling, "withheld", &proposed->withheld);
    tell_content(telling, "context", FACT_TEXT, &proposed->context);
    tell_version(telling, &proposed->version);
}

static void add_value(struct buffer *out, const json_t *value)
{
    if (json_is_string(value))
        buffer_add(out, json_string_value(value), json_string_length(value));
    else
        json_write(out, value);
}

static void tell_settings(const struct step_source *telling, const json_t *started)
{
    struct buffer *out = &add_fact(telling, "settings", FACT_PLAIN)->text;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(started, "settings"), key, value) {
        buffer_format(out, "%s%s=", out->size ? " " : "", key);
        add_value(out, value);
    }
}

static void tell_approved(const struct step_source *telling, const struct vote *decided)
{
    tell_text(telling, "digest", decided->digest);
    list_each (host, &decided->hosts)
        warn(telling, "granted", "the host %s", *host);
    if (decided->keep)
        warn(telling, "granted", "its changes are kept without a second look");
    tell_limits(telling, &decided->limits);
    if (text_equal(json_member_text(telling->started, "time"), clock_label(decided->settings).text))
        tell_settings(telling, telling->started);
}

static void tell_observed(const struct step_source *telling, const struct run_report *report)
{
    list_each (seen, &report->observed) {
        struct buffer *out = &add_fact(telling, "observed", FACT_PLAIN)->text;
        buffer_format(out, "%s %s, %s", observed_kind_names[seen->kind], seen->target,
                      count_label(seen->count, "time").text);
        if (seen->allowed)
            buffer_format(out, ", allowed: sent %s, received %s", size_label(seen->bytes_sent).text,
                          size_label(seen->bytes_received).text);
    }
    if (report->unobserved)
        tell(telling, "observed", "its system calls were not watched");
    if (report->observed_dropped > 0)
        tell(telling, "observed", "and %" PRId64 " more", report->observed_dropped);
}

static void tell_finished(const struct step_source *telling, const struct finished *finished)
{
    const struct run_report *report = &finished->report;
    tell(telling, "used", "%s of CPU, %s of memory", duration_label(report->cpu_ms).text,
         size_label(report->peak_memory).text);
    list_each (alert, &finished->alerts)
        warn(telling, "alert", "%s", *alert);
    tell_observed(telling, report);
    tell_each(telling, "note", &finished->notes);
    tell_content(telling, "stdout", FACT_TEXT, &finished->out);
    tell_content(telling, "stderr", FACT_TEXT, &finished->err);
    if (report->dropped_bytes > 0)
        warn(telling, "dropped", "%s of output", size_label(report->dropped_bytes).text);
    list_each (change, &finished->changes)
        tell_change(telling, change_kind_names[change->kind], change);
    tell_content(telling, "changes", FACT_DIFF, &finished->patch);
}

/* Whatever the headline has not said, under the record's own keys. */
static void tell_members(const struct step_source *telling)
{
    static const char *const told[] = {"by",       "uid",   "login_uid", "message", "version",
                                       "settings", "blobs", "route",     NULL};
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)telling->record, key, value) {
        if (text_index(told, key) >= 0 || text_index(record_envelope_keys, key) >= 0)
            continue;
        if (!json_is_array(value))
            add_value(&add_fact(telling, key, FACT_PLAIN)->text, value);
        for (size_t i = 0; i < json_array_size(value); i++)
            add_value(&add_fact(telling, key, FACT_PLAIN)->text, json_array_get(value, i));
    }
    if (json_is_object(json_object_get(telling->record, "settings")))
        tell_settings(telling, telling->record);
}

void facts_tell(const struct step_source *telling)
{
    const struct story *story = telling->story;
    tell_actor(telling);
    switch (story ? story->last_event : EVENT_COUNT) {
    case EVENT_PROPOSED:
        tell_proposed(telling, &story->proposed);
        break;
    case EVENT_EDITED:
        tell_content(telling, "edit", FACT_DIFF, &story->edited.diff);
        tell_version(telling, &story->edited.version);
        break;
    case EVENT_APPROVED:
        tell_approved(telling, story_vote(story, QUESTION_RUN));
        break;
    case EVENT_FINISHED:
        tell_finished(telling, &story->finished);
        break;
    default:
        tell_members(telling);
    }
}
