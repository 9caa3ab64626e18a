/* What the lexers say of each byte: an enum token_kind, with the detail that the scanner needs. */
#pragma once

#include "engine/scan/lexer.h"
#include "engine/scan/words.h"

enum {
    /* Kinds of TOKEN_STRING. */
    MARK_RAW = TOKEN_COMMAND + 1, /* backslashes stand for themselves */
    MARK_PATTERN,                 /* a regex or a list of words */
    MARK_SHELL,                   /* a command, as in backticks */

    MARK_KIND = 0x0f,
    MARK_QUOTE = 0x10, /* a string's delimiter or prefix */
    /* The top bits count the strings whose interpolations hold this byte. */
    MARK_DEPTH_SHIFT = 5,
    MARK_DEPTH_LIMIT = 7,
};

static inline int mark_kind(unsigned char mark)
{
    return mark & MARK_KIND;
}

static inline int mark_depth(unsigned char mark)
{
    return mark >> MARK_DEPTH_SHIFT;
}

static inline enum token_kind mark_token(unsigned char mark)
{
    return mark_kind(mark) > TOKEN_COMMAND ? TOKEN_STRING : (enum token_kind)mark_kind(mark);
}

/*
 * Marks a script in any language but shell, leaving keywords and numbers as TOKEN_CODE. Returns
 * where it lost its way (a string without an end, or nesting too deep), or NOWHERE.
 */
size_t marks_fill(enum language language, const char *code, size_t size, unsigned char *marks);
