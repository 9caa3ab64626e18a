/* The script: whole, as a diff from the version before it, or as a list of its flags. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "tui/console/state.h"
#include "tui/console/widgets/listing.h"

enum { COMPARED_BYTES = 200 };

struct earlier {
    const struct buffer *script; /* NULL if there is none */
    const struct flags *flags;
    const char *caption;
};

static struct earlier earlier_version(const struct detail *detail)
{
    if (detail->story.edited.version.digest)
        return (struct earlier){&detail->original, &detail->story.proposed.version.flags,
                                "Edited; compared with what was proposed"};
    if (detail->previous_id)
        return (struct earlier){&detail->previous, &detail->previous_flags,
                                detail->previous_seen ? "Compared with the last revision"
                                                      : "Compared with a revision that nobody saw"};
    return (struct earlier){0};
}

/* From a flag's span to the end of its line. */
static size_t flagged_text(const struct buffer *script, const struct flag *flag, const char **text)
{
    *text = buffer_text(script) + MIN((size_t)flag->offset, script->size);
    size_t size = strnlen(*text, COMPARED_BYTES);
    const char *newline = memchr(*text, '\n', size);
    return newline ? (size_t)(newline - *text) : size;
}

static bool is_new(const struct detail *detail, const struct flag *flag)
{
    struct earlier earlier = earlier_version(detail);
    if (!earlier.script)
        return false;
    const char *text;
    const char *old_text;
    size_t size = flagged_text(&detail->script, flag, &text);
    list_each (old, earlier.flags)
        if (text_equal(old->rule, flag->rule) &&
            flagged_text(earlier.script, old, &old_text) == size &&
            memcmp(old_text, text, size) == 0)
            return false;
    return true;
}

static bool differs(const struct detail *detail)
{
    const struct buffer *earlier = earlier_version(detail).script;
    return earlier &&
           (earlier->size != detail->script.size ||
            memcmp(buffer_text(earlier), buffer_text(&detail->script), earlier->size) != 0);
}

static void build(struct console *console, struct document *document, bool as_diff)
{
    const struct detail *detail = &console->selection.detail;
    const struct flags *flags = selection_flags(console);
    struct earlier earlier = earlier_version(detail);
    OWNED_MEMORY bool *new_flags = must_allocate(flags->count + 1, sizeof(bool));
    list_each (flag, flags)
        new_flags[flag - flags->items] = is_new(detail, flag);
    struct listing_source source = {&detail->script, detail->story.proposed.language, *flags,
                                    new_flags};
    info_add_state(document, console);
    info_add_heading(document, &detail->story, false);
    if (!as_diff || !earlier.script) {
        info_end_heading(document,
                         earlier.script && !differs(detail) ? "The same as before" : NULL);
        listing_add(document, &source);
        return;
    }
    info_end_heading(document, earlier.caption);
    OWNED_DIFF struct diff diff = diff_lines(buffer_text(earlier.script), earlier.script->size,
                                             buffer_text(&detail->script), detail->script.size);
    listing_add_diff(document, earlier.script, &source, &diff, SIZE_MAX);
}

static void build_whole(struct console *console, struct document *document)
{
    build(console, document, false);
}

static void build_diff(struct console *console, struct document *document)
{
    build(console, document, true);
}

static void draw_flag(const struct console *console, struct pen *pen, size_t index)
{
    const struct selection *selection = &console->selection;
    const struct flag *flag = &selection_flags(console)->items[index];
    unsigned style = theme_severity(flag->severity);
    if (selection->flags_seen[index] != SEEN_WHOLE &&
        selection->detail.story.status == STATUS_PENDING)
        pen_write_last(pen, STYLE_YELLOW, " unseen");
    pen_write(pen, style, "%-4s ", theme_badge(flag->severity));
    pen_write(pen, STYLE_FAINT, "%4" PRId64 "  ", flag->line);
    pen_write(pen, style & STYLE_COLOUR, "%-13s", category_names[flag->category]);
    if (is_new(&selection->detail, flag))
        pen_write(pen, style, "NEW ");
    pen_write(pen, STYLE_PLAIN, "%s", flag->message);
}

static void note_what_is_seen(struct console *console, const struct pager *pager)
{
    struct selection *selection = &console->selection;
    list_each (mark, &pager->document.marks)
        selection->flags_seen[mark->id] |= (pager_shows(pager, mark->start) ? SEEN_START : 0) |
                                           (pager_shows(pager, mark->end) ? SEEN_END : 0);
    size_t last_row = pager_top_row(pager) + (size_t)pager->height - 1;
    if (selection->text_seen || last_row < pager_row_at(pager, pager->document.body))
        return;
    selection->text_seen = true;
    if (selection->detail.story.status == STATUS_PENDING)
        control_client_send(console->client,
                            &(struct control_request){OPERATION_SEEN, selection->id}, NULL, NULL);
}

static bool has_script(const struct detail *detail)
{
    return !detail->story.is_gathered;
}

const struct view view_script = {
    .title = "script",
    .build = build_whole,
    .applies = has_script,
    .index_title = "Flags",
    .draw_entry = draw_flag,
    .on_drawn = note_what_is_seen,
};

const struct view view_diff = {
    .title = "diff",
    .build = build_diff,
    .applies = differs,
    .absence = "There is no other version of this script to compare it with.",
    .index_title = "Flags",
    .draw_entry = draw_flag,
    .on_drawn = note_what_is_seen,
};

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

/* Every flag in full, with the rule that raised it and the code that it is on. */
static void build_flags(struct console *console, struct document *document)
{
    const struct flags *flags = selection_flags(console);
    list_each (flag, flags) {
        if (flag > flags->items)
            document_line(document, LINE_PROSE);
        document_line(document, LINE_PROSE);
        struct document_mark *mark = document_mark(document, (size_t)(flag - flags->items));
        listing_add_flag(document, flag, false);
        document_write(document, STYLE_FAINT, " [%s]", flag->rule);
        add_excerpt(document, &console->selection.detail.script, flag);
        mark->end = document->text.size;
    }
}

static bool has_flags(const struct detail *detail)
{
    return story_version(&detail->story)->flags.count > 0;
}

const struct view view_flags = {
    .title = "flags",
    .build = build_flags,
    .applies = has_flags,
    .absence = "No rule flagged this script.",
    .points_at_mark = true,
};
