#include "tui/console/wrap.h"

#include <string.h>

enum {
    TAB_WIDTH = 4,
    WIDEST_GLYPH = sizeof "<U+10FFFF>" - 1,
};

struct glyph wrap_glyph(const char *text, size_t size, int column)
{
    if (text[0] != '\t')
        return render_glyph(text, size);
    struct glyph blank = {.size = 1, .width = TAB_WIDTH - column % TAB_WIDTH};
    memset(blank.text, ' ', (size_t)blank.width);
    return blank;
}

static bool is_plain(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] < ' ' || text[i] > '~')
            return false;
    return true;
}

struct margin wrap_margin(const struct document *document, size_t line, int width)
{
    const char *text = document->text.data + document->lines.items[line].start;
    size_t size = document->lines.items[line].margin;
    int columns = (int)(is_plain(text, size) ? size : render_width(text, size));
    return width - columns < WIDEST_GLYPH ? (struct margin){0} : (struct margin){size, columns};
}

/* How many bytes go on one row: always some, so that wrapping ends. */
static size_t fitting(const char *text, size_t size, int room, bool between_words)
{
    if (size <= (size_t)room && is_plain(text, size))
        return size;
    size_t at = 0;
    size_t after_space = 0;
    for (int column = 0; at < size;) {
        struct glyph glyph = wrap_glyph(text + at, size - at, column);
        column += glyph.width;
        if (column > room && at > 0) {
            if (between_words && text[at] == ' ' && glyph.size == 1)
                return at + 1; /* the space falls off the edge */
            return between_words && after_space > 0 ? after_space : at;
        }
        if (text[at] == ' ')
            after_space = at + glyph.size;
        at += glyph.size;
    }
    return size;
}

static void wrap_line(const struct document *document, size_t index, int width,
                      struct wrapped_rows *rows)
{
    const struct line *line = &document->lines.items[index];
    struct margin margin = wrap_margin(document, index, width);
    size_t end = document_line_end(document, index);
    size_t start = line->start;
    size_t at = start + margin.size;
    do {
        *list_add(rows) = (struct wrapped_row){index, start};
        at += fitting(document->text.data + at, end - at, width - margin.width,
                      line->kind != LINE_CODE);
        start = at;
    } while (at < end);
}

void wrap_document(const struct document *document, int width, struct wrapped_rows *rows)
{
    free(rows->items);
    *rows = (struct wrapped_rows){0};
    for (size_t index = 0; index < document->lines.count; index++)
        wrap_line(document, index, width, rows);
}

size_t wrap_row_end(const struct document *document, const struct wrapped_rows *rows, size_t index)
{
    const struct wrapped_row *row = &rows->items[index];
    bool continues = index + 1 < rows->count && row[1].line == row->line;
    return continues ? row[1].start : document_line_end(document, row->line);
}
