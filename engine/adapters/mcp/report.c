#include "engine/adapters/mcp/report.h"

#include <string.h>
#include <sys/param.h>

#include "engine/base/bundle/bundle.h"

/* In bytes of JSON. Clients cut a tool's result off at about 25,000 tokens. */
enum {
    SENTENCE_BUDGET = 2000,
    SUMMARY_BUDGET = 4000,
    LIST_BUDGET = 2500,
    FILES_BUDGET = 16000,
    PART_BUDGET = 32000,
    EXCERPT_BUDGET = 16000,
};

enum { LONGEST_SEQUENCE = 4 }; /* in UTF-8 */

/* A control is spelled \u0001. A stray byte becomes three; a real character is a little cheaper. */
static size_t cost_of(unsigned char byte)
{
    if (byte == '\n' || byte == '\t' || byte == '"' || byte == '\\' || byte >= 0x80)
        return 2;
    return byte < ' ' ? 6 : 1;
}

static bool continues_character(char byte)
{
    return (byte & 0xC0) == 0x80;
}

/* How many of the first bytes fit, ending between characters. */
static size_t budget_head(const char *data, size_t size, size_t budget)
{
    size_t end = 0;
    while (end < size && cost_of(data[end]) <= budget)
        budget -= cost_of(data[end++]);
    for (int i = 1; i < LONGEST_SEQUENCE && end > 0 && end < size; i++)
        end -= continues_character(data[end]);
    return end;
}

/* Where the last bytes that fit begin. */
static size_t tail_start(const char *data, size_t size, size_t budget)
{
    size_t start = size;
    while (start > 0 && cost_of(data[start - 1]) <= budget)
        budget -= cost_of(data[--start]);
    for (int i = 1; i < LONGEST_SEQUENCE && start < size; i++)
        start += continues_character(data[start]);
    return start;
}

/* Adds the text, or else its two ends and a line that says what lay between. */
static void budget_add_ends(struct buffer *out, const char *data, size_t size, size_t budget)
{
    if (budget_head(data, size, budget) == size) {
        buffer_add(out, data, size);
        return;
    }
    size_t head = budget_head(data, size, budget / 2);
    size_t tail = tail_start(data, size, budget / 2);
    buffer_add(out, data, head);
    buffer_format(out, "\n[%zu bytes left out, from offset %zu]\n", tail - head, head);
    buffer_add(out, data + tail, size - tail);
}

void mcp_add_excerpt(struct buffer *out, const char *data, size_t size)
{
    budget_add_ends(out, data, size, EXCERPT_BUDGET);
}

static json_t *budget_json(const struct buffer *text, size_t budget)
{
    OWNED_BUFFER struct buffer ends = {0};
    budget_add_ends(&ends, buffer_text(text), text->size, budget);
    return json_text_sized(ends.data, ends.size);
}

/* Takes the item, and appends it if what is left of the budget pays for it. */
static bool budget_append(json_t *list, json_t *item, size_t *budget)
{
    size_t cost = json_dumpb(item, NULL, 0, JSON_COMPACT) + 1;
    if (cost > *budget) {
        json_decref(item);
        return false;
    }
    *budget -= cost;
    json_array_append_new(list, item);
    return true;
}

/* Base64 takes a model about twice the tokens that text of its length does. */
enum { BASE64_COST = 3 };

static bool is_text(const char *data, size_t size)
{
    return !memchr(data, '\0', size) && text_is_utf8(data, size);
}

/* Sets as much of the bytes as fits, and returns how many that is. */
static size_t set_content(json_t *file, const char *data, size_t size, size_t budget)
{
    size_t fitting = budget_head(data, size, budget);
    if (is_text(data, fitting)) {
        json_object_set_new(file, "content", json_stringn_nocheck(data, fitting));
        return fitting;
    }
    fitting = MIN(size, budget / BASE64_COST);
    OWNED_BUFFER struct buffer encoded = {0};
    text_add_base64(&encoded, data, fitting);
    json_object_set_new(file, "content_base64", json_string(buffer_text(&encoded)));
    return fitting;
}

static json_t *describe(const struct bundle_entry *entry)
{
    json_t *file = json_pack("{so}", "path", json_text(entry->path));
    if (entry->type == FILE_SYMLINK)
        json_object_set_new(file, "link_to", json_text(entry->target));
    else
        json_object_set_new(file, "size", json_integer(entry->size));
    return file;
}

