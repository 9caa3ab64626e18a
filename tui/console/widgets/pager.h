/* A document, wrapped to an area and scrolled. Places in it are offsets into its text. */
#pragma once

#include "tui/console/widgets/document.h"
#include "tui/console/widgets/pen.h"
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

/* Breaks lines into rows of a given width, in place of any, so that no byte is left out. */
void wrap_document(const struct document *document, int width, struct wrapped_rows *rows);
size_t wrap_row_end(const struct document *document, const struct wrapped_rows *rows, size_t index);
/* A margin that would leave too little room counts as part of the text. */
struct margin wrap_margin(const struct document *document, size_t line, int width);
/* As render_glyph, but a tab is blank up to the next stop after `column`. */
struct glyph wrap_glyph(const char *text, size_t size, int column);

struct pager {
    struct document document;
    struct wrapped_rows rows;
    int width; /* that the rows were wrapped to, or 0 */
    int height;
    size_t top;    /* a place on the first row in view */
    size_t mark;   /* the index of the current one */
    size_t match;  /* the place of the last match found, or 0 */
    bool at_end;   /* it stays at the end as the text grows */
    bool is_built; /* false when the document is out of date */
};

#define OWNED_PAGER OWNED(pager_free)

void pager_free(struct pager *pager);
/* Takes the document, and keeps the same text in view as far as marks can tell. */
void pager_replace(struct pager *pager, struct document *document);
/* Returns how many rows the document has at this width. */
int pager_wrap(struct pager *pager, int width);
/* Wraps, and gives the pager its height. The calls below need that. */
void pager_fit(struct pager *pager, struct area area);

size_t pager_row_at(const struct pager *pager, size_t place);
size_t pager_top_row(const struct pager *pager);
bool pager_shows(const struct pager *pager, size_t place);
void pager_scroll(struct pager *pager, long rows);
/* Makes a mark current and brings it into view. */
void pager_go_to_mark(struct pager *pager, size_t index);
/* Goes to the next (1) or previous (-1) match, round the ends. Lower case matches any case. */
bool pager_search(struct pager *pager, const char *text, int direction);

/* `sought` may be NULL. */
void pager_draw(const struct pager *pager, struct area area, const char *sought);
