/* All that is known about a proposal but its script, and what its sandbox allows. */
#include <inttypes.h>

#include "engine/base/file.h"
#include "tui/console/state.h"
#include "tui/console/views/facts.h"
#include "tui/phrase.h"

static const char *const routes[] = {
    [ROUTE_CLIENT] = "through signoff's own client",
    [ROUTE_JSON] = "as JSON on the pipe",
    [ROUTE_RAW] = "as a raw script on the pipe",
};

static void add_field(struct document *document, const char *label, const char *value)
{
    if (!value)
        return;
    document_field(document, STYLE_FAINT, label);
    document_write(document, STYLE_PLAIN, "%s", value);
}

static void add_origin(struct document *document, const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    add_field(document, "Language", language_names[proposed->language]);
    document_write(document, STYLE_YELLOW, "%s", proposed->guessed ? " (a guess)" : "");
    if (proposed->interpreter)
        document_write(document, STYLE_PLAIN, ", run by %s", proposed->interpreter);
    add_field(document, "Sent", phrase_time(story->proposed_at).text);
    document_write(document, STYLE_PLAIN, ", %s", routes[proposed->route]);
    if (proposed->uid >= 0)
        document_write(document, STYLE_PLAIN, ", by user %s",
                       user_label((uid_t)proposed->uid).text);
    add_field(document, "Editor",
              story->edited.actor.kind ? actor_label(&story->edited.actor).text : NULL);
    add_field(document, "Id", story->id);
    add_field(document, "Digest", story_version(story)->digest);
}

static void add_sandbox(struct document *document, const struct summary *summary,
                        const struct limits *limits)
{
    document_heading(document, "The sandbox, apart from any grant above");
    list_each (sentence, &summary->sandbox)
        document_item(document, STYLE_PLAIN, theme_sign(SIGN_DOT), *sentence);
    document_item(document, STYLE_PLAIN, theme_sign(SIGN_DOT), "This run's limits: ");
    document_write(document, STYLE_PLAIN,
                   "%s, %s of memory, %s of disk, %s of output, %" PRId64 " processes, %s.",
                   duration_label(limits->timeout).text, size_label(limits->memory).text,
                   size_label(limits->disk).text, size_label(limits->output).text,
                   limits->processes, phrase_count((size_t)limits->cpus, "CPU").text);
}

static void build(struct console *console, struct document *document)
{
    const struct detail *detail = &console->selection.detail;
    const struct story *story = &detail->story;
    facts_add_state(document, story);
    add_field(document, "Name", story->proposed.name);
    facts_add_request(document, story, &console->summary, true);
    add_origin(document, story);
    add_sandbox(document, &console->summary, &story->proposed.limits);
    if (console->summary.modes.count > 0)
        document_heading(document, "Settings that are not the default");
    list_each (mode, &console->summary.modes)
        document_item(document, STYLE_YELLOW, theme_sign(SIGN_DOT), *mode);
    if (detail->context.size > 0) {
        document_heading(document, "The context that the agent gave");
        document_field(document, STYLE_PLAIN, "");
        document_add_paragraphs(document, detail->context.data, detail->context.size);
    }
}

const struct view view_info = {.title = "info", .build = build};
