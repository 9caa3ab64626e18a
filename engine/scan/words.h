/* Small helpers for reading source text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define NOWHERE SIZE_MAX

struct scan_span {
    size_t start;
    size_t end;
};

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Can it be part of a name? All of a character that is not ASCII can. */
static inline bool is_word(char c)
{
    static const bool table[256] = {['0' ... '9'] = true,
                                    ['A' ... 'Z'] = true,
                                    ['_'] = true,
                                    ['a' ... 'z'] = true,
                                    [0x80 ... 0xff] = true};
    return table[(unsigned char)c];
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\f';
}

static inline bool is_newline(char c)
{
    return c == '\n' || c == '\r';
}

static inline bool is_continuation_byte(char c)
{
    return (c & 0xc0) == 0x80;
}

static inline bool is_one_of(char c, const char *set)
{
    for (; *set; set++)
        if (*set == c)
            return true;
    return false;
}

/* A place in a text. */
struct cursor {
    const char *code;
    size_t size;
    size_t at;
};

/* NUL past the end. */
static inline char cursor_peek(const struct cursor *cursor, size_t ahead)
{
    return (char)(cursor->at + ahead < cursor->size ? cursor->code[cursor->at + ahead] : 0);
}

static inline void cursor_skip(struct cursor *cursor, const char *bytes)
{
    while (is_one_of(cursor_peek(cursor, 0), bytes))
        cursor->at++;
}

static inline bool cursor_sees(const struct cursor *cursor, const char *text)
{
    for (size_t i = 0; text[i]; i++)
        if (cursor_peek(cursor, i) != text[i])
            return false;
    return true;
}

/* How many bytes of a name stand at `at`; `extra` is one more byte that a name may hold, or NUL. */
static inline size_t name_size(const char *code, size_t size, size_t at, char extra)
{
    size_t end = at;
    while (end < size && (is_word(code[end]) || (extra && code[end] == extra)))
        end++;
    return end - at;
}

/* How many bytes in a row are the same as the one at `at`. */
static inline size_t run_size(const void *data, size_t size, size_t at)
{
    const char *bytes = data;
    size_t end = at + 1;
    while (size - end >= 8 && memcmp(bytes + end - 1, bytes + end, 8) == 0)
        end += 8;
    while (end < size && bytes[end] == bytes[at])
        end++;
    return end - at;
}

/* Where the next `c` is, or the size. */
size_t cursor_find(const struct cursor *cursor, char c);
/*
 * Moves from the start of a here-document past the line that holds only `word`, after any of the
 * bytes in `indent`. Returns where that line starts, or the size if there is none.
 */
size_t cursor_skip_heredoc(struct cursor *cursor, const char *word, size_t size,
                           const char *indent);
/* Moves past a backslash escape as C spells them. Gives a blank for what is not plain ASCII. */
char cursor_unescape(struct cursor *cursor);

/* A copy with a control character for each byte that is not UTF-8; or NULL if there is none. */
char *replace_invalid_utf8(const char *text, size_t size);

/* Is the word in a list of words between single spaces? The list may be NULL. */
bool words_have(const char *list, const char *word, size_t size);

/* The same for a string, which may be NULL. */
bool words_list(const char *list, const char *text);
/* Points `word` at each word of such a list in turn. */
#define words_each(word, list)                                                                     \
    for (const char *word = (list); word && *word;                                                 \
         word = strchrnul(word, ' '), word += *word == ' ')
