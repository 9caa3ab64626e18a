/* `signoff show`. One reply holds the script and its digest, so no edit can slip between them. */
#include <string.h>

#include "engine/base/diff/diff.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/model/statement.h"
#include "tui/cli/operator.h"
#include "tui/description.h"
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

static void print_section(const char *title, const struct buffer *text)
{
    if (text->size > 0) {
        printf("\n%s\n", title);
        description_print_body(text, NULL);
    }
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

/* What the queue knows beyond a detail. */
struct queue_facts {
    struct titles titles;
    bool is_queued;
};

static void queue_facts_free(struct queue_facts *facts)
{
    titles_free(&facts->titles);
}

static bool ask_queue(struct control_client *client, const struct story *story,
                      struct queue_facts *facts, struct error *error)
{
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    if (story->status != STATUS_RUNNING && !(story_draft(story) && story->changes_digest))
        return true;
    if (!control_client_ask(client, &(struct control_request){OPERATION_LIST}, &reply, NULL, error))
        return false;
    list_each (row, &reply.rows) {
        titles_add(&facts->titles, row->id, row->name);
        facts->is_queued |= row->queued && text_equal(row->id, story->id);
    }
    return true;
}

static void print_detail(const struct detail *detail, const struct queue_facts *facts,
                         const struct buffer *patch)
{
    const struct story *story = &detail->story;
    OWNED_DESCRIPTION struct description proposal = {0};
    OWNED_DESCRIPTION struct description outcome = {.titles = &facts->titles};
    describe_proposal(&proposal, story);
    list_each (prefix, &detail->prefixes)
        description_add(&proposal, FACT_PLAIN, "Prefix", "%s", *prefix);
    describe_outcome(&outcome, story);

    print_line(stdout, "%s  %s  %s", story->id,
               facts->is_queued ? "queued" : status_names[story->status], story->proposed.name);
    description_print(&proposal);
    print_section("Context", &detail->context);
    if (!story->is_gathered)
        puts("\nScript");
    description_print_body(&detail->script, &story_version(story)->flags);
    print_revision(detail);
    print_section("The operator's edit", &detail->edit);
    if (outcome.count > 0)
        putchar('\n');
    description_print(&outcome);
    print_section("Output", &detail->out);
    print_section("Errors", &detail->err);
    print_section("Patch", patch);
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

/* A detail's text is not the content while the script runs, or once the content has been pruned. */
static void add_content(struct result *result, struct buffer *out, const struct content *content,
                        const struct buffer *text)
{
    if (text_equal(hash_bytes(buffer_text(text), text->size).hex, content->sha256)) {
        buffer_add(out, buffer_text(text), text->size);
    } else if (content->sha256 && text->size > 0) {
        const char *why = text->data + 1;
        strings_add_owned(&result->notes, text_format("Part of this result is missing: %.*s.",
                                                      (int)strcspn(why, "]"), why));
    }
}

/* The result, and the proposal's own keys where the result has none of that name. */
static json_t *detail_json(const struct detail *detail, bool is_queued)
{
    const struct story *story = &detail->story;
    OWNED_RESULT struct result result = {0};
    story_result(story, &result);
    add_content(&result, &result.edit, &story->edited.diff, &detail->edit);
    add_content(&result, &result.out, &story->finished.out, &detail->out);
    add_content(&result, &result.err, &story->finished.err, &detail->err);
    json_t *object = schema_to_json(&result_schema, &result);
    json_object_update_missing_new(object, schema_to_json(&extras, detail));
    json_object_update_missing_new(object, schema_to_json(&proposed_schema, &story->proposed));
    json_object_del(object, "script");
    operator_annotate(object, story->is_gathered ? ENTRY_CHANGES : ENTRY_SCRIPT, is_queued);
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

static bool print_file(struct control_client *client, const struct control_request *request,
                       struct error *error)
{
    OWNED_BUFFER struct buffer bytes = {0};
    return fetch_file(client, request, &bytes, error) && print_bytes(stdout, &bytes, error);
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
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    const struct detail *detail = &reply.detail;
    if (!control_client_ask(client, &(struct control_request){OPERATION_SHOW, id}, &reply, NULL,
                            error))
        return false;
    if (options->statement)
        return print_statement(&detail->story, options->statement, error);
    OWNED(queue_facts_free) struct queue_facts facts = {0};
    if (!ask_queue(client, &detail->story, &facts, error))
        return false;
    if (options->json) {
        print_json(detail_json(detail, facts.is_queued));
        return true;
    }
    OWNED_BUFFER struct buffer changes = {0};
    patch.digest = detail->story.changes_digest; /* a draft may have moved on already */
    if (detail->story.status == STATUS_HELD && !fetch_file(client, &patch, &changes, error))
        return false;
    print_detail(detail, &facts, &changes);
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
    .summary = "Show a proposal: its script, flags, output and changes",
    .options = &options_schema,
    .run = run,
};
