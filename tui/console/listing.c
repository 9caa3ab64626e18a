#include "tui/console/listing.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "tui/console/highlight.h"
#include "tui/console/phrase.h"

enum {
    CONTEXT_LINES = 3,
    SHORTEST_FOLD = 5,     /* lines */
    LONGEST_BLANK_RUN = 60 /* spaces and tabs that are drawn as they are */
};

struct listing {
    struct document *document;
    const struct source *source;
    const struct diff *lines;
    struct highlight before;
    struct highlight after;
    bool is_diff;
    int digits;
    size_t next_flag;
};

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* With a count in place of each long run of blanks. */
static void add_code(struct document *document, const char *styles, const char *text, size_t size)
{
    size_t added = 0;
    for (size_t at = 0; size > LONGEST_BLANK_RUN && at < size; at++) {
        size_t start = at;
        while (at < size && is_blank(text[at]))
            at++;
        if (at - start <= LONGEST_BLANK_RUN)
            continue;
        document_add_styled(document, styles + added, text + added, start - added);
        bool has_tab = memchr(text + start, '\t', at - start);
        document_write(document, STYLE_ESCAPE, "<%zu %s>", at - start,
                       has_tab ? "blanks" : "spaces");
        added = at;
    }
    document_add_styled(document, styles + added, text + added, size - added);
}

void listing_add_flag(struct document *document, const struct flag *flag, bool is_new)
{
    unsigned style = theme_severity(flag->severity);
    if (is_new) {
        document_write(document, style | STYLE_REVERSE, "NEW");
        document_write(document, STYLE_PLAIN, " ");
    }
    document_write(document, style, "%s %s", theme_badge(flag->severity),
                   category_names[flag->category]);
    document_write(document, style & STYLE_COLOUR, ": %s", flag->message);
}

static size_t offset_of(const struct listing *listing, const struct diff_piece *line)
{
    return (size_t)(line->text - listing->after.text);
}

/* How many flags from the `first` start before this line ends. The last line takes all. */
static size_t flags_on(const struct listing *listing, const struct diff_piece *line, size_t first)
{
    const struct flags *flags = &listing->source->flags;
    if (!flags->items || line->kind == DIFF_REMOVED)
        return 0;
    size_t end = offset_of(listing, line) + line->size;
    size_t last = first;
    while (last < flags->count &&
           ((size_t)flags->items[last].offset < end || end == listing->after.size))
        last++;
    return last - first;
}

/* Written by hand because printf would take most of the time that a long script needs. */
static void add_number(struct listing *listing, size_t number)
{
    char digits[32];
    size_t size = (size_t)listing->digits + 1;
    memset(digits, ' ', size);
    for (size_t at = size - 1; number > 0; number /= 10)
        digits[--at] = (char)('0' + number % 10);
    document_add(listing->document, STYLE_FAINT, digits, size);
}

static void add_margin(struct listing *listing, enum line_kind kind, enum severity severity,
                       size_t number, enum diff_kind change)
{
    static const char *const signs[] = {"  ", "- ", "+ "};
    static const unsigned styles[] = {STYLE_PLAIN, STYLE_DANGER, STYLE_GREEN | STYLE_BOLD};
    struct document *document = listing->document;
    document_line(document, kind);
    document_add(document, theme_severity(severity), severity ? "!" : " ", 1);
    add_number(listing, number);
    document_add(document, styles[change], signs[change], listing->is_diff ? 2 : 0);
    document_add(document, STYLE_PLAIN, " ", listing->is_diff ? 0 : 1);
    document_hang(document);
}

static void add_remark(struct listing *listing, enum diff_kind change, unsigned style,
                       const char *text)
{
    add_margin(listing, LINE_PROSE, SEVERITY_NONE, 0, change);
    document_write(listing->document, style, "%s %s", theme_sign(SIGN_MORE), text);
}

static void add_notes(struct listing *listing, size_t first, size_t count)
{
    const struct source *source = listing->source;
    struct document *document = listing->document;
    for (size_t index = first; index < first + count; index++) {
        const struct flag *flag = &source->flags.items[index];
        add_margin(listing, LINE_PROSE, SEVERITY_NONE, 0, DIFF_SAME);
        document_write(document, theme_severity(flag->severity), "%s ", theme_sign(SIGN_NOTE));
        document_hang(document);
        listing_add_flag(document, flag, source->is_new && source->is_new[index]);
    }
}

/* Each flag's mark runs from its span to the end of its line. */
static void add_text(struct listing *listing, const struct diff_piece *line,
                     const struct flags *flags)
{
    struct document *document = listing->document;
    const struct highlight *side = line->kind == DIFF_REMOVED ? &listing->before : &listing->after;
    const char *styles = highlight_at(side, line->text);
    size_t size = line->size - (line->text[line->size - 1] == '\n');
    size_t added = 0;
    list_each (flag, flags) {
        size_t offset = offset_of(listing, line);
        size_t start = MAX(MIN((size_t)flag->offset, offset + size), offset + added) - offset;
        add_code(document, styles + added, line->text + added, start - added);
        document_mark(document, listing->next_flag++);
        added = start;
    }
    add_code(document, styles + added, line->text + added, size - added);
    for (size_t i = 1; i <= flags->count; i++)
        document->marks.items[document->marks.count - i].end = document->text.size;
}

