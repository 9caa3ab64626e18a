#include "tui/console/widgets/listing.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "engine/scan/lexer.h"
#include "tui/console/widgets/theme.h"
#include "tui/phrase.h"

/* A style for each byte of a text: its syntax, then what changed, then what is flagged. */
struct highlight {
    const char *text;
    size_t size;
    char *styles;
};

enum {
    ALIKE_PERCENT = 40,      /* below this, lines were replaced rather than edited */
    WORD_DIFF_LIMIT = 65536, /* bytes of a run of changed lines */
};

static const char token_styles[] = {
    [TOKEN_CODE] = STYLE_PLAIN,      [TOKEN_COMMENT] = STYLE_FAINT,
    [TOKEN_DOCSTRING] = STYLE_FAINT, [TOKEN_STRING] = STYLE_CYAN,
    [TOKEN_HEREDOC] = STYLE_CYAN,    [TOKEN_KEYWORD] = STYLE_MAGENTA,
    [TOKEN_NUMBER] = STYLE_CYAN,     [TOKEN_VARIABLE] = STYLE_BLUE | STYLE_BOLD,
    [TOKEN_COMMAND] = STYLE_BOLD,
};

/* Borrows the text. */
static struct highlight highlight_syntax(const struct buffer *text, enum language language)
{
    struct highlight highlight = {buffer_text(text), text->size, must_allocate(text->size + 1, 1)};
    if (language == LANGUAGE_UNKNOWN)
        return highlight;
    unsigned char *kinds = (unsigned char *)highlight.styles;
    lexer_classify(language, highlight.text, highlight.size, kinds);
    for (size_t i = 0; i < highlight.size; i++)
        highlight.styles[i] = token_styles[kinds[i]];
    return highlight;
}

static void highlight_free(struct highlight *highlight)
{
    free(take(highlight->styles));
}

/* The styles of the bytes from `place`, which points into the text. */
static char *highlight_at(const struct highlight *highlight, const char *place)
{
    return highlight->styles + (place - highlight->text);
}

static void colour_pieces(struct highlight *before, struct highlight *after,
                          const struct diff *diff, unsigned emphasis)
{
    list_each (piece, diff) {
        if (piece->kind == DIFF_REMOVED)
            memset(highlight_at(before, piece->text), (int)(STYLE_RED | emphasis), piece->size);
        if (piece->kind == DIFF_ADDED)
            memset(highlight_at(after, piece->text), (int)(STYLE_GREEN | emphasis), piece->size);
    }
}

/* Lines that follow one another in the same text. */
struct line_run {
    const struct diff_piece *first;
    size_t count;
};

static size_t run_size(struct line_run lines)
{
    const struct diff_piece *last = lines.first + lines.count - 1;
    return (size_t)(last->text - lines.first->text) + last->size;
}

static struct line_run run_from(const struct diff *diff, size_t index, enum diff_kind kind)
{
    struct line_run lines = {.first = diff->items + index};
    while (index + lines.count < diff->count && lines.first[lines.count].kind == kind)
        lines.count++;
    return lines;
}

static void colour_words(struct highlight *before, struct highlight *after, struct line_run removed,
                         struct line_run added)
{
    if (run_size(removed) + run_size(added) > WORD_DIFF_LIMIT)
        return;
    OWNED_DIFF struct diff words = diff_words(removed.first->text, run_size(removed),
                                              added.first->text, run_size(added));
    if (diff_similarity(&words) >= ALIKE_PERCENT)
        colour_pieces(before, after, &words, STYLE_REVERSE);
}

/* Colours the changed lines of a diff, and makes the changed words in them stand out. */
static void highlight_changes(struct highlight *before, struct highlight *after,
                              const struct diff *diff)
{
    colour_pieces(before, after, diff, STYLE_PLAIN);
    for (size_t index = 0; diff->items && index < diff->count;) {
        struct line_run removed = run_from(diff, index, DIFF_REMOVED);
        struct line_run added = run_from(diff, index + removed.count, DIFF_ADDED);
        if (removed.count == added.count) {
            for (size_t i = 0; i < added.count; i++)
                colour_words(before, after, (struct line_run){removed.first + i, 1},
                             (struct line_run){added.first + i, 1});
        } else if (removed.count > 0 && added.count > 0) {
            colour_words(before, after, removed, added);
        }
        index += MAX(removed.count + added.count, 1);
    }
}

