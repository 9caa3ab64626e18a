#include "engine/adapters/setup/config_edit.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"

/* Puts `new` in place of the bytes from `start` up to `end`. */
static void text_splice(struct buffer *text, size_t start, size_t end, const char *new)
{
    struct buffer whole = {0};
    buffer_add(&whole, buffer_text(text), start);
    buffer_add_text(&whole, new);
    buffer_add(&whole, buffer_text(text) + end, text->size - end);
    buffer_free(text);
    *text = whole;
}

struct json_document {
    struct buffer *text;
    const char *plain; /* the same bytes, with comments blanked; known to be valid */
};

struct json_span {
    size_t start;
    size_t end;
};

static char *after_json_string(char *quote)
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
    for (char *at = text; *at; at = *at == '"' ? after_json_string(at) : at + 1) {
        size_t size = comment_size(at);
        for (size_t i = 0; i < size; i++)
            at[i] = at[i] == '\n' ? '\n' : ' ';
    }
}

/* The next value or key at or after `from`, or NULL at a closing bracket. */
static json_t *read_value(const struct json_document *document, size_t from, struct json_span *span)
{
    span->start = from + strspn(document->plain + from, JSON_BLANKS ",:");
    json_error_t where;
    json_t *value = json_loadb(document->plain + span->start, document->text->size - span->start,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &where);
    span->end = span->start + (size_t)where.position;
    return value;
}

static json_t *find_member(const struct json_document *document, struct json_span object,
                           const char *key, struct json_span *span)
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
static void add_line_break(struct buffer *out, const struct json_document *document, size_t beside,
                           size_t depth)
{
    const char *first_key = strchrnul(document->plain, '"');
    OWNED_MEMORY char *step = indent_at(document->text->data, first_key - document->plain);
    OWNED_MEMORY char *indent = indent_at(document->text->data, beside);
    buffer_format(out, "%s%s", strstr(document->text->data, "\r\n") ? "\r\n" : "\n", indent);
    while (depth-- > 0)
        buffer_add_text(out, *step && *first_key ? step : "  ");
}

