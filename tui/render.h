/*
 * The one renderer for untrusted text. Control, bidi and invisible characters and stray bytes
 * become visible escapes; nothing is dropped. Outside UTF-8 locales all but ASCII is escaped.
 */
#pragma once

#include <stdio.h>

#include "engine/base/json.h"

enum { GLYPH_MARK_LIMIT = 3 }; /* combining marks on one character; more are escaped */

/* One character with its combining marks, or the escape that stands for one. */
struct glyph {
    size_t size; /* bytes of the source; at least 1 */
    int width;   /* columns; at least 1 */
    bool escaped;
    /*
     * What to put on a grid of cells. It lacks the selector or joiner that may follow an emoji, as
     * terminals disagree on the width of those and would draw later text over its neighbours.
     */
    char text[4 * (1 + GLYPH_MARK_LIMIT) + 1];
};

/* Takes up the user's locale, the first time, and says whether it is UTF-8. */
bool render_is_unicode(void);
/* The first glyph of text that is not empty. Tabs and newlines are escaped like other controls. */
struct glyph render_glyph(const char *text, size_t size);
/* The columns that render_line would fill. */
size_t render_width(const char *text, size_t size);

/* Adds text that stays on one line. */
void render_line(struct buffer *out, const char *text, size_t size);
/* Adds text whose newlines and tabs stay what they are. */
void render_block(struct buffer *out, const char *text, size_t size);

/* printf for one line: all of it goes through render_line, and a newline follows. */
void print_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);
void print_block(FILE *stream, const char *text, size_t size);
/* One line of JSON on stdout, with \u escapes for what a terminal would act on. Takes the value. */
void print_json(json_t *value);
/* Exact bytes for a program, and rendered ones for a terminal. */
bool print_bytes(FILE *stream, const struct buffer *bytes, struct error *error);

/* How far a text that is still growing has been rendered. It starts zeroed. */
struct render_mark {
    size_t last_glyph; /* where it starts: more may yet join it */
    size_t end;
};

/* Adds what is new in the text. However it grew, the parts add up to its render_block. */
void render_more(struct buffer *out, const struct buffer *text, bool is_whole,
                 struct render_mark *mark);
/* Likewise for print_bytes. */
bool print_more(FILE *stream, const struct buffer *bytes, bool is_whole, struct render_mark *mark,
                struct error *error);
