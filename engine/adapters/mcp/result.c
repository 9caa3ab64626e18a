#include "engine/adapters/mcp/result.h"

#include <string.h>

#include "engine/adapters/mcp/budget.h"
#include "engine/adapters/mcp/files.h"

/* In bytes of JSON. Clients cut a tool's result off at about 25,000 tokens. */
enum {
    SENTENCE_BUDGET = 2000,
    SUMMARY_BUDGET = 4000,
    LIST_BUDGET = 2500,
    FILES_BUDGET = 16000,
    PART_BUDGET = 32000,
};

static const char *const stream_names[] = {"", "stdout", "stderr", "edit", NULL};
static const size_t stream_budgets[] = {0, 12000, 6000, 6000};

const struct schema mcp_query_schema = SCHEMA(mcp_query,
    FIELD(mcp_query, id, FIELD_STRING, .required = true),
    FIELD(mcp_query, file, FIELD_STRING),
    FIELD(mcp_query, stream, FIELD_CHOICE, .choices = stream_names),
    FIELD(mcp_query, offset, FIELD_NUMBER));

static const struct buffer *stream_of(const struct result *result, enum mcp_stream stream)
{
    return stream == MCP_STREAM_OUT   ? &result->out
           : stream == MCP_STREAM_ERR ? &result->err
                                      : &result->edit;
}

static bool has_run(const struct result *result)
{
    return result->report.exit_code >= 0;
}

static json_t *new_report(const char *id, enum status status)
{
    return json_pack("{ss so* ss}", "summary", "", "id", id ? json_text(id) : NULL, "status",
                     status_names[status]);
}

static void set_summary(json_t *report, const struct strings *sentences)
{
    OWNED_BUFFER struct buffer summary = {0};
    list_each (sentence, sentences) {
        buffer_add_text(&summary, summary.size > 0 ? "\n" : "");
        budget_add_ends(&summary, *sentence, strlen(*sentence), SENTENCE_BUDGET);
    }
    json_object_set_new(report, "summary", budget_json(&summary, SUMMARY_BUDGET));
}

static void add_streams(json_t *report, const struct result *result, struct strings *sentences)
{
    for (enum mcp_stream stream = MCP_STREAM_OUT; stream <= MCP_STREAM_EDIT; stream++) {
        const struct buffer *bytes = stream_of(result, stream);
        if (bytes->size == 0 && (stream == MCP_STREAM_EDIT || !has_run(result)))
            continue;
        json_object_set_new(report, stream_names[stream],
                            budget_json(bytes, stream_budgets[stream]));
        if (budget_head(bytes->data, bytes->size, stream_budgets[stream]) < bytes->size)
            strings_add_owned(sentences,
                              text_format("To read what was left out of %s, call wait_for_result "
                                          "with `stream` and `offset`.",
                                          stream_names[stream]));
    }
}

static json_t *flag_at(const struct result *result, size_t index)
{
    const struct flag *flag = &result->flags.items[index];
    return json_pack("{so ss ss sI so}", "rule", json_text(flag->rule), "category",
                     category_names[flag->category], "severity", severity_names[flag->severity],
                     "line", (json_int_t)flag->line, "message", json_text(flag->message));
}

static json_t *observation_at(const struct result *result, size_t index)
{
    return schema_to_json(&observation_schema, &result->report.observed.items[index]);
}

static json_t *change_at(const struct result *result, size_t index)
{
    const struct change *change = &result->changes.items[index];
    return json_pack("{so ss so* so*}", "path", json_text(change->path), "kind",
                     change_kind_names[change->kind], "from",
                     change->from ? json_text(change->from) : NULL, "skipped",
                     change->skipped ? json_text(change->skipped) : NULL);
}

