#include "tui/console/widgets/pager.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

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

enum { ROWS_OF_CONTEXT = 2 };

void pager_free(struct pager *pager)
{
    document_free(&pager->document);
    free(pager->rows.items);
    *pager = (struct pager){0};
}

static const struct document_mark *mark_with_id(const struct document *document, size_t id)
{
    list_each (mark, &document->marks)
        if (mark->id == id)
            return mark;
    return NULL;
}

/* The last mark that starts at or before a place. */
static const struct document_mark *mark_before(const struct document *document, size_t place)
{
    const struct document_mark *found = NULL;
    list_each (mark, &document->marks)
        if (mark->start <= place)
            found = mark;
    return found;
}

void pager_replace(struct pager *pager, struct document *document)
{
    OWNED_DOCUMENT struct document old = take(pager->document);
    pager->document = take(*document);
    const struct document *new = &pager->document;
    const struct document_mark *was = mark_before(&old, pager->top);
    const struct document_mark *now = was ? mark_with_id(new, was->id) : NULL;
    if (now)
        pager->top = now->start + (pager->top - was->start);
    now = old.marks.count > 0 ? mark_with_id(new, old.marks.items[pager->mark].id) : NULL;
    pager->mark = now ? (size_t)(now - new->marks.items) : 0;
    pager->width = 0;
    pager->is_built = true;
}

int pager_wrap(struct pager *pager, int width)
{
    width = MAX(width, 1);
    if (width != pager->width)
        wrap_document(&pager->document, width, &pager->rows);
    pager->width = width;
    return (int)pager->rows.count;
}

void pager_fit(struct pager *pager, struct area area)
{
    pager_wrap(pager, area.width);
    pager->height = MAX(area.height, 0);
}

size_t pager_row_at(const struct pager *pager, size_t place)
{
    size_t low = 0;
    for (size_t high = pager->rows.count; low + 1 < high;) {
        size_t middle = low + (high - low) / 2;
        if (pager->rows.items[middle].start <= place)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static size_t last_top_row(const struct pager *pager)
{
    return pager->rows.count - MIN(pager->rows.count, (size_t)MAX(pager->height, 1));
}

size_t pager_top_row(const struct pager *pager)
{
    size_t last = last_top_row(pager);
    return pager->at_end ? last : MIN(pager_row_at(pager, pager->top), last);
}

bool pager_shows(const struct pager *pager, size_t place)
{
    size_t row = pager_row_at(pager, place);
    size_t top = pager_top_row(pager);
    return row >= top && row < top + (size_t)pager->height;
}

static void start_at_row(struct pager *pager, size_t row)
{
    pager->at_end = false;
    pager->top = row < pager->rows.count ? pager->rows.items[row].start : 0;
}

/* The current mark is one in view, or else the one whose text is. */
static void follow_with_mark(struct pager *pager)
{
    const struct document *document = &pager->document;
    if (document->marks.count == 0 || pager_shows(pager, document->marks.items[pager->mark].start))
        return;
    const struct document_mark *above = mark_before(document, pager->top);
    pager->mark = above ? (size_t)(above - document->marks.items) : 0;
}

void pager_scroll(struct pager *pager, long rows)
{
    long row = (long)pager_top_row(pager) + rows;
    start_at_row(pager, MIN((size_t)MAX(row, 0), last_top_row(pager)));
    follow_with_mark(pager);
}

static void reveal(struct pager *pager, size_t start, size_t end)
{
    if (pager_shows(pager, start) && pager_shows(pager, end))
        return;
    size_t row = pager_row_at(pager, start);
    size_t spare = (size_t)pager->height -
                   MIN((size_t)pager->height, pager_row_at(pager, end) - row + 1);
    start_at_row(pager, row - MIN(row, MIN(spare, ROWS_OF_CONTEXT)));
}

void pager_go_to_mark(struct pager *pager, size_t index)
{
    if (index >= pager->document.marks.count)
        return;
    pager->mark = index;
    reveal(pager, pager->document.marks.items[index].start, pager->document.marks.items[index].end);
}

static bool matches(const struct document *document, size_t place, const char *sought)
{
    const unsigned char *text = (const unsigned char *)document->text.data + place;
    for (const unsigned char *byte = (const unsigned char *)sought; *byte; byte++, text++)
        if (*text != *byte && tolower(*text) != *byte)
            return false; /* at the latest, at the NUL that ends the text */
    return true;
}

bool pager_search(struct pager *pager, const char *text, int direction)
{
    size_t size = pager->document.text.size;
    if (pager->rows.count == 0)
        return false;
    bool goes_on = pager->match > 0 && pager_shows(pager, pager->match);
    size_t place = goes_on ? pager->match : pager->rows.items[pager_top_row(pager)].start - 1;
    for (size_t tried = 0; tried < size; tried++) {
        place = (direction > 0 ? place + 1 : place + size - 1) % size;
        if (matches(&pager->document, place, text)) {
            pager->match = place;
            reveal(pager, place, place);
            follow_with_mark(pager);
            return true;
        }
    }
    return false;
}

static void draw_text(const struct document *document, struct pen *pen, size_t at, size_t end,
                      const char *sought)
{
    int origin = pen->column;
    size_t sought_size = sought ? strlen(sought) : 0;
    size_t tested = at - MIN(at, sought_size); /* a match may start on the row above */
    size_t match_end = 0;
    while (at < end) {
        for (; sought && tested <= at; tested++)
            if (matches(document, tested, sought))
                match_end = tested + sought_size;
        struct glyph glyph = wrap_glyph(document->text.data + at, end - at, pen->column - origin);
        pen_glyph(pen, at < match_end ? STYLE_MATCH : (unsigned)document->styles.data[at], &glyph);
        at += glyph.size;
    }
}

static void draw_row(const struct pager *pager, size_t index, struct pen *pen, const char *sought)
{
    const struct document *document = &pager->document;
    const struct wrapped_row *row = &pager->rows.items[index];
    const struct line *line = &document->lines.items[row->line];
    struct margin margin = wrap_margin(document, row->line, pager->width);
    struct pen gutter = pen_column(pen, margin.width);
    size_t start = row->start;
    if (start == line->start) {
        draw_text(document, &gutter, start, start + margin.size, NULL);
        start += margin.size;
    } else if (line->kind == LINE_CODE) {
        pen_write_last(&gutter, STYLE_FAINT, "%s ", theme_sign(SIGN_WRAP));
    }
    size_t end = wrap_row_end(document, &pager->rows, index);
    draw_text(document, pen, start, end, sought);
    if (line->kind == LINE_RULE && end == document_line_end(document, row->line))
        pen_fill(pen, STYLE_FAINT, theme_sign(SIGN_RULE));
}

void pager_draw(const struct pager *pager, struct area area, const char *sought)
{
    size_t top = pager_top_row(pager);
    for (int row = 0; row < area.height && top + (size_t)row < pager->rows.count; row++) {
        struct pen pen = pen_at(area, row);
        draw_row(pager, top + (size_t)row, &pen, sought);
    }
}
