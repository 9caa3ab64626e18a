#include <inttypes.h>
#include <string.h>

#include "engine/base/diff/diff.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/model/statement.h"
#include "tui/cli/listing.h"
#include "tui/cli/operator.h"
#include "tui/render.h"

struct show_options {
    bool json;
    bool patch;
    char *file;
    enum question statement;
};

static const struct schema options_schema = SCHEMA(show_options,
    FIELD(show_options, json, FIELD_BOOL, .help = "print the result, with the script, as JSON"),
    FIELD(show_options, patch, FIELD_BOOL, .help = "print only its changes, for patch -p1"),
    FIELD(show_options, file, FIELD_STRING, .value_name = "PATH",
          .help = "print only one changed file, as the run left it"),
    FIELD(show_options, statement, FIELD_CHOICE, .choices = question_names,
          .help = "print only the text that a digest is the SHA-256 of"));

/* All that `show` gathers. */
struct shown {
    struct control_reply detail;
    struct control_reply result;
    struct buffer patch;
};

static void shown_free(struct shown *shown)
{
    control_reply_free(&shown->detail);
    control_reply_free(&shown->result);
    buffer_free(&shown->patch);
}

static void print_fact(const char *label, const char *text)
{
    if (text && *text)
        print_line(stdout, "%-12s %s", label, text);
}

static void print_words(const char *label, const struct strings *words)
{
    OWNED_BUFFER struct buffer text = {0};
    list_each (word, words) {
        buffer_add_text(&text, text.size ? " " : "");
        text_add_quoted(&text, *word);
    }
    print_fact(label, text.data);
}

static void print_each(const char *label, const struct strings *lines)
{
    list_each (line, lines)
        print_fact(label, *line);
}

static void print_section(const char *title, const struct buffer *text)
{
    if (text->size > 0) {
        printf("\n%s\n", title);
        print_quoted(text);
    }
}

static void print_proposal(const struct detail *detail)
{
    const struct story *story = &detail->story;
    const struct proposed *proposed = &story->proposed;
    print_line(stdout, "%s  %s  %s", story->id, status_names[story->status], proposed->name);
    print_line(stdout, "%-12s %s%s, run by %s", "language", language_names[proposed->language],
               proposed->guessed ? " (a guess)" : "", proposed->interpreter ?: "nothing here");
    print_fact("says it is", proposed->agent);
    print_fact("user", proposed->uid < 0 ? "unknown" : user_label((uid_t)proposed->uid).text);
    print_fact("reason", proposed->reason);
    print_words("arguments", &proposed->args);
    list_each (input, &proposed->inputs)
        print_fact("input", input->after.type == FILE_FOLDER ? NULL : input->path);
    print_words("withheld", &proposed->withheld);
    print_words("wants hosts", &proposed->hosts);
    print_line(stdout, "%-12s %s, %s of memory%s", "limits",
               duration_label(proposed->limits.timeout).text,
               size_label(proposed->limits.memory).text,
               proposed->raises_limits ? " (more than this gate gives by itself)" : "");
    print_fact("starts in", proposed->start);
    print_fact("session", proposed->session);
    print_each("variable", &proposed->variables);
    print_words("prefixes", &detail->prefixes);
    print_fact("digest", story_version(story)->digest);
    print_fact("keep digest", story->changes_digest);
}

static void print_revision(const struct detail *detail)
{
    if (!detail->previous_id)
        return;
    OWNED_DIFF struct diff diff = diff_lines(buffer_text(&detail->previous), detail->previous.size,
                                             buffer_text(&detail->script), detail->script.size);
    OWNED_BUFFER struct buffer text = {0};
    diff_unified(&text, &diff, detail->previous_id, detail->story.id);
    print_section("Since the last version", &text);
}

static void print_outcome(const struct story *story, const struct result *result)
{
    const struct run_report *report = &result->report;
    if (!result->decided_by && !result->message)
        return;
    putchar('\n');
    print_fact("decided by", result->decided_by);
    print_words("granted", &story_vote(story, QUESTION_RUN)->hosts);
    print_fact("message", result->message);
    if (report->stop_reason != STOP_NONE)
        print_line(stdout, "%-12s %s, status %" PRId64 ", after %s (%s of CPU, %s of memory)",
                   "ended", stop_reason_names[report->stop_reason], report->exit_code,
                   duration_label(report->wall_ms).text, duration_label(report->cpu_ms).text,
                   size_label(report->peak_memory).text);
    list_each (seen, &report->observed)
        print_line(stdout, "%-12s %s %s (%" PRId64 ")", "observed", observed_kind_names[seen->kind],
                   seen->target, seen->count);
    if (report->unobserved)
        print_fact("observed", "its system calls were not watched");
    print_each("alert", &story->finished.alerts);
    print_each("note", &result->notes);
}

static void print_changes(const struct story *story, const struct result *result)
{
    if (result->changes.count > 0)
        printf("\nChanges (%s)\n", changes_status_names[result->changes_status]);
    list_each (change, &result->changes) {
        print_line(stdout, "  %-10s %s%s%s%s", change_kind_names[change->kind], change->from ?: "",
                   change->from ? " -> " : "", change->path,
                   change->after.type == FILE_FOLDER ? "/" : "");
        print_fact("", change->group);
        print_fact("  ! look", change->warning);
        print_fact("  ! skipped", change->skipped);
    }
    print_each("conflict", &result->conflicts);
    print_each("not kept", &result->not_kept);
    print_fact("not applied",
               story->last_event == EVENT_NOT_APPLIED ? story->not_applied.message : NULL);
}

