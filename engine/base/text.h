/* C strings, lists of them, and the spellings of sizes and times. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include "engine/base/buffer.h"

/* These return strings that the caller frees. text_copy(NULL) is NULL. */
char *text_copy(const char *text);
char *text_slice(const char *text, size_t size);
/* At most `limit` bytes of the first line, in whole characters, and " ..." if there is more. */
char *text_first_line(const char *text, size_t limit);
char *text_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
/* In a function like printf: the formatted text, which the caller frees. */
#define FORMATTED(format)                                                                          \
    ({                                                                                             \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        char *formatted_ = text_format_list(format, arguments_);                                   \
        va_end(arguments_);                                                                        \
        formatted_;                                                                                \
    })

char *text_format_list(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));
/* Frees *place and puts a copy of `text` there. */
void text_replace(char **place, const char *text);

/* NULL equals only NULL. */
bool text_equal(const char *left, const char *right);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
/* A table of strings that ends with NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* The index of `name` in a table that ends with NULL, or -1. */
int text_index(const char *const *names, const char *name);

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* How many bytes at the start are UTF-8. */
size_t text_utf8_span(const char *data, size_t size);
bool text_is_utf8(const char *data, size_t size);
/* The size less the start of a last character, whose other bytes may be yet to come. */
size_t text_whole_size(const char *data, size_t size);
/* Fails if the text starts as UTF-16 or UTF-32 does, with or without a byte order mark. */
bool text_check_encoding(const char *data, size_t size, struct error *error);
/* Adds the bytes with U+FFFD in place of each one that is not UTF-8. */
void text_add_as_utf8(struct buffer *out, const char *data, size_t size);
void text_add_base64(struct buffer *out, const char *data, size_t size);
bool text_decode_base64(struct buffer *out, const char *text, size_t size);
/* Adds a word so that a POSIX shell reads it back unchanged. */
void text_add_quoted(struct buffer *out, const char *word);

/* Owned strings. items is NULL or ends with NULL, so it can serve as argv. */
struct strings {
    char **items;
    size_t count;
};

#define OWNED_STRINGS OWNED(strings_free)

void strings_free(struct strings *strings);
void strings_add(struct strings *strings, const char *text);
void strings_add_owned(struct strings *strings, char *text);
void strings_add_all(struct strings *strings, const struct strings *more);
bool strings_contain(const struct strings *strings, const char *text);
char *strings_join(const struct strings *strings, const char *separator);

/* A short spelling returned by value: printf("%s", size_label(bytes).text). */
struct label {
    char text[40];
};

bool number_parse(const char *text, int64_t *number, struct error *error);
/* "512", "64k", "1.5G", "2GiB": powers of 1024. */
bool size_parse(const char *text, int64_t *bytes, struct error *error);
struct label size_label(int64_t bytes);
/* "30", "0.5", "250ms", "5m", "2h", "30d": seconds unless a unit follows. */
bool duration_parse(const char *text, int64_t *milliseconds, struct error *error);
struct label duration_label(int64_t milliseconds);
