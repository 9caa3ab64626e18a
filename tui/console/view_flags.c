/* Every flag in full, with the rule that raised it and the code that it is on. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "tui/console/listing.h"
#include "tui/console/subject.h"

enum { EXCERPT_BYTES = 160 }; /* on either side of the start of the span */

static void add_excerpt(struct document *document, const struct buffer *script,
                        const struct flag *flag)
{
    const char *text = buffer_text(script);
    size_t offset = MIN((size_t)flag->offset, script->size);
    size_t start = offset;
    size_t end = offset;
    while (start > 0 && offset - start < EXCERPT_BYTES && text[start - 1] != '\n')
        start--;
    while (end < script->size && end - offset < EXCERPT_BYTES && text[end] != '\n')
        end++;
    size_t span_end = MIN(offset + (size_t)flag->length, end);
    document_line(document, LINE_CODE);
    document_write(document, STYLE_FAINT, "%5" PRId64 "  ", flag->line);
    document_hang(document);
    if (start > 0 && text[start - 1] != '\n')
        document_write(document, STYLE_ESCAPE, "%s", theme_sign(SIGN_MORE));
    document_add(document, STYLE_PLAIN, text + start, offset - start);
    document_add(document, theme_severity(flag->severity) | STYLE_UNDERLINE, text + offset,
                 span_end - offset);
    document_add(document, STYLE_PLAIN, text + span_end, end - span_end);
    if (end < script->size && text[end] != '\n')
        document_write(document, STYLE_ESCAPE, "%s", theme_sign(SIGN_MORE));
}

static void build(struct console *console, struct document *document)
{
    const struct flags *flags = subject_flags(console);
    list_each (flag, flags) {
        if (flag > flags->items)
            document_line(document, LINE_PROSE);
        document_line(document, LINE_PROSE);
        struct mark *mark = document_mark(document, (size_t)(flag - flags->items));
        listing_add_flag(document, flag, false);
        document_write(document, STYLE_FAINT, " [%s]", flag->rule);
        add_excerpt(document, &console->subject.detail.script, flag);
        mark->end = document->text.size;
    }
}

static bool applies(const struct detail *detail)
{
    return story_version(&detail->story)->flags.count > 0;
}

const struct view view_flags = {
    .title = "flags",
    .build = build,
    .applies = applies,
    .absence = "No rule flagged this script.",
    .points_at_mark = true,
};