static void add_value(struct buffer *out, const struct json_document *document, const json_t *value,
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

static void replace(const struct json_document *document, struct json_span span,
                    const json_t *value)
{
    OWNED_BUFFER struct buffer new = {0};
    add_value(&new, document, value, span.start, 0);
    text_splice(document->text, span.start, span.end, new.data);
}

static size_t before_space(const char *text, size_t at)
{
    while (strchr(JSON_BLANKS, text[at - 1]))
        at--;
    return at;
}

/* The comma goes after the last value, and the new one after any comment on that. */
static void append(const struct json_document *document, struct json_span container,
                   const char *key, const json_t *value)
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

static void put_item(const struct json_document *document, struct json_span list,
                     const struct json_edit *edit)
{
    struct json_span stale = {0};
    for (struct json_span span = {.end = list.start + 1};;) {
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

static bool edit_below(const struct json_document *document, struct json_span object,
                       const char *const *keys, const struct json_edit *edit, struct error *error)
{
    struct json_span span;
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
    if (strspn(plain.data, JSON_BLANKS) == plain.size) {
        bool ends_line = text->size == 0 || text->data[text->size - 1] == '\n';
        buffer_add_text(text, ends_line ? "{}\n" : "\n{}\n");
        return json_edit(text, edit, error);
    }
    OWNED_JSON json_t *checked = json_parse_object(plain.data, text->size, error);
    if (!checked)
        return false;
    struct json_span top = {strspn(plain.data, JSON_BLANKS), before_space(plain.data, text->size)};
    return edit_below(&(struct json_document){text, plain.data}, top, edit->keys, edit, error);
}

/* A table's header, or a key and its value, which may take several lines. */
struct toml_statement {
    const char *start;
    const char *value; /* what follows the name */
    const char *end;   /* before any comment; NULL if the statement is malformed */
    char *name;        /* dotted, without quotes and blanks */
    bool is_header;
};

/* NULL if the string is never closed. */
static const char *after_toml_string(const char *at)
{
    size_t quotes = text_starts(at, "\"\"\"") || text_starts(at, "'''") ? 3 : 1;
    const char *opening = at;
    for (at += quotes; *at && strncmp(at, opening, quotes) != 0; at++)
        at += *opening == '"' && at[0] == '\\' && at[1];
    if (!*at)
        return NULL;
    return at + (quotes == 1 ? 1 : strspn(at, *opening == '"' ? "\"" : "'"));
}

/* NULL if quotes or brackets do not pair up. */
static const char *statement_end(const char *at)
{
    const char *end = at;
    int depth = 0;
    while (at && *at && depth >= 0 && (depth > 0 || (*at != '\n' && *at != '#'))) {
        char byte = *at;
        depth += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
        at = strchr("\"'", byte) ? after_toml_string(at)
             : byte == '#'       ? strchrnul(at, '\n')
                                 : at + 1;
        end = strchr(" \t\r", byte) ? end : at;
    }
    return depth != 0 ? NULL : end;
}

/* Reads on from `at`, within a statement whose quotes pair up, to the end of its name. */
static const char *read_name(const char *at, struct buffer *name)
{
    while (!strchr("=[]{}#\r\n", *at)) {
        const char *next = strchr("\"'", *at) ? after_toml_string(at) : at + 1;
        if (next > at + 1)
            buffer_add(name, at + 1, next - at - 2);
        else if (!strchr(" \t", *at))
            buffer_add_byte(name, *at);
        at = next;
    }
    return at;
}

static bool next_statement(const char *at, struct toml_statement *statement)
{
    for (at += strspn(at, " \t\r\n"); *at == '#'; at += strspn(at, " \t\r\n"))
        at = strchrnul(at, '\n');
    if (!*at)
        return false;
    *statement = (struct toml_statement){at, .end = statement_end(at), .is_header = *at == '['};
    struct buffer name = {0};
    const char *after_name = statement->end ? read_name(at + strspn(at, "["), &name) : "";
    statement->name = buffer_take(&name);
    if (*after_name == (statement->is_header ? ']' : '='))
        statement->value = after_name + 1 + strspn(after_name + 1, " \t");
    else
        statement->end = NULL;
    return true;
}

struct toml_place {
    const char *table_end; /* the end of the table's last line; NULL if there is no table */
    const char *start;     /* of the key's statement; NULL if there is none */
    const char *value;
    const char *end;
};

static const char *line_end(const char *from)
{
    const char *end = strchrnul(from, '\n');
    return end - (end > from && end[-1] == '\r');
}

/* Is one dotted name the other, or within it? */
static bool is_within(const char *name, const char *outer)
{
    return text_starts(name, outer) && strchr(".", name[strlen(outer)]);
}

static bool find_place(const char *text, const char *table, const char *key,
                       struct toml_place *place, struct error *error)
{
    OWNED_MEMORY char *current = text_copy("");
    struct toml_statement statement = {.end = text + (text_starts(text, BYTE_ORDER_MARK) ? 3 : 0)};
    while (next_statement(statement.end, &statement)) {
        OWNED_MEMORY char *name = statement.name;
        if (!statement.end)
            return error_set(error, "bad TOML at: %.*s", (int)strcspn(statement.start, "\r\n"),
                             statement.start);
        OWNED_MEMORY char *whole = text_format("%s%s%s", current, *current ? "." : "", name);
        if (statement.is_header)
            text_replace(&current, name);
        if (text_equal(current, table))
            place->table_end = line_end(statement.end);
        if (statement.is_header)
            continue;
        if (text_equal(current, table) && text_equal(name, key))
            *place = (struct toml_place){place->table_end, statement.start, statement.value,
                                         statement.end};
        if (!is_within(current, table) && (is_within(table, whole) || is_within(whole, table)))
            return error_set(error, "%s is not written as a [table] of its own", whole);
    }
    return true;
}

static void splice_at(struct buffer *text, const char *from, const char *to, const char *new)
{
    size_t start = from - buffer_text(text);
    text_splice(text, start, start + (to - from), new);
}

static bool add_item(struct buffer *text, const struct toml_place *place,
                     const struct toml_edit *edit, struct error *error)
{
    const char *bracket = place->value;
    if (*bracket != '[')
        return error_set(error, "%s should be a list", edit->key);
    OWNED_BUFFER struct buffer item = {0};
    json_write(&item, edit->value);
    if (memmem(bracket, place->end - bracket, item.data, item.size))
        return true;
    buffer_add_text(&item, ", ");
    splice_at(text, bracket + 1, bracket + 1, item.data);
    return true;
}

bool toml_edit(struct buffer *text, const struct toml_edit *edit, struct error *error)
{
    const char *old = buffer_text(text);
    const char *newline = strstr(old, "\r\n") ? "\r\n" : "\n";
    struct toml_place place = {0};
    if (!find_place(old, edit->table, edit->key, &place, error))
        return false;
    if (place.start && edit->is_item)
        return add_item(text, &place, edit, error);
    OWNED_BUFFER struct buffer new = {0};
    if (!place.table_end)
        buffer_format(&new, "%s%s[%s]", *old && !text_ends(old, "\n") ? newline : "",
                      *old ? newline : "", edit->table);
    buffer_format(&new, "%s%s = %s", place.start ? "" : newline, edit->key,
                  edit->is_item ? "[" : "");
    json_write(&new, edit->value);
    buffer_format(&new, "%s%s", edit->is_item ? "]" : "", place.table_end ? "" : newline);
    const char *from = place.start ?: place.table_end ?: old + text->size;
    splice_at(text, from, place.end ?: from, new.data);
    return true;
}

enum { SETTINGS_LIMIT = 16 << 20 };

void config_files_free(struct config_files *configs)
{
    list_each (config, configs) {
        free(config->path);
        buffer_free(&config->before);
        buffer_free(&config->after);
    }
    free(configs->items);
}

static void config_files_fail(struct config_files *configs, const char *path)
{
    configs->failed = true;
    error_prefix(&configs->failure, "%s", path);
}

static bool load(struct config_file *config, struct error *error)
{
    OWNED_MEMORY char *here = getcwd(NULL, 0);
    OWNED_MEMORY char *real = path_real(config->path, NULL);
    if (!here)
        return error_system(error, "cannot reach it");
    if (config->path[0] != '/' && !path_below(here, real))
        return error_set(error, "a link leads out of the project, to %s", real);
    OWNED_FD int file = open(config->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT || error_system(error, "cannot read it");
    if (!fd_read_all(file, SETTINGS_LIMIT, &config->before, error) ||
        !text_check_encoding(config->before.data, config->before.size, error))
        return false;
    buffer_add(&config->after, buffer_text(&config->before), config->before.size);
    return strlen(buffer_text(&config->after)) == config->after.size ||
           error_set(error, "it is not UTF-8 text");
}

/* NULL after a failure. */
static struct buffer *config_files_text(struct config_files *configs, const char *path)
{
    if (configs->failed)
        return NULL;
    list_each (config, configs)
        if (text_equal(config->path, path))
            return &config->after;
    struct config_file *config = list_add(configs);
    config->path = text_copy(path);
    if (configs->from_nothing || load(config, &configs->failure))
        return &config->after;
    config_files_fail(configs, path);
    return NULL;
}

void config_files_edit_json(struct config_files *configs, const char *path, struct json_edit edit)
{
    struct buffer *text = config_files_text(configs, path);
    if (text && !json_edit(text, &edit, &configs->failure))
        config_files_fail(configs, path);
    json_decref(edit.value);
}

void config_files_edit_toml(struct config_files *configs, const char *path, struct toml_edit edit)
{
    struct buffer *text = config_files_text(configs, path);
    if (text && !toml_edit(text, &edit, &configs->failure))
        config_files_fail(configs, path);
    json_decref(edit.value);
}

bool config_file_is_changed(const struct config_file *config)
{
    return !text_equal(buffer_text(&config->before), buffer_text(&config->after));
}

bool config_file_save(const struct config_file *config, struct error *error)
{
    OWNED_MEMORY char *path = realpath(config->path, NULL) ?: text_copy(config->path);
    OWNED_MEMORY char *copy = text_copy(path);
    struct stat status;
    mode_t allowed = config->path[0] == '/' ? 0700 : 0755;
    mode_t mode = stat(path, &status) == 0 ? status.st_mode & ACCESSPERMS : allowed & DEFFILEMODE;
    OWNED_FD int folder = folder_ensure(AT_FDCWD, dirname(copy), allowed, error);
    return (folder >= 0 && file_replace(folder, path_name(path), config->after.data,
                                        config->after.size, mode, error)) ||
           error_wrap(error, "%s", config->path);
}
