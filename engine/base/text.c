#include "engine/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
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

char *text_format_list(const char *format, va_list arguments)
{
    char *text = NULL;
    return must_exist(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    return FORMATTED(format);
}

char *text_first_line(const char *text, size_t limit)
{
    size_t size = strcspn(text, "\n");
    size = text_utf8_span(text, size < limit ? size : limit);
    bool is_whole = !text[size + strspn(text + size, "\n")];
    return text_format("%.*s%s", (int)size, text, is_whole ? "" : " ...");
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

size_t text_utf8_span(const char *data, size_t size)
{
    size_t at = 0;
    while (at < size) {
        uint64_t eight = UINT64_MAX; /* ASCII passes eight bytes at a time */
        if (size - at >= sizeof eight)
            memcpy(&eight, data + at, sizeof eight);
        int32_t character;
        ssize_t length = (eight & 0x8080808080808080)
                             ? utf8proc_iterate((const uint8_t *)data + at, (ssize_t)(size - at),
                                                &character)
                             : (ssize_t)sizeof eight;
        if (length < 0)
            break;
        at += (size_t)length;
    }
    return at;
}

bool text_is_utf8(const char *data, size_t size)
{
    return text_utf8_span(data, size) == size;
}

/* Without a mark, code and JSON start with ASCII, of which every other byte is then zero. */
size_t text_whole_size(const char *data, size_t size)
{
    for (size_t present = 1; present < 4 && present <= size; present++) {
        unsigned char byte = (unsigned char)data[size - present];
        size_t needed = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 1;
        if ((byte & 0xC0) != 0x80)
            return present < needed ? size - present : size;
    }
    return size;
}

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
        size_t span = text_utf8_span(data + at, size - at);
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

/* Largest first. The first name is the one that labels use. */
struct quantity_unit {
    int64_t factor;
    const char *names[5];
};

static const struct quantity_unit size_units[] = {
    {INT64_C(1) << 40, {"T", "TB", "TiB"}},
    {1 << 30, {"G", "GB", "GiB"}},
    {1 << 20, {"M", "MB", "MiB"}},
    {1 << 10, {"K", "KB", "KiB"}},
    {1, {"B", ""}},
    {0},
};

static const struct quantity_unit duration_units[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hour", "hours"}},
    {60000, {"m", "min", "minute", "minutes"}},
    {1000, {"s", "", "sec", "second", "seconds"}},
    {1, {"ms"}},
    {0},
};

static int64_t unit_factor(const struct quantity_unit *units, const char *name)
{
    for (; units->factor; units++) {
        for (size_t i = 0; i < COUNT_OF(units->names) && units->names[i]; i++) {
            if (strcasecmp(units->names[i], name) == 0)
                return units->factor;
        }
    }
    return 0;
}

static bool quantity_parse(const struct quantity_unit *units, const char *text, int64_t *quantity)
{
    char *end;
    double amount = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789."))
        return false;
    int64_t factor = unit_factor(units, end + strspn(end, " "));
    amount *= (double)factor;
    if (!factor || amount > 0x1p53)
        return false;
    *quantity = amount > 0 && amount < 1 ? 1 : (int64_t)(amount + 0.5);
    return true;
}

static struct label quantity_label(const struct quantity_unit *unit, int64_t quantity)
{
    while (unit->factor > 1 && quantity < unit->factor)
        unit++;
    struct label label;
    int64_t tenths = (int64_t)((double)quantity * 10 / (double)unit->factor + 0.5);
    if (tenths % 10)
        snprintf(label.text, sizeof(label.text), "%" PRId64 ".%d%s", tenths / 10,
                 (int)(tenths % 10), unit->names[0]);
    else
        snprintf(label.text, sizeof(label.text), "%" PRId64 "%s", tenths / 10, unit->names[0]);
    return label;
}

bool number_parse(const char *text, int64_t *number, struct error *error)
{
    char *end;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return error_set(error, "\"%s\" is not a whole number", text);
    *number = parsed;
    return true;
}

bool size_parse(const char *text, int64_t *bytes, struct error *error)
{
    return quantity_parse(size_units, text, bytes) ||
           error_set(error, "\"%s\" is not a size such as 512M or 2G", text);
}

struct label size_label(int64_t bytes)
{
    return quantity_label(size_units, bytes);
}

bool duration_parse(const char *text, int64_t *milliseconds, struct error *error)
{
    return quantity_parse(duration_units, text, milliseconds) ||
           error_set(error, "\"%s\" is not a time such as 30 (seconds), 5m or 2h", text);
}

struct label duration_label(int64_t milliseconds)
{
    return quantity_label(duration_units, milliseconds);
}
