#include "engine/base/json.h"

#include <string.h>

#include "engine/base/file.h"

enum { FILE_LIMIT = 16 << 20 };

static bool is_too_deep(json_t *value, int room)
{
    if (!json_is_object(value) && !json_is_array(value))
        return false;
    if (room == 0)
        return true;
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (is_too_deep(json_array_get(value, i), room - 1))
            return true;
    }
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        if (is_too_deep(json_object_iter_value(at), room - 1))
            return true;
    }
    return false;
}

json_t *json_parse_object(const char *data, size_t size, struct error *error)
{
    if (!text_check_encoding(data, size, error))
        return NULL;
    size_t mark = size >= 3 && memcmp(data, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    json_error_t cause;
    OWNED_JSON json_t *value = json_loadb(size ? data + mark : "", size - mark,
                                          JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &cause);
    if (value ? is_too_deep(value, JSON_DEPTH_LIMIT)
              : json_error_code(&cause) == json_error_stack_overflow)
        error_format(error, "JSON nested more than %d deep", JSON_DEPTH_LIMIT);
    else if (!value)
        error_format(error, "bad JSON at line %d, column %d: %s", cause.line, cause.column,
                     cause.text);
    else if (!json_is_object(value))
        error_format(error, "expected a JSON object, not a list");
    else
        return take(value);
    return NULL;
}

json_t *json_read_object(int folder, const char *path, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    if (!file_read(folder, path, FILE_LIMIT, &text, error))
        return NULL;
    json_t *object = json_parse_object(text.data, text.size, error);
    if (!object)
        error_prefix(error, "%s", path);
    return object;
}

static int add_piece(const char *piece, size_t size, void *out)
{
    buffer_add(out, piece, size);
    return 0;
}

static void dump(struct buffer *out, const json_t *value, size_t flags)
{
    json_dump_callback(value, add_piece, out,
                       flags | JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

void json_write(struct buffer *out, const json_t *value)
{
    dump(out, value, 0);
}

void json_write_canonical(struct buffer *out, const json_t *value)
{
    dump(out, value, JSON_SORT_KEYS | JSON_ENSURE_ASCII);
}

json_t *json_text(const char *text)
{
    return text ? json_text_sized(text, strlen(text)) : json_null();
}

json_t *json_text_sized(const char *data, size_t size)
{
    if (text_is_utf8(data, size))
        return must_exist(json_stringn_nocheck(size ? data : "", size));
    OWNED_BUFFER struct buffer text = {0};
    text_add_as_utf8(&text, data, size);
    return must_exist(json_stringn_nocheck(text.data, text.size));
}

const char *json_member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* Collects each member of the outermost object, less its blanks, until one is the id. */
static void collect_member(struct json_scan *scan, char byte)
{
    static const char *const spellings[] = {
        "\"id\":", "\"\\u0069d\":", "\"i\\u0064\":", "\"\\u0069\\u0064\":"};
    bool has_room = scan->member_size < sizeof(scan->member);
    if (scan->depth > 1 || scan->in_string || (byte != ',' && byte != '}')) {
        if (has_room)
            scan->member[scan->member_size++] = byte;
        return;
    }
    for (size_t i = 0; has_room && i < COUNT_OF(spellings); i++)
        scan->has_id |= scan->member_size > strlen(spellings[i]) &&
                        text_starts(scan->member, spellings[i]);
    if (!scan->has_id)
        scan->member_size = 0;
}

void json_scan_step(struct json_scan *scan, char byte)
{
    if (scan->broken || (!scan->in_string && byte && strchr(JSON_BLANKS, byte)))
        return;
    if (scan->depth > 0 && !scan->has_id)
        collect_member(scan, byte);
    if (scan->in_string) {
        scan->broken = byte == '\n';
        scan->in_string = byte != '"' || scan->escaped;
        scan->escaped = byte == '\\' && !scan->escaped;
        return;
    }
    scan->last = byte;
    if (scan->closed) {
        scan->broken = true;
    } else if (byte == '"') {
        scan->in_string = true;
    } else if (byte == '{' || byte == '[') {
        scan->depth++;
        scan->open_lists += byte == '[';
    } else if (byte == '}' || byte == ']') {
        scan->closed = --scan->depth == 0;
        scan->open_lists -= byte == ']' && scan->open_lists > 0;
    }
}

json_t *json_scan_id(const struct json_scan *scan)
{
    const char *colon = scan->has_id ? memchr(scan->member, ':', scan->member_size) : NULL;
    return colon ? json_loadb(colon + 1, (size_t)(scan->member + scan->member_size - colon - 1),
                              JSON_DECODE_ANY, NULL)
                 : NULL;
}
