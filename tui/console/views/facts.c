#include "tui/console/views/facts.h"

#include <string.h>

#include "tui/phrase.h"
#include "tui/render.h"

enum { REASON_BYTES = 240, REASON_LINES = 3, NAMES_LISTED = 6 }; /* where the heading is brief */

static void add_verdict(struct document *document, unsigned style, enum sign sign, const char *what,
                        const struct actor *actor, const char *message)
{
    document_item(document, style, theme_sign(sign), what);
    if (actor && actor->kind)
        document_write(document, STYLE_PLAIN, " by %s", actor_label(actor).text);
    if (message)
        document_write(document, STYLE_PLAIN, ": %s", message);
}

static void add_ending(struct document *document, const struct story *story)
{
    const struct run_report *report = &story->finished.report;
    bool is_good = report->exit_code == 0;
    add_verdict(document, is_good ? STYLE_GREEN : STYLE_DANGER, is_good ? SIGN_GOOD : SIGN_BAD,
                phrase_ending(report).text,
                report->stop_reason == STOP_CANCELLED ? &story->cancelled.actor : NULL, NULL);
    document_write(document, STYLE_FAINT, " after %s %s approved by %s",
                   phrase_duration(report->wall_ms).text, theme_sign(SIGN_DOT),
                   actor_label(story_decider(story)).text);
    list_each (alert, &story->finished.alerts) {
        document_say(document, STYLE_DANGER | STYLE_REVERSE, " ALERT ");
        document_write(document, STYLE_PLAIN, " ");
        document_hang(document);
        document_write(document, STYLE_DANGER, "%s", *alert);
    }
}

void facts_add_state(struct document *document, const struct story *story)
{
    const struct vote *decided = story_vote(story, QUESTION_RUN);
    switch (story->status) {
    case STATUS_PENDING:
        break;
    case STATUS_RUNNING:
        add_verdict(document, STYLE_CYAN, SIGN_POINTER, "Running, approved", &decided->actor, NULL);
        break;
    case STATUS_HELD:
    case STATUS_DONE:
        add_ending(document, story);
        break;
    case STATUS_REJECTED:
        add_verdict(document, STYLE_DANGER, SIGN_BAD, "Rejected", &decided->actor,
                    decided->message);
        break;
    case STATUS_WITHDRAWN:
        add_verdict(document, STYLE_CAUTION, SIGN_BAD, "Withdrawn", &story->dropped.actor,
                    story->dropped.message);
        break;
    case STATUS_EXPIRED:
        add_verdict(document, STYLE_CAUTION, SIGN_BAD, "Expired", NULL, story->dropped.message);
        break;
    case STATUS_ERROR:
        add_verdict(document, STYLE_DANGER, SIGN_BAD, "The gate failed", NULL,
                    story->failed.message);
        break;
    }
}

static void add_reason(struct document *document, const char *reason, bool whole)
{
    size_t size = strlen(reason);
    size_t shown = 0;
    for (int lines = 1; shown < size && (whole || shown < REASON_BYTES);) {
        if (reason[shown] == '\n' && ++lines > REASON_LINES && !whole)
            break;
        shown += render_glyph(reason + shown, size - shown).size;
    }
    document_field(document, STYLE_FAINT, "Reason");
    document_add_paragraphs(document, reason, shown);
    if (shown < size)
        document_write(document, STYLE_FAINT, "%s (i shows the rest)", theme_sign(SIGN_MORE));
}

static void add_words(struct document *document, const char *label, const struct strings *words)
{
    OWNED_BUFFER struct buffer text = {0};
    list_each (word, words) {
        buffer_add_text(&text, text.size > 0 ? " " : "");
        text_add_quoted(&text, *word);
    }
    if (text.size == 0)
        return;
    document_field(document, STYLE_FAINT, label);
    document_add(document, STYLE_PLAIN, text.data, text.size);
}

