/*
 * What the two halves of the lexer share: marks.c reads code, and marks_string.c strings. A lex_
 * function that returns bool is false if it read nothing.
 */
#pragma once

#include "engine/scan/source/marks.h"
#include "engine/scan/source/syntax.h"

enum { HEREDOC_LIMIT = 16 };

struct heredoc {
    struct span word;
    bool raw;
    bool indented;
};

struct lexer {
    struct cursor in;
    const struct syntax *syntax;
    unsigned char *marks;
    bool opens[256];
    size_t lost;
    int depth;
    size_t brackets;
    struct span last; /* the last token that was no comment */
    bool after_value; /* it was a value, or a word */
    struct heredoc heredocs[HEREDOC_LIMIT];
    size_t heredoc_count;
};

static inline char peek(const struct lexer *lexer, size_t ahead)
{
    return cursor_peek(&lexer->in, ahead);
}

static inline char previous(const struct lexer *lexer)
{
    return (char)(lexer->in.at ? lexer->in.code[lexer->in.at - 1] : 0);
}

static inline void mark_until(struct lexer *lexer, size_t end, int kind)
{
    end = end < lexer->in.size ? end : lexer->in.size;
    int value = kind | lexer->depth << MARK_DEPTH_SHIFT;
    if (value != TOKEN_CODE)
        memset(lexer->marks + lexer->in.at, value, end - lexer->in.at);
    lexer->in.at = end;
}

static inline void mark(struct lexer *lexer, size_t size, int kind)
{
    mark_until(lexer, lexer->in.at + size, kind);
}

static inline void lose(struct lexer *lexer, size_t at)
{
    if (at < lexer->lost)
        lexer->lost = at;
}

static inline size_t word_size(const struct lexer *lexer, size_t from)
{
    return name_size(lexer->in.code, lexer->in.size, lexer->in.at + from, lexer->syntax->name_byte);
}

static inline bool last_is(const struct lexer *lexer, const char *words)
{
    return words_have(words, lexer->in.code + lexer->last.start,
                      lexer->last.end - lexer->last.start);
}

/* Reads to the end of the script or of an interpolation, where `formatted` lets ":" end it too. */
void lex_code(struct lexer *lexer, bool formatted);
/* Would a "/" here start a regex rather than divide? */
bool lexer_expects_value(const struct lexer *lexer);

const struct quote *lexer_find_quote(const struct lexer *lexer, size_t ahead);
void lex_string(struct lexer *lexer, const struct quote *quote, size_t prefix);
/* These two are given the size of the word at the cursor. */
bool lex_prefixed_string(struct lexer *lexer, size_t size);
bool lex_named_string(struct lexer *lexer, size_t size);
bool lex_heredoc_opener(struct lexer *lexer);
void lex_heredoc(struct lexer *lexer, const struct heredoc *heredoc);
