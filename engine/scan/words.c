#include "engine/scan/words.h"

#include "engine/base/text.h"

size_t cursor_find(const struct cursor *cursor, char c)
{
    const char *found = memchr(cursor->code + cursor->at, c, cursor->size - cursor->at);
    return found ? (size_t)(found - cursor->code) : cursor->size;
}

size_t cursor_skip_heredoc(struct cursor *cursor, const char *word, size_t size, const char *indent)
{
    while (cursor->at < cursor->size) {
        size_t line = cursor->at;
        size_t end = cursor_find(cursor, '\n');
        size_t start = line;
        while (start < end && is_one_of(cursor->code[start], indent))
            start++;
        cursor->at = end + (end < cursor->size);
        if (end - start == size && memcmp(cursor->code + start, word, size) == 0)
            return line;
    }
    return cursor->size;
}

static unsigned read_number(struct cursor *cursor, unsigned base, int most_digits)
{
    unsigned value = 0;
    for (; most_digits > 0; most_digits--, cursor->at++) {
        char c = cursor_peek(cursor, 0);
        unsigned digit = is_digit(c) ? (unsigned)(c - '0')
                                     : (unsigned char)((c | 0x20) - 'a') + 10U;
        if (digit >= base)
            break;
        value = value * base + digit;
    }
    return value;
}

char cursor_unescape(struct cursor *cursor)
{
    cursor->at++;
    char c = cursor_peek(cursor, 0);
    unsigned value = 0;
    if (c >= '0' && c <= '7') {
        value = read_number(cursor, 8, 3);
    } else if (is_one_of(c, "xuU")) {
        cursor->at++;
        value = read_number(cursor, 16, c == 'x' ? 2 : c == 'u' ? 4 : 8);
    } else if (is_one_of(c, "nrt\\'\"`")) {
        cursor->at++;
        value = c == 'n' || c == 'r' ? '\n' : c == 't' ? '\t' : (unsigned char)c;
    } else {
        return '\\';
    }
    return (char)(value == '\n' || (value >= ' ' && value <= '~') ? value : ' ');
}

char *replace_invalid_utf8(const char *text, size_t size)
{
    char *valid = NULL;
    for (size_t at = 0; at < size && (at += text_utf8_span(text + at, size - at)) < size; at++) {
        valid = valid ? valid : memcpy(must_allocate(size + 1, 1), text, size);
        valid[at] = '\x1a';
    }
    return valid;
}

bool words_have(const char *list, const char *word, size_t size)
{
    while (list && *list) {
        const char *end = strchrnul(list, ' ');
        if ((size_t)(end - list) == size && memcmp(list, word, size) == 0)
            return true;
        list = end + (*end == ' ');
    }
    return false;
}

bool words_list(const char *list, const char *text)
{
    return text && words_have(list, text, strlen(text));
}
