/* The script: whole, or as a diff from the version before it. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "tui/console/facts.h"
#include "tui/console/listing.h"
#include "tui/console/subject.h"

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
    const struct detail *detail = &console->subject.detail;
    const struct flags *flags = subject_flags(console);
    struct earlier earlier = earlier_version(detail);
    OWNED_MEMORY bool *new_flags = must_allocate(flags->count + 1, sizeof(bool));
    list_each (flag, flags)
        new_flags[flag - flags->items] = is_new(detail, flag);
    struct source source = {&detail->script, detail->story.proposed.language, *flags, new_flags};
    facts_add_state(document, &detail->story);
    facts_add_request(document, &detail->story, &console->summary, false);
    if (!as_diff || !earlier.script) {
        facts_end(document, earlier.script && !differs(detail) ? "The same as before" : NULL);
        listing_add(document, &source);
        return;
    }
    facts_end(document, earlier.caption);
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
    const struct subject *subject = &console->subject;
    const struct flag *flag = &subject_flags(console)->items[index];
    unsigned style = theme_severity(flag->severity);
    if (subject->flags_seen[index] != SEEN_WHOLE && subject->detail.story.status == STATUS_PENDING)
        pen_write_last(pen, STYLE_YELLOW, " unseen");
    pen_write(pen, style, "%-4s ", theme_badge(flag->severity));
    pen_write(pen, STYLE_FAINT, "%4" PRId64 "  ", flag->line);
    pen_write(pen, style & STYLE_COLOUR, "%-13s", category_names[flag->category]);
    if (is_new(&subject->detail, flag))
        pen_write(pen, style, "NEW ");
    pen_write(pen, STYLE_PLAIN, "%s", flag->message);
}

static void note_what_is_seen(struct console *console, const struct pager *pager)
{
    struct subject *subject = &console->subject;
    list_each (mark, &pager->document.marks)
        subject->flags_seen[mark->id] |= (pager_shows(pager, mark->start) ? SEEN_START : 0) |
                                         (pager_shows(pager, mark->end) ? SEEN_END : 0);
    size_t last_row = pager_top_row(pager) + (size_t)pager->height - 1;
    if (subject->text_seen || last_row < pager_row_at(pager, pager->document.body))
        return;
    subject->text_seen = true;
    if (subject->detail.story.status == STATUS_PENDING)
        control_client_send(console->link, &(struct control_request){OPERATION_SEEN, subject->id},
                            NULL, NULL);
}

const struct view view_script = {
    .title = "script",
    .build = build_whole,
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
