/* Tells code from comments and strings, for the rules and for syntax colours. */
#pragma once

#include "engine/base/text.h"
#include "engine/model/language.h"

enum token_kind {
    TOKEN_CODE,
    TOKEN_COMMENT,
    TOKEN_DOCSTRING,
    TOKEN_STRING,
    TOKEN_HEREDOC,
    TOKEN_KEYWORD,
    TOKEN_NUMBER,
    TOKEN_VARIABLE,
    TOKEN_COMMAND, /* a shell word in command position */
};

/* Sets kinds[i] to the enum token_kind of code[i], for each of the `size` bytes. */
void lexer_classify(enum language language, const char *code, size_t size, unsigned char *kinds);
/*
 * Gives each byte its mark (see syntax.h), in any language but shell. Keywords and numbers stay
 * TOKEN_CODE. Returns where a string has no end or nesting is too deep, or NOWHERE.
 */
size_t lexer_mark(enum language language, const char *code, size_t size, unsigned char *marks);