static void underline(struct highlight *highlight, const struct flag *flag)
{
    size_t start = MIN((size_t)flag->offset, highlight->size);
    size_t end = start + MIN((size_t)flag->length, highlight->size - start);
    unsigned style = theme_severity(flag->severity) | STYLE_UNDERLINE;
    for (size_t i = start; i < end; i++)
        highlight->styles[i] = (char)(style | (highlight->styles[i] & STYLE_REVERSE));
}

/* Flagged bytes, and only they, are underlined. */
static void highlight_flags(struct highlight *highlight, const struct flags *flags)
{
    /* Where spans overlap, the gravest is drawn last. */
    for (enum severity severity = SEVERITY_NONE; severity <= SEVERITY_HIGH; severity++)
        list_each (flag, flags)
            if (flag->severity == severity)
                underline(highlight, flag);
}

enum {
    CONTEXT_LINES = 3,
    SHORTEST_FOLD = 5,     /* lines */
    LONGEST_BLANK_RUN = 60 /* spaces and tabs that are drawn as they are */
};

struct listing_writer {
    struct document *document;
    const struct listing_source *source;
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

static size_t offset_of(const struct listing_writer *listing, const struct diff_piece *line)
{
    return (size_t)(line->text - listing->after.text);
}

/* How many flags from the `first` start before this line ends. The last line takes all. */
static size_t flags_on(const struct listing_writer *listing, const struct diff_piece *line,
                       size_t first)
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
static void add_number(struct listing_writer *listing, size_t number)
{
    char digits[32];
    size_t size = (size_t)listing->digits + 1;
    memset(digits, ' ', size);
    for (size_t at = size - 1; number > 0; number /= 10)
        digits[--at] = (char)('0' + number % 10);
    document_add(listing->document, STYLE_FAINT, digits, size);
}

static void add_margin(struct listing_writer *listing, enum line_kind kind, enum severity severity,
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

static void add_remark(struct listing_writer *listing, enum diff_kind change, unsigned style,
                       const char *text)
{
    add_margin(listing, LINE_PROSE, SEVERITY_NONE, 0, change);
    document_write(listing->document, style, "%s %s", theme_sign(SIGN_MORE), text);
}

static void add_notes(struct listing_writer *listing, size_t first, size_t count)
{
    const struct listing_source *source = listing->source;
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
static void add_text(struct listing_writer *listing, const struct diff_piece *line,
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

static void add_line(struct listing_writer *listing, const struct diff_piece *line)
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

static size_t blank_lines_from(const struct listing_writer *listing, size_t index)
{
    const struct diff_piece *first = &listing->lines->items[index];
    size_t count = 0;
    while (index + count < listing->lines->count && first[count].kind == first->kind &&
           is_blank_line(&first[count]) && !flags_on(listing, &first[count], listing->next_flag))
        count++;
    return count;
}

static bool is_underlined(const struct listing_writer *listing, const struct diff_piece *line)
{
    return *highlight_at(&listing->after, line->text) & STYLE_UNDERLINE;
}

/* Which lines of a diff to show: changed and flagged ones, with some around them. */
static bool *lines_to_show(const struct listing_writer *listing)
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
static size_t add_next(struct listing_writer *listing, size_t index, const bool *shown)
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

static void add_lines(struct listing_writer *listing, size_t most_changes)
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

void listing_add(struct document *document, const struct listing_source *source)
{
    struct listing_writer listing = {document, source,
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
                      const struct listing_source *source, const struct diff *diff,
                      size_t most_changes)
{
    struct listing_writer listing = {document,
                                     source,
                                     diff,
                                     highlight_syntax(before, LANGUAGE_UNKNOWN),
                                     highlight_syntax(source->text, source->language),
                                     .is_diff = true};
    highlight_changes(&listing.before, &listing.after, diff);
    add_lines(&listing, most_changes);
}
