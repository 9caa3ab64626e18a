/* What a run printed, and what it was seen to do. */
#include <inttypes.h>
#include <string.h>

#include "tui/console/state.h"
#include "tui/phrase.h"

enum { TAIL_BYTES = 4096 };

bool output_append(struct document *output, unsigned style, const struct buffer *data, size_t kept)
{
    document_add(output, style, buffer_text(data), data->size);
    if (output->text.size <= 2 * kept)
        return false;
    size_t excess = output->text.size - kept;
    buffer_drop_front(&output->text, excess);
    buffer_drop_front(&output->styles, excess);
    return true;
}

static const char *margin_for(unsigned style)
{
    return style == STYLE_COMMAND ? "  $ " : style == STYLE_PLAIN ? "    " : "err ";
}

void output_add_lines(struct document *document, const struct document *styled, size_t at,
                      bool with_margin)
{
    const struct buffer *output = &styled->text;
    while (at < output->size) {
        const char *text = output->data + at;
        const char *styles = styled->styles.data + at;
        const char *newline = memchr(text, '\n', output->size - at);
        size_t size = newline ? (size_t)(newline - text) : output->size - at;
        document_line(document, LINE_CODE);
        if (with_margin)
            document_add(document, STYLE_FAINT, margin_for((unsigned char)*styles), 4);
        document_hang(document);
        document_add_styled(document, styles, text, size);
        at += size + 1;
    }
}

/* What a run printed, live or afterwards. */
static void build_output(struct console *console, struct document *document)
{
    const struct selection *selection = &console->selection;
    const struct story *story = &selection->detail.story;
    info_add_state(document, console);
    if (story->finished.report.dropped_bytes > 0)
        document_say(document, STYLE_YELLOW, "The output limit cut %s from the middle.",
                     phrase_size(story->finished.report.dropped_bytes).text);
    info_end_heading(document,
                     selection->output_cut ? "Only the latest output, until the run ends" : NULL);
    output_add_lines(document, &selection->output, 0, true);
    if (selection->output.text.size == 0)
        document_say(document, STYLE_FAINT, "No output%s.",
                     story->status == STATUS_RUNNING ? " yet" : "");
}

void output_tail_build(const struct console *console, struct document *document)
{
    size_t size = console->selection.output.text.size;
    output_add_lines(document, &console->selection.output,
                     size > TAIL_BYTES ? size - TAIL_BYTES : 0, false);
}

static bool has_started(const struct detail *detail)
{
    enum status status = detail->story.status;
    return !detail->story.is_gathered &&
           (status == STATUS_RUNNING || status == STATUS_HELD || status == STATUS_DONE);
}

const struct view view_output = {
    .title = "output",
    .build = build_output,
    .applies = has_started,
    .absence = "This script has not run, so it has no output.",
    .follows_end = true,
};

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

/* What a run was seen to do, and what it used. */
static void build_observed(struct console *console, struct document *document)
{
    const struct story *story = &console->selection.detail.story;
    info_add_state(document, console);
    add_usage(document, &story->finished.report,
              story_vote(story, QUESTION_RUN)->in_favour ? &story_vote(story, QUESTION_RUN)->limits
                                                         : &story->proposed.limits);
    add_observations(document, &story->finished.report);
    if (story->finished.notes.count > 0)
        document_heading(document, "The agent was told");
    list_each (note, &story->finished.notes)
        document_item(document, STYLE_PLAIN, theme_sign(SIGN_DOT), *note);
}

static bool has_ended(const struct detail *detail)
{
    return has_started(detail) && detail->story.status != STATUS_RUNNING;
}

const struct view view_observed = {
    .title = "observed",
    .build = build_observed,
    .applies = has_ended,
    .absence = "Behaviour is reported once a run has ended.",
};
