/* Breaks a document's lines into rows of a given width, so that no byte of it is left out. */
#pragma once

#include "tui/console/document.h"
#include "tui/render.h"

struct wrapped_row {
    size_t line;
    size_t start; /* in the document's text; a line's first row starts with its margin */
};

struct wrapped_rows {
    struct wrapped_row *items;
    size_t count;
};

struct margin {
    size_t size;
    int width;
};

/* Replaces the rows. */
void wrap_document(const struct document *document, int width, struct wrapped_rows *rows);
size_t wrap_row_end(const struct document *document, const struct wrapped_rows *rows, size_t index);
/* A margin that would leave too little room counts as part of the text. */
struct margin wrap_margin(const struct document *document, size_t line, int width);
/* As render_glyph, but a tab is blank up to the next stop after `column`. */
struct glyph wrap_glyph(const char *text, size_t size, int column);
