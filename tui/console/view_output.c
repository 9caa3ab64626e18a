/* What a run printed, live or afterwards. */
#include <string.h>

#include "tui/console/facts.h"
#include "tui/console/phrase.h"
#include "tui/console/state.h"

enum { TAIL_BYTES = 4096 };

static void add_lines(const struct subject *subject, size_t at, bool with_margin,
                      struct document *document)
{
    const struct buffer *output = &subject->output;
    while (at < output->size) {
        const char *text = output->data + at;
        const char *styles = subject->output_styles.data + at;
        const char *newline = memchr(text, '\n', output->size - at);
        size_t size = newline ? (size_t)(newline - text) : output->size - at;
        document_line(document, LINE_CODE);
        if (with_margin)
            document_add(document, STYLE_FAINT, *styles == STYLE_PLAIN ? "    " : "err ", 4);
        document_hang(document);
        document_add_styled(document, styles, text, size);
        at += size + 1;
    }
}

static void build(struct console *console, struct document *document)
{
    const struct subject *subject = &console->subject;
    const struct story *story = &subject->detail.story;
    facts_add_state(document, story);
    if (story->finished.report.dropped_bytes > 0)
        document_say(document, STYLE_YELLOW, "The output limit cut %s from the middle.",
                     phrase_size(story->finished.report.dropped_bytes).text);
    facts_end(document, subject->output_cut ? "Only the latest output, until the run ends" : NULL);
    add_lines(subject, 0, true, document);
    if (subject->output.size == 0)
        document_say(document, STYLE_FAINT, "No output%s.",
                     story->status == STATUS_RUNNING ? " yet" : "");
}

void output_tail_build(const struct console *console, struct document *document)
{
    size_t size = console->subject.output.size;
    add_lines(&console->subject, size > TAIL_BYTES ? size - TAIL_BYTES : 0, false, document);
}

static bool applies(const struct detail *detail)
{
    enum status status = detail->story.status;
    return status == STATUS_RUNNING || status == STATUS_HELD || status == STATUS_DONE;
}

const struct view view_output = {
    .title = "output",
    .build = build,
    .applies = applies,
    .absence = "This script has not run, so it has no output.",
};