static bool ends_in_newline(const struct highlight *side)
{
    return side->size > 0 && side->text[side->size - 1] == '\n';
}

static void add_line(struct listing *listing, const struct diff_piece *line)
{
    size_t first = listing->next_flag;
    const struct flags *all = &listing->source->flags;
    struct flags flags = {all->items ? all->items + first : NULL, flags_on(listing, line, first)};
    add_margin(listing, LINE_CODE, flags_highest(&flags), line->new_line, line->kind);
    add_text(listing, line, &flags);
    if (line->text[line->size - 1] != '\n' &&
        (ends_in_newline(&listing->before) || ends_in_newline(&listing->after)))
        add_remark(listing, DIFF_SAME, STYLE_FAINT, "no newline at the end");
    add_notes(listing, first, flags.count);
}

static bool is_blank_line(const struct diff_piece *line)
{
    size_t at = 0;
    while (at < line->size && (is_blank(line->text[at]) || line->text[at] == '\n'))
        at++;
    return at == line->size;
}

static size_t blank_lines_from(const struct listing *listing, size_t index)
{
    const struct diff_piece *first = &listing->lines->items[index];
    size_t count = 0;
    while (index + count < listing->lines->count && first[count].kind == first->kind &&
           is_blank_line(&first[count]) && !flags_on(listing, &first[count], listing->next_flag))
        count++;
    return count;
}

static bool is_underlined(const struct listing *listing, const struct diff_piece *line)
{
    return *highlight_at(&listing->after, line->text) & STYLE_UNDERLINE;
}

/* Which lines of a diff to show: changed and flagged ones, with some around them. */
static bool *lines_to_show(const struct listing *listing)
{
    const struct diff *lines = listing->lines;
    bool *shown = must_allocate(lines->count + CONTEXT_LINES + 1, sizeof *shown);
    size_t next_flag = 0;
    for (size_t index = 0; index < lines->count; index++) {
        const struct diff_piece *line = &lines->items[index];
        size_t flags = flags_on(listing, line, next_flag);
        next_flag += flags;
        if (listing->is_diff && line->kind == DIFF_SAME && !flags && !is_underlined(listing, line))
            continue;
        for (size_t near = index - MIN(index, CONTEXT_LINES); near <= index + CONTEXT_LINES; near++)
            shown[near] = true;
    }
    return shown;
}

/* Adds one line, or one remark that stands for several. Returns how many lines that was. */
static size_t add_next(struct listing *listing, size_t index, const bool *shown)
{
    const struct diff_piece *line = &listing->lines->items[index];
    size_t count = 0;
    while (index + count < listing->lines->count && !shown[index + count])
        count++;
    if (count >= SHORTEST_FOLD) {
        add_remark(listing, DIFF_SAME, STYLE_FAINT, phrase_count(count, "unchanged line").text);
        return count;
    }
    count = blank_lines_from(listing, index);
    if (count >= SHORTEST_FOLD) {
        add_remark(listing, line->kind, STYLE_ESCAPE, phrase_count(count, "blank line").text);
        return count;
    }
    add_line(listing, line);
    return 1;
}

static void add_lines(struct listing *listing, size_t most_changes)
{
    const struct diff *lines = listing->lines;
    highlight_flags(&listing->after, &listing->source->flags);
    listing->digits = MAX(snprintf(NULL, 0, "%zu", lines->count), 2);
    OWNED_MEMORY bool *shown = lines_to_show(listing);
    size_t changes = 0;
    for (size_t index = 0; index < lines->count; index += add_next(listing, index, shown)) {
        changes += lines->items[index].kind != DIFF_SAME;
        if (changes > most_changes) {
            add_remark(listing, DIFF_SAME, STYLE_FAINT,
                       phrase_count(lines->count - index, "more line").text);
            break;
        }
    }
    highlight_free(&listing->before);
    highlight_free(&listing->after);
}

void listing_add(struct document *document, const struct source *source)
{
    struct listing listing = {document, source,
                              .after = highlight_syntax(source->text, source->language)};
    OWNED_DIFF struct diff lines = {0};
    const char *end = listing.after.text + listing.after.size;
    for (const char *text = listing.after.text; text < end;) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        size_t size = (size_t)((newline ? newline + 1 : end) - text);
        size_t number = lines.count + 1;
        *list_add(&lines) = (struct diff_piece){DIFF_SAME, text, size, number, number};
        text += size;
    }
    listing.lines = &lines;
    add_lines(&listing, SIZE_MAX);
}

void listing_add_diff(struct document *document, const struct buffer *before,
                      const struct source *source, const struct diff *diff, size_t most_changes)
{
    struct listing listing = {document,
                              source,
                              diff,
                              highlight_syntax(before, LANGUAGE_UNKNOWN),
                              highlight_syntax(source->text, source->language),
                              .is_diff = true};
    highlight_changes(&listing.before, &listing.after, diff);
    add_lines(&listing, most_changes);
}