static void print_groups(const struct changes *changes)
{
    list_each (change, changes) {
        if (change->group)
            print_section("Repository", &(struct buffer){change->group, strlen(change->group)});
    }
}

static void print_shown(const struct shown *shown)
{
    const struct detail *detail = &shown->detail.detail;
    const struct result *result = &shown->result.result;
    print_proposal(detail);
    print_section("Context", &detail->context);
    puts("\nScript");
    print_script(&detail->script, &story_version(&detail->story)->flags);
    print_revision(detail);
    print_section("The operator's edit", &result->edit);
    print_outcome(&detail->story, result);
    print_section("Output", &detail->out);
    print_section("Errors", &detail->err);
    print_changes(&detail->story, result);
    print_groups(&detail->story.finished.changes);
    print_section("Patch", &shown->patch);
}

static const struct schema extras = SCHEMA(detail,
    FIELD_NAMED("code", detail, script, FIELD_BYTES),
    FIELD(detail, context, FIELD_BYTES),
    FIELD(detail, revision, FIELD_NUMBER),
    FIELD(detail, previous_id, FIELD_STRING),
    FIELD(detail, prefixes, FIELD_STRINGS),
    FIELD_NAMED("changes_digest", detail, story.changes_digest, FIELD_STRING),
    FIELD_NAMED("votes", detail, story.votes, FIELD_LIST, .schema = &vote_schema),
    FIELD_NAMED("alerts", detail, story.finished.alerts, FIELD_STRINGS));

/* The result, and the proposal's own keys where the result has none of that name. */
static json_t *shown_json(const struct shown *shown)
{
    const struct detail *detail = &shown->detail.detail;
    json_t *object = schema_to_json(&result_schema, &shown->result.result);
    json_object_update_missing_new(object, schema_to_json(&extras, detail));
    json_object_update_missing_new(object,
                                   schema_to_json(&proposed_schema, &detail->story.proposed));
    json_object_del(object, "script");
    return object;
}

static bool fetch_file(struct control_client *client, const struct control_request *request,
                       struct buffer *bytes, struct error *error)
{
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    OWNED_FD int file = -1;
    return control_client_ask(client, request, &reply, &file, error) &&
           fd_read_all(file, SIZE_MAX, bytes, error);
}

/* Exact bytes for a program, rendered ones for a terminal. */
static bool print_file(struct control_client *client, const struct control_request *request,
                       struct error *error)
{
    OWNED_BUFFER struct buffer bytes = {0};
    if (!fetch_file(client, request, &bytes, error))
        return false;
    if (!isatty(STDOUT_FILENO))
        return fd_write_all(STDOUT_FILENO, bytes.data, bytes.size, error);
    print_block(stdout, bytes.data, bytes.size);
    return true;
}

/* The script and the digest must come from the same moment, or an edit could slip between them. */
static bool gather(struct control_client *client, char *id, struct shown *shown,
                   struct error *error)
{
    const struct story *story = &shown->detail.detail.story;
    const struct result *result = &shown->result.result;
    do {
        shown_free(shown);
        if (!control_client_ask(client, &(struct control_request){OPERATION_SHOW, id},
                                &shown->detail, NULL, error) ||
            !control_client_ask(client, &(struct control_request){OPERATION_RESULT, id},
                                &shown->result, NULL, error))
            return false;
    } while (!text_equal(result->digest, story_version(story)->digest) ||
             result->status != story->status);
    return true;
}

/* It is ASCII, with every control character but DEL escaped. */
static bool print_statement(const struct story *story, enum question question, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    statement_write(&text, story, question);
    if (!text_equal(hash_bytes(text.data, text.size).hex, story_digest(story, question)))
        return error_set(error, "%s has no statement for a %s", story->id,
                         question_names[question]);
    return fd_write_all(STDOUT_FILENO, text.data, text.size, error);
}

static bool show(struct control_client *client, char *id, const struct show_options *options,
                 struct error *error)
{
    struct control_request patch = {OPERATION_PATCH, id};
    if (options->patch)
        return print_file(client, &patch, error);
    OWNED_MEMORY char *path = options->file ? path_tidy(options->file) : NULL;
    if (path)
        return print_file(
            client, &(struct control_request){OPERATION_FILE, id, .text = path, .side = SIDE_AFTER},
            error);
    OWNED(shown_free) struct shown shown = {0};
    if (!gather(client, id, &shown, error))
        return false;
    if (options->statement)
        return print_statement(&shown.detail.detail.story, options->statement, error);
    if (options->json) {
        print_json(shown_json(&shown));
        return true;
    }
    if (shown.result.result.status == STATUS_HELD &&
        !fetch_file(client, &patch, &shown.patch, error))
        return false;
    print_shown(&shown);
    OWNED_CONTROL_REPLY struct control_reply noted = {0};
    return control_client_ask(client, &(struct control_request){OPERATION_SEEN, id}, &noted, NULL,
                              error);
}

static int run(const struct invocation *invocation, struct error *error)
{
    OWNED_OPERATOR struct operator_client gate = {0};
    bool shown = operator_connect(&gate, invocation, error) &&
                 show(gate.client, invocation->operands.items[0], invocation->options, error);
    return shown ? 0 : -1;
}

const struct command command_show = {
    .name = "show",
    .operands = "ID",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Show a proposal: its script, flags, output and changes",
    .options = &options_schema,
    .run = run,
};