static void add_inputs(struct document *document, const struct changes *inputs, bool whole)
{
    size_t count = 0;
    list_each (input, inputs) {
        if (input->after.type == FILE_FOLDER || (++count > NAMES_LISTED && !whole))
            continue;
        if (count == 1 || whole)
            document_field(document, STYLE_FAINT, count == 1 ? "Inputs" : "");
        document_write(document, STYLE_PLAIN, "%s%s", count == 1 || whole ? "" : ", ", input->path);
        if (input->after.target)
            document_write(document, STYLE_FAINT, " (a link to %s)", input->after.target);
        else
            document_write(document, STYLE_FAINT, " (%s)", phrase_size(input->after.size).text);
    }
    if (count > NAMES_LISTED && !whole)
        document_write(document, STYLE_FAINT, " and %zu more (i lists them)", count - NAMES_LISTED);
}

static void add_session(struct document *document, const struct proposed *proposed, bool whole)
{
    bool is_usual = text_equal(proposed->start, proposed->workspace) || !proposed->workspace;
    if (proposed->session) {
        document_field(document, STYLE_FAINT, "Session");
        document_write(document, STYLE_PLAIN, "%s", proposed->session);
        if (proposed->tmp.size > 0)
            document_write(document, STYLE_FAINT, " (its /tmp holds %s)",
                           phrase_size(proposed->tmp.size).text);
    }
    if (proposed->start && (whole || proposed->session || !is_usual)) {
        OWNED_MEMORY char *start = phrase_path(proposed->start);
        document_field(document, STYLE_FAINT, "Folder");
        document_write(document, STYLE_PLAIN, "%s", start);
    }
    list_each (variable, &proposed->variables) {
        document_field(document, STYLE_FAINT,
                       variable == proposed->variables.items ? "Exported" : "");
        document_write(document, STYLE_PLAIN, "%s", *variable);
    }
}

void facts_add_grants(struct document *document, const struct story *story,
                      const struct summary *summary)
{
    const struct proposed *proposed = &story->proposed;
    bool was_approved = story_vote(story, QUESTION_RUN)->in_favour;
    list_each (host, &proposed->hosts) {
        bool is_refused = was_approved &&
                          !strings_contain(&story_vote(story, QUESTION_RUN)->hosts, *host);
        document_field(document, STYLE_CAUTION, is_refused ? "Refused" : "Grant");
        document_write(document, STYLE_YELLOW, "network access to %s", *host);
    }
    if (proposed->raises_limits && proposed->limits.timeout > summary->limits.timeout) {
        document_field(document, STYLE_CAUTION, "Grant");
        document_write(document, STYLE_YELLOW, "a time limit of %s, up from %s",
                       duration_label(proposed->limits.timeout).text,
                       duration_label(summary->limits.timeout).text);
    }
    if (proposed->raises_limits && proposed->limits.memory > summary->limits.memory) {
        document_field(document, STYLE_CAUTION, "Grant");
        document_write(document, STYLE_YELLOW, "a memory limit of %s, up from %s",
                       size_label(proposed->limits.memory).text,
                       size_label(summary->limits.memory).text);
    }
}

void facts_add_request(struct document *document, const struct story *story,
                       const struct summary *summary, bool whole)
{
    const struct proposed *proposed = &story->proposed;
    facts_add_grants(document, story, summary);
    if (proposed->agent) {
        document_field(document, STYLE_FAINT, "Agent");
        document_write(document, STYLE_PLAIN, "%s", proposed->agent);
        document_write(document, STYLE_FAINT, " (its own claim)");
    }
    if (proposed->reason)
        add_reason(document, proposed->reason, whole);
    add_words(document, "Args", &proposed->args);
    add_inputs(document, &proposed->inputs, whole);
    if (whole)
        add_words(document, "Withheld", &proposed->withheld);
    add_session(document, proposed, whole);
}

void facts_end(struct document *document, const char *caption)
{
    if (document->lines.count > 0 || caption)
        document_line(document, LINE_RULE);
    if (caption)
        document_write(document, STYLE_FAINT, "%s ", caption);
    document->body = document->text.size + 1;
}