static void add_lists(json_t *report, const struct result *result, struct strings *sentences)
{
    const struct {
        const char *key;
        size_t count;
        json_t *(*item_at)(const struct result *result, size_t index);
    } lists[] = {
        {"flags", result->flags.count, flag_at},
        {"observed", result->report.observed.count, observation_at},
        {"changes", result->changes.count, change_at},
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (lists[i].count == 0)
            continue;
        json_t *list = json_array();
        size_t budget = LIST_BUDGET;
        size_t shown = 0;
        while (shown < lists[i].count &&
               budget_append(list, lists[i].item_at(result, shown), &budget))
            shown++;
        json_object_set_new(report, lists[i].key, list);
        if (shown < lists[i].count)
            strings_add_owned(sentences, text_format("`%s` shows %zu of %zu.", lists[i].key, shown,
                                                     lists[i].count));
    }
}

static void add_facts(json_t *report, const struct result *result)
{
    if (result->decided_by && *result->decided_by)
        json_object_set_new(report, "decided_by", json_text(result->decided_by));
    if (result->message && *result->message)
        json_object_set_new(report, "message",
                            budget_json(&(struct buffer){result->message, strlen(result->message)},
                                        SENTENCE_BUDGET));
    if (has_run(result))
        json_object_update_new(
            report, json_pack("{sI ss ss}", "exit_code", (json_int_t)result->report.exit_code,
                              "stop_reason", stop_reason_names[result->report.stop_reason],
                              "changes_status", changes_status_names[result->changes_status]));
}

static void explain(const struct result *result, struct strings *sentences)
{
    if (result->report.stop_reason == STOP_EXIT)
        strings_add_owned(sentences, text_format("The script exited with status %d.",
                                                 (int)result->report.exit_code));
    result_explain(result, sentences);
    if (result->edit.size > 0)
        strings_add(sentences, "`edit` shows how their version differs from yours.");
    if (!status_is_final(result->status))
        strings_add(sentences, "This is not over: call wait_for_result with this id. Do not "
                               "propose it again.");
}

json_t *mcp_report(const struct result *result, int files, struct error *error)
{
    OWNED_JSON json_t *report = new_report(result->id, result->status);
    OWNED_STRINGS struct strings sentences = {0};
    explain(result, &sentences);
    add_facts(report, result);
    add_streams(report, result, &sentences);
    add_lists(report, result, &sentences);
    if (files >= 0 && !mcp_add_files(report, files, FILES_BUDGET, &sentences, error))
        return NULL;
    set_summary(report, &sentences);
    return take(report);
}

json_t *mcp_report_part(const struct result *result, int files, const struct mcp_query *query,
                        struct error *error)
{
    if (!status_is_final(result->status))
        return mcp_report(result, files, error);
    if (query->offset < 0) {
        error_format(error, "\"offset\" cannot be negative");
        return NULL;
    }
    OWNED_JSON json_t *part =
        query->file ? mcp_file_part(files, query->file, query->offset, PART_BUDGET, error)
                    : mcp_bytes_part(stream_of(result, query->stream), query->offset, PART_BUDGET);
    if (!part)
        return NULL;
    json_t *report = new_report(result->id, result->status);
    json_object_set_new(report, "summary",
                        json_string(json_object_get(part, "next_offset")
                                        ? "More follows: call again with next_offset as `offset`."
                                        : "This part reaches the end."));
    json_object_update(report, part);
    return report;
}

json_t *mcp_report_failure(const char *id, const char *cause)
{
    json_t *report = new_report(id, STATUS_ERROR);
    OWNED_MEMORY char *summary = text_format(
        "%s%s", cause, id ? ". Once it is back, wait_for_result tells how this id stands." : "");
    json_object_set_new(report, "summary", json_text(summary));
    return report;
}

bool mcp_is_setback(const struct result *result, const json_t *report)
{
    bool is_part = json_object_get(report, "size") != NULL;
    bool changes_were_lost = result->changes_status == CHANGES_DISCARDED ||
                             result->changes_status == CHANGES_REFUSED ||
                             result->changes_status == CHANGES_CONFLICT;
    return !is_part && status_is_final(result->status) &&
           (result_exit_status(result) != 0 || changes_were_lost);
}
