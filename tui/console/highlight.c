#include "tui/console/highlight.h"

#include <string.h>
#include <sys/param.h>

#include "engine/scan/lexer.h"

enum {
    ALIKE_PERCENT = 40,      /* below this, lines were replaced rather than edited */
    WORD_DIFF_LIMIT = 65536, /* bytes of a changed stretch */
};

static const char token_styles[] = {
    [TOKEN_CODE] = STYLE_PLAIN,      [TOKEN_COMMENT] = STYLE_FAINT,
    [TOKEN_DOCSTRING] = STYLE_FAINT, [TOKEN_STRING] = STYLE_CYAN,
    [TOKEN_HEREDOC] = STYLE_CYAN,    [TOKEN_KEYWORD] = STYLE_MAGENTA,
    [TOKEN_NUMBER] = STYLE_CYAN,     [TOKEN_VARIABLE] = STYLE_BLUE | STYLE_BOLD,
    [TOKEN_COMMAND] = STYLE_BOLD,
};

struct highlight highlight_syntax(const struct buffer *text, enum language language)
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

void highlight_free(struct highlight *highlight)
{
    free(take(highlight->styles));
}

char *highlight_at(const struct highlight *highlight, const char *place)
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
struct stretch {
    const struct diff_piece *first;
    size_t count;
};

static size_t stretch_size(struct stretch stretch)
{
    const struct diff_piece *last = stretch.first + stretch.count - 1;
    return (size_t)(last->text - stretch.first->text) + last->size;
}

static struct stretch stretch_from(const struct diff *diff, size_t index, enum diff_kind kind)
{
    struct stretch stretch = {.first = diff->items + index};
    while (index + stretch.count < diff->count && stretch.first[stretch.count].kind == kind)
        stretch.count++;
    return stretch;
}

static void colour_words(struct highlight *before, struct highlight *after, struct stretch removed,
                         struct stretch added)
{
    if (stretch_size(removed) + stretch_size(added) > WORD_DIFF_LIMIT)
        return;
    OWNED_DIFF struct diff words = diff_words(removed.first->text, stretch_size(removed),
                                              added.first->text, stretch_size(added));
    if (diff_similarity(&words) >= ALIKE_PERCENT)
        colour_pieces(before, after, &words, STYLE_REVERSE);
}

void highlight_changes(struct highlight *before, struct highlight *after, const struct diff *diff)
{
    colour_pieces(before, after, diff, STYLE_PLAIN);
    for (size_t index = 0; diff->items && index < diff->count;) {
        struct stretch removed = stretch_from(diff, index, DIFF_REMOVED);
        struct stretch added = stretch_from(diff, index + removed.count, DIFF_ADDED);
        if (removed.count == added.count) {
            for (size_t i = 0; i < added.count; i++)
                colour_words(before, after, (struct stretch){removed.first + i, 1},
                             (struct stretch){added.first + i, 1});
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

void highlight_flags(struct highlight *highlight, const struct flags *flags)
{
    /* Where spans overlap, the gravest is drawn last. */
    for (enum severity severity = SEVERITY_NONE; severity <= SEVERITY_HIGH; severity++)
        list_each (flag, flags)
            if (flag->severity == severity)
                underline(highlight, flag);
}