/* Spends from the budget if the whole file fits. */
static bool add_content(json_t *file, int bundle, const struct bundle_entry *entry, size_t *budget,
                        struct error *error)
{
    OWNED_BUFFER struct buffer bytes = {0};
    if (entry->size > (int64_t)*budget)
        return true;
    if (!bundle_read(bundle, entry, *budget, &bytes, error))
        return false;
    OWNED_JSON json_t *content = json_object();
    if (set_content(content, buffer_text(&bytes), bytes.size, *budget) == bytes.size) {
        size_t cost = MAX(json_dumpb(content, NULL, 0, JSON_COMPACT),
                          json_object_get(content, "content") ? 0 : bytes.size * BASE64_COST);
        *budget -= MIN(*budget, cost);
        json_object_update(file, content);
    }
    return true;
}

/* Adds "files": as many as fit the budget, each whole or else without content. */
static bool add_files(json_t *report, int bundle, size_t budget, struct strings *sentences,
                      struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    if (!bundle_list(bundle, &entries, error))
        return false;
    json_t *files = json_array();
    json_object_set_new(report, "files", files);
    size_t names_budget = budget / 4;
    size_t incomplete = 0;
    list_each (entry, &entries) {
        if (entry->type != FILE_REGULAR && entry->type != FILE_SYMLINK)
            continue;
        OWNED_JSON json_t *file = describe(entry);
        bool is_listed = budget_append(files, json_incref(file), &names_budget);
        if (is_listed && entry->type == FILE_REGULAR &&
            !add_content(file, bundle, entry, &budget, error))
            return false;
        incomplete += !is_listed || (entry->type == FILE_REGULAR && json_object_size(file) == 2);
    }
    if (incomplete > 0)
        strings_add_owned(sentences, text_format("%zu of the kept files did not fit here. To read "
                                                 "one, call wait_for_result with `file`.",
                                                 incomplete));
    return true;
}

/* `data` is what stands at `offset`, up to the end or at least more than the budget. */
static json_t *new_part(const char *data, size_t size, int64_t offset, int64_t total, size_t budget)
{
    json_t *part = json_pack("{sI sI}", "size", (json_int_t)total, "offset", (json_int_t)offset);
    int64_t next = offset + (int64_t)set_content(part, data, size, budget);
    if (next < total)
        json_object_set_new(part, "next_offset", json_integer(next));
    return part;
}

static json_t *bytes_part(const struct buffer *bytes, int64_t offset, size_t budget)
{
    offset = MIN(offset, (int64_t)bytes->size);
    return new_part(buffer_text(bytes) + offset, bytes->size - offset, offset, (int64_t)bytes->size,
                    budget);
}

static const struct bundle_entry *find_file(const struct bundle_entries *entries, const char *path)
{
    const struct bundle_entry *found = NULL;
    list_each (entry, entries)
        if (entry->type == FILE_REGULAR && text_equal(entry->path, path))
            found = entry;
    return found;
}

static json_t *file_part(int bundle, const char *path, int64_t offset, size_t budget,
                         struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    if (bundle >= 0 && !bundle_list(bundle, &entries, error))
        return NULL;
    const struct bundle_entry *entry = find_file(&entries, path);
    if (!entry) {
        error_format(error,
                     "\"%.200s\" is not among the files that this run returned (with a workspace, "
                     "kept files are in the workspace instead)",
                     path);
        return NULL;
    }
    offset = MIN(offset, entry->size);
    OWNED_BUFFER struct buffer bytes = {0};
    if (!bundle_read_part(bundle, entry, offset, budget + 1, &bytes, error))
        return NULL;
    json_t *part = new_part(buffer_text(&bytes), bytes.size, offset, entry->size, budget);
    json_object_set_new(part, "path", json_text(path));
    return part;
}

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
        if (status_is_final(result->status) &&
            budget_head(bytes->data, bytes->size, stream_budgets[stream]) < bytes->size)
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

static json_t *scratch_at(const struct result *result, size_t index)
{
    return json_text(result->scratch.items[index]);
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
        {"scratch", result->scratch.count, scratch_at},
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
    if (result->queued)
        json_object_set_new(report, "queued", json_true());
    if (result->draft_changes > 0)
        json_object_set_new(report, "draft_changes", json_integer(result->draft_changes));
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
    if (files >= 0 && !add_files(report, files, FILES_BUDGET, &sentences, error))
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
        query->file ? file_part(files, query->file, query->offset, PART_BUDGET, error)
                    : bytes_part(stream_of(result, query->stream), query->offset, PART_BUDGET);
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
