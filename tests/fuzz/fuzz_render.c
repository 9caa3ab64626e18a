/* No input gets a control past the renderer, and wrapping a listing loses none of it. */
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <locale.h>
#include <string.h>
#include <utf8proc.h>

#include "tui/console/views/preview.h"
#include "tui/console/widgets/listing.h"
#include "tui/console/widgets/pager.h"

static void check_harmless(const struct buffer *shown)
{
    for (size_t at = 0; at < shown->size;) {
        int32_t code;
        ssize_t used = utf8proc_iterate((const uint8_t *)shown->data + at,
                                        (ssize_t)(shown->size - at), &code);
        assert(used > 0);
        utf8proc_category_t category = utf8proc_category(code);
        assert(code == ' ' || code == 0x200D ||
               (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_SO));
        at += (size_t)used;
    }
}

static void check_line(const char *text, size_t size)
{
    OWNED_BUFFER struct buffer shown = {0};
    render_line(&shown, text, size);
    check_harmless(&shown);
    assert(shown.size >= size);
}

static void check_rows(const struct document *document, int width)
{
    struct wrapped_rows rows = {0};
    wrap_document(document, width, &rows);
    size_t covered = 0;
    list_each (row, &rows) {
        const struct line *line = &document->lines.items[row->line];
        struct margin margin = wrap_margin(document, row->line, width);
        bool is_first = row->start == line->start;
        assert(row->start == covered + is_first);
        covered = wrap_row_end(document, &rows, (size_t)(row - rows.items));
        int column = 0;
        for (size_t at = row->start + (is_first ? margin.size : 0); at < covered;) {
            struct glyph glyph = wrap_glyph(document->text.data + at, covered - at, column);
            column += glyph.width;
            at += glyph.size;
            assert(margin.width + column <= width || strcmp(glyph.text, " ") == 0);
        }
    }
    assert(covered == document->text.size);
    free(rows.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 4)
        return 0;
    (void)render_is_unicode();
    (void)setlocale(LC_CTYPE, data[0] & 1 ? "C" : "C.UTF-8");
    OWNED_BUFFER struct buffer before = {0};
    OWNED_BUFFER struct buffer after = {0};
    size_t cut = 4 + (size - 4) * data[1] / 256;
    buffer_add(&before, data + 4, cut - 4);
    buffer_add(&after, data + cut, size - cut);
    check_line((const char *)data, size);

    struct flag flag = {
        .severity = SEVERITY_HIGH, .offset = data[2], .length = data[3], .message = ""};
    struct listing_source source = {&after, data[0] % LANGUAGE_COUNT, {&flag, 1}};
    OWNED_DIFF struct diff diff = diff_lines(buffer_text(&before), before.size, buffer_text(&after),
                                             after.size);
    OWNED_DOCUMENT struct document document = {0};
    listing_add(&document, &source);
    listing_add_diff(&document, &before, &source, &diff, SIZE_MAX);
    assert(document.marks.count == (after.size > 0 ? 2 : 0));
    (void)preview_build(&document, "table.csv", &before, &after, false);
    document_line(&document, LINE_PROSE);
    document_add(&document, STYLE_PLAIN, buffer_text(&before), before.size);
    check_rows(&document, 14 + data[0] / 4);
    return 0;
}
