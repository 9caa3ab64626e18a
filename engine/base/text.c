#include "engine/base/text.h"

#include <nettle/base64.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

char *text_copy(const char *text)
{
    return text ? must_exist(strdup(text)) : NULL;
}

char *text_slice(const char *text, size_t size)
{
    return must_exist(strndup(text, size));
}

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must_exist(size < 0 ? NULL : text);
}

void text_replace(char **place, const char *text)
{
    char *copy = text_copy(text);
    free(*place);
    *place = copy;
}

bool text_equal(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t size = strlen(text);
    size_t suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

int text_index(const char *const *names, const char *name)
{
    for (int i = 0; names && names[i]; i++) {
        if (text_equal(names[i], name))
            return i;
    }
    return -1;
}

/* How many bytes at the start are UTF-8. */
static size_t utf8_span(const char *data, size_t size)
{
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)data;
    size_t at = 0;
    while (at < size) {
        utf8proc_int32_t character;
        utf8proc_ssize_t length =
            bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, (ssize_t)(size - at), &character);
        if (length < 0)
            break;
        at += (size_t)length;
    }
    return at;
}

bool text_is_utf8(const char *data, size_t size)
{
    return utf8_span(data, size) == size;
}

/* Without a mark, code and JSON start with ASCII, of which every other byte is then zero. */
bool text_check_encoding(const char *data, size_t size, struct error *error)
{
    bool is_marked = size >= 2 && (!memcmp(data, "\xFF\xFE", 2) || !memcmp(data, "\xFE\xFF", 2));
    bool is_wide = size >= 4 &&
                   ((data[0] && !data[1] && !data[3]) || (!data[0] && !data[2] && data[3]) ||
                    !memcmp(data, "\0\0\xFE\xFF", 4));
    return (!is_marked && !is_wide) ||
           error_set(error, "the text is UTF-16 or UTF-32, and must be saved as UTF-8");
}

void text_add_as_utf8(struct buffer *out, const char *data, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        size_t span = utf8_span(data + at, size - at);
        buffer_add(out, data + at, span);
        at += span;
        if (at < size)
            buffer_add_text(out, "\xEF\xBF\xBD");
    }
}

void text_add_base64(struct buffer *out, const char *data, size_t size)
{
    size_t room = BASE64_ENCODE_RAW_LENGTH(size);
    base64_encode_raw(buffer_reserve(out, room), size, (const uint8_t *)(size ? data : ""));
    buffer_resize(out, out->size + room);
}

bool text_decode_base64(struct buffer *out, const char *text, size_t size)
{
    struct base64_decode_ctx decoder;
    size_t decoded = BASE64_DECODE_LENGTH(size);
    uint8_t *room = (uint8_t *)buffer_reserve(out, decoded);
    base64_decode_init(&decoder);
    bool valid = base64_decode_update(&decoder, &decoded, room, size, text) &&
                 base64_decode_final(&decoder);
    buffer_resize(out, out->size + (valid ? decoded : 0));
    return valid;
}

void text_add_quoted(struct buffer *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:@,";
    if (*word && !word[strspn(word, plain)]) {
        buffer_add_text(out, word);
        return;
    }
    buffer_add_byte(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            buffer_add_text(out, "'\\'");
        buffer_add_byte(out, *word);
    }
    buffer_add_byte(out, '\'');
}

void strings_free(struct strings *strings)
{
    list_each (item, strings)
        free(*item);
    free(strings->items);
    *strings = (struct strings){0};
}

void strings_add_owned(struct strings *strings, char *text)
{
    *list_add(strings) = text;
}

void strings_add(struct strings *strings, const char *text)
{
    strings_add_owned(strings, text_copy(text));
}

void strings_add_all(struct strings *strings, const struct strings *more)
{
    list_each (item, more)
        strings_add(strings, *item);
}

bool strings_contain(const struct strings *strings, const char *text)
{
    list_each (item, strings) {
        if (text_equal(*item, text))
            return true;
    }
    return false;
}

char *strings_join(const struct strings *strings, const char *separator)
{
    struct buffer joined = {0};
    list_each (item, strings) {
        buffer_add_text(&joined, item == strings->items ? "" : separator);
        buffer_add_text(&joined, *item);
    }
    return buffer_take(&joined);
}
