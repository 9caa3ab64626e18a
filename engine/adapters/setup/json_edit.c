#include "engine/adapters/setup/json_edit.h"

#include <string.h>

#include "engine/adapters/splice.h"

#define SPACE " \t\r\n"

struct document {
    struct buffer *text;
    const char *plain; /* the same bytes, with comments blanked; known to be valid */
};

struct span {
    size_t start;
    size_t end;
};

static char *after_string(char *quote)
{
    char *at = quote + 1;
    while (*at && *at != '"')
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return *at ? at + 1 : at;
}

static size_t comment_size(const char *at)
{
    const char *end = text_starts(at, "/*") ? strstr(at + 2, "*/") : NULL;
    return end ? (size_t)(end + 2 - at) : text_starts(at, "//") ? strcspn(at, "\r\n") : 0;
}

static void blank_comments(char *text)
{
    if (text_starts(text, BYTE_ORDER_MARK))
        memset(text, ' ', sizeof BYTE_ORDER_MARK - 1);
    for (char *at = text; *at; at = *at == '"' ? after_string(at) : at + 1) {
        size_t size = comment_size(at);
        for (size_t i = 0; i < size; i++)
            at[i] = at[i] == '\n' ? '\n' : ' ';
    }
}

/* The next value or key at or after `from`, or NULL at a closing bracket. */
static json_t *read_value(const struct document *document, size_t from, struct span *span)
{
    span->start = from + strspn(document->plain + from, SPACE ",:");
    json_error_t where;
    json_t *value = json_loadb(document->plain + span->start, document->text->size - span->start,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &where);
    span->end = span->start + (size_t)where.position;
    return value;
}

static json_t *find_member(const struct document *document, struct span object, const char *key,
                           struct span *span)
{
    for (size_t at = object.start + 1;; at = span->end) {
        OWNED_JSON json_t *name = read_value(document, at, span);
        OWNED_JSON json_t *value = name ? read_value(document, span->end, span) : NULL;
        if (!value || text_equal(json_string_value(name), key))
            return take(value);
    }
}

static char *indent_at(const char *text, size_t at)
{
    while (at > 0 && text[at - 1] != '\n')
        at--;
    return text_slice(text + at, strspn(text + at, " \t"));
}

/* A new line, `depth` steps further in than the line that holds `beside`, as this file spells it.
 */
static void add_line_break(struct buffer *out, const struct document *document, size_t beside,
                           size_t depth)
{
    const char *first_key = strchrnul(document->plain, '"');
    OWNED_MEMORY char *step = indent_at(document->text->data, first_key - document->plain);
    OWNED_MEMORY char *indent = indent_at(document->text->data, beside);
    buffer_format(out, "%s%s", strstr(document->text->data, "\r\n") ? "\r\n" : "\n", indent);
    while (depth-- > 0)
        buffer_add_text(out, *step && *first_key ? step : "  ");
}

static void add_value(struct buffer *out, const struct document *document, const json_t *value,
                      size_t beside, size_t depth)
{
    OWNED_MEMORY char *spelled = must_exist(json_dumps(value, JSON_INDENT(1) | JSON_ENCODE_ANY));
    for (const char *at = spelled; *at; at++) {
        size_t steps = *at == '\n' ? strspn(at + 1, " ") : 0;
        if (*at == '\n')
            add_line_break(out, document, beside, depth + steps);
        else
            buffer_add_byte(out, *at);
        at += steps;
    }
}

static void replace(const struct document *document, struct span span, const json_t *value)
{
    OWNED_BUFFER struct buffer new = {0};
    add_value(&new, document, value, span.start, 0);
    text_splice(document->text, span.start, span.end, new.data);
}

static size_t before_space(const char *text, size_t at)
{
    while (strchr(SPACE, text[at - 1]))
        at--;
    return at;
}

/* The comma goes after the last value, and the new one after any comment on that. */
static void append(const struct document *document, struct span container, const char *key,
                   const json_t *value)
{
    size_t close = container.end - 1;
    size_t after_values = before_space(document->plain, close);
    size_t after_comments = before_space(document->text->data, close);
    OWNED_BUFFER struct buffer new = {0};
    add_line_break(&new, document, container.start, 1);
    if (key) {
        OWNED_JSON json_t *name = json_text(key);
        json_write(&new, name);
        buffer_add_text(&new, ": ");
    }
    add_value(&new, document, value, container.start, 1);
    add_line_break(&new, document, container.start, 0);
    text_splice(document->text, after_comments, close, new.data);
    if (after_values > container.start + 1)
        text_splice(document->text, after_values, after_values, ",");
}

static void put_item(const struct document *document, struct span list,
                     const struct json_edit *edit)
{
    struct span stale = {0};
    for (struct span span = {.end = list.start + 1};;) {
        OWNED_JSON json_t *item = read_value(document, span.end, &span);
        if (!item)
            break;
        if (json_equal(item, edit->value))
            return;
        if (edit->replaces && edit->replaces(item))
            stale = span;
    }
    if (stale.end > 0)
        replace(document, stale, edit->value);
    else
        append(document, list, NULL, edit->value);
}

/* The edit's value within the objects that these keys name. */
static json_t *nest(const char *const *keys, const struct json_edit *edit)
{
    if (*keys)
        return json_pack("{so}", *keys, nest(keys + 1, edit));
    return edit->kind == JSON_EDIT_ITEM ? json_pack("[O]", edit->value) : json_incref(edit->value);
}

static bool edit_below(const struct document *document, struct span object, const char *const *keys,
                       const struct json_edit *edit, struct error *error)
{
    struct span span;
    OWNED_JSON json_t *old = find_member(document, object, *keys, &span);
    OWNED_JSON json_t *new = nest(keys + 1, edit);
    bool is_leaf = !keys[1] && edit->kind != JSON_EDIT_ITEM;
    if (!old)
        append(document, object, *keys, new);
    else if (json_is_null(old) || (is_leaf && edit->kind == JSON_EDIT_SET && !json_equal(old, new)))
        replace(document, span, new);
    else if (is_leaf)
        return true;
    else if (json_typeof(old) != json_typeof(new))
        return error_set(error, "\"%s\" should be %s", *keys, keys[1] ? "an object" : "a list");
    else if (keys[1])
        return edit_below(document, span, keys + 1, edit, error);
    else
        put_item(document, span, edit);
    return true;
}

bool json_edit(struct buffer *text, const struct json_edit *edit, struct error *error)
{
    OWNED_BUFFER struct buffer plain = {0};
    buffer_add(&plain, buffer_text(text), text->size);
    buffer_add_text(&plain, " ");
    blank_comments(plain.data);
    if (strspn(plain.data, SPACE) == plain.size) {
        bool ends_line = text->size == 0 || text->data[text->size - 1] == '\n';
        buffer_add_text(text, ends_line ? "{}\n" : "\n{}\n");
        return json_edit(text, edit, error);
    }
    OWNED_JSON json_t *checked = json_parse_object(plain.data, text->size, error);
    if (!checked)
        return false;
    struct span top = {strspn(plain.data, SPACE), before_space(plain.data, text->size)};
    return edit_below(&(struct document){text, plain.data}, top, edit->keys, edit, error);
}
