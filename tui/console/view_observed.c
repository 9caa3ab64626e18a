/* What a run was seen to do, and what it used. */
#include <inttypes.h>

#include "tui/console/facts.h"
#include "tui/console/phrase.h"
#include "tui/console/state.h"

static const char *const headings[] = {
    [OBSERVED_EXEC] = "Programs started",
    [OBSERVED_CONNECT] = "Addresses tried",
    [OBSERVED_WRITE_OUTSIDE] = "Writes tried outside the workspace",
};

static void add_observation(struct document *document, const struct observation *seen)
{
    document_say(document, STYLE_FAINT, "%6" PRId64 "x  ", seen->count);
    document_hang(document);
    document_write(document, STYLE_PLAIN, "%s", seen->target);
    if (seen->allowed && seen->kind == OBSERVED_CONNECT)
        document_write(document, STYLE_YELLOW, "  granted: sent %s, received %s",
                       phrase_size(seen->bytes_sent).text, phrase_size(seen->bytes_received).text);
    else if (seen->kind != OBSERVED_EXEC)
        document_write(document, STYLE_RED, "  blocked");
}

static void add_observations(struct document *document, const struct run_report *report)
{
    for (enum observed_kind kind = 0; kind < COUNT_OF(headings); kind++) {
        document_heading(document, headings[kind]);
        size_t lines = document->lines.count;
        list_each (seen, &report->observed)
            if (seen->kind == kind)
                add_observation(document, seen);
        if (document->lines.count == lines)
            document_write(document, STYLE_FAINT, report->unobserved ? ": not watched" : ": none");
    }
    if (report->observed_dropped > 0)
        document_say(document, STYLE_CAUTION, "%" PRId64 " more did not fit in the record.",
                     report->observed_dropped);
}

static void add_usage(struct document *document, const struct run_report *report,
                      const struct limits *limits)
{
    document_field(document, STYLE_FAINT, "Used");
    document_write(document, STYLE_PLAIN, "%s of its %s, %s of CPU time, %s of its %s of memory",
                   phrase_duration(report->wall_ms).text, duration_label(limits->timeout).text,
                   phrase_duration(report->cpu_ms).text, phrase_size(report->peak_memory).text,
                   size_label(limits->memory).text);
}

static void build(struct console *console, struct document *document)
{
    const struct story *story = &console->subject.detail.story;
    facts_add_state(document, story);
    add_usage(document, &story->finished.report,
              story_vote(story, QUESTION_RUN)->in_favour ? &story_vote(story, QUESTION_RUN)->limits
                                                         : &story->proposed.limits);
    add_observations(document, &story->finished.report);
    if (story->finished.notes.count > 0)
        document_heading(document, "The agent was told");
    list_each (note, &story->finished.notes)
        document_item(document, STYLE_PLAIN, theme_sign(SIGN_DOT), *note);
}

static bool applies(const struct detail *detail)
{
    return detail->story.status == STATUS_HELD || detail->story.status == STATUS_DONE;
}

const struct view view_observed = {
    .title = "observed",
    .build = build,
    .applies = applies,
    .absence = "Behaviour is reported once a run has ended.",
};
