/* A proposal's description: whole in the info view, and in part at the head of the others. */
#include <string.h>

#include "tui/console/state.h"
#include "tui/console/widgets/row_list.h"
#include "tui/phrase.h"
#include "tui/render.h"

enum { PROSE_BYTES = 240, PROSE_LINES = 3 }; /* where the heading is brief */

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

struct titles info_titles(const struct console *console)
{
    struct titles titles = {0};
    list_each (row, &console->queue)
        titles_add(&titles, row->id, row->name);
    return titles;
}

void info_add_state(struct document *document, const struct console *console)
{
    const struct story *story = &console->selection.detail.story;
    const struct row *row = row_list_find(&console->queue, story->id);
    const struct vote *decided = story_vote(story, QUESTION_RUN);
    switch (story->status) {
    case STATUS_PENDING:
        break;
    case STATUS_RUNNING:
        add_verdict(document, STYLE_CYAN, SIGN_POINTER,
                    row && row->queued ? "Queued for its turn, approved" : "Running, approved",
                    &decided->actor, NULL);
        break;
    case STATUS_HELD:
    case STATUS_DONE:
        if (!story->is_gathered)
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

/* How much of some prose a brief heading shows. */
static size_t abridged_size(const struct buffer *text)
{
    size_t shown = 0;
    for (int lines = 1; shown < text->size && shown < PROSE_BYTES;) {
        if (text->data[shown] == '\n' && ++lines > PROSE_LINES)
            break;
        shown += render_glyph(text->data + shown, text->size - shown).size;
    }
    return shown;
}

static void add_fact(struct document *document, const struct fact *fact, bool whole)
{
    static const unsigned styles[] = {
        [FACT_PLAIN] = STYLE_PLAIN, [FACT_GRANT] = STYLE_YELLOW, [FACT_WARNING] = STYLE_RED};
    const char *text = buffer_text(&fact->text);
    size_t size = fact->is_prose && !whole ? abridged_size(&fact->text) : fact->text.size;
    size_t aside = fact->aside ?: size;
    OWNED_MEMORY char *path = fact->is_path ? phrase_path(text) : NULL;
    document_field(document, fact->weight ? styles[fact->weight] | STYLE_BOLD : STYLE_FAINT,
                   fact->label);
    if (fact->is_prose)
        document_add_paragraphs(document, text, aside);
    else if (path)
        document_write(document, STYLE_PLAIN, "%s", path);
    else
        document_add(document, styles[fact->weight], text, aside);
    document_add(document, STYLE_FAINT, text + aside, size - aside);
    if (size < fact->text.size)
        document_write(document, STYLE_FAINT, "%s (i shows the rest)", theme_sign(SIGN_MORE));
}

static void add_description(struct document *document, const struct description *description)
{
    list_each (fact, description)
        add_fact(document, fact, true);
}

void info_add_heading(struct document *document, const struct story *story, bool only_grants)
{
    OWNED_DESCRIPTION struct description description = {0};
    describe_proposal(&description, story);
    list_each (fact, &description)
        if (only_grants ? fact->weight == FACT_GRANT : fact->is_brief)
            add_fact(document, fact, false);
}

static void add_allowed_hosts(struct document *document, const struct summary *summary)
{
    list_each (host, &summary->allowed_hosts)
        document_say(document, STYLE_YELLOW, "Policy may grant network access to %s", *host);
}

void info_add_sandbox(struct document *document, const struct summary *summary)
{
    OWNED_DESCRIPTION struct description description = {0};
    describe_sandbox(&description, &summary->sandbox);
    add_description(document, &description);
    add_allowed_hosts(document, summary);
}

void info_end_heading(struct document *document, const char *caption)
{
    if (document->lines.count > 0 || caption)
        document_line(document, LINE_RULE);
    if (caption)
        document_write(document, STYLE_FAINT, "%s ", caption);
    document->body = document->text.size + 1;
}

static void build(struct console *console, struct document *document)
{
    const struct detail *detail = &console->selection.detail;
    OWNED_DESCRIPTION struct description proposal = {0};
    OWNED_TITLES struct titles titles = info_titles(console);
    OWNED_DESCRIPTION struct description outcome = {.titles = &titles};
    description_add(&proposal, FACT_PLAIN, "Id", "%s", detail->story.id);
    describe_proposal(&proposal, &detail->story);
    describe_outcome(&outcome, &detail->story);
    info_add_state(document, console);
    add_description(document, &proposal);
    if (outcome.count > 0)
        document_heading(document, "What became of it");
    add_description(document, &outcome);
    if (console->summary.modes.count > 0)
        document_heading(document, "Settings that are not the default");
    list_each (mode, &console->summary.modes)
        document_item(document, STYLE_YELLOW, theme_sign(SIGN_DOT), *mode);
    add_allowed_hosts(document, &console->summary);
    if (detail->context.size > 0) {
        document_heading(document, "The context that the agent gave");
        document_field(document, STYLE_PLAIN, "");
        document_add_paragraphs(document, detail->context.data, detail->context.size);
    }
}

const struct view view_info = {.title = "info", .build = build};
