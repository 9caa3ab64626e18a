#include "engine/adapters/setup/toml_edit.h"

#include <string.h>

#include "engine/adapters/splice.h"

/* A table's header, or a key and its value, which may take several lines. */
struct statement {
    const char *start;
    const char *value; /* what follows the name */
    const char *end;   /* before any comment; NULL if the statement is malformed */
    char *name;        /* dotted, without quotes and blanks */
    bool is_header;
};

/* NULL if the string is never closed. */
static const char *after_string(const char *at)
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
        at = strchr("\"'", byte) ? after_string(at) : byte == '#' ? strchrnul(at, '\n') : at + 1;
        end = strchr(" \t\r", byte) ? end : at;
    }
    return depth != 0 ? NULL : end;
}

/* Reads on from `at`, within a statement whose quotes pair up, to the end of its name. */
static const char *read_name(const char *at, struct buffer *name)
{
    while (!strchr("=[]{}#\r\n", *at)) {
        const char *next = strchr("\"'", *at) ? after_string(at) : at + 1;
        if (next > at + 1)
            buffer_add(name, at + 1, next - at - 2);
        else if (!strchr(" \t", *at))
            buffer_add_byte(name, *at);
        at = next;
    }
    return at;
}

static bool next_statement(const char *at, struct statement *statement)
{
    for (at += strspn(at, " \t\r\n"); *at == '#'; at += strspn(at, " \t\r\n"))
        at = strchrnul(at, '\n');
    if (!*at)
        return false;
    *statement = (struct statement){at, .end = statement_end(at), .is_header = *at == '['};
    struct buffer name = {0};
    const char *after_name = statement->end ? read_name(at + strspn(at, "["), &name) : "";
    statement->name = buffer_take(&name);
    if (*after_name == (statement->is_header ? ']' : '='))
        statement->value = after_name + 1 + strspn(after_name + 1, " \t");
    else
        statement->end = NULL;
    return true;
}

struct place {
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

static bool find_place(const char *text, const char *table, const char *key, struct place *place,
                       struct error *error)
{
    OWNED_MEMORY char *current = text_copy("");
    struct statement statement = {.end = text + (text_starts(text, BYTE_ORDER_MARK) ? 3 : 0)};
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
            *place = (struct place){place->table_end, statement.start, statement.value,
                                    statement.end};
        if (!is_within(current, table) && (is_within(table, whole) || is_within(whole, table)))
            return error_set(error, "%s is not written as a [table] of its own", whole);
    }
    return true;
}

static void splice(struct buffer *text, const char *from, const char *to, const char *new)
{
    size_t start = from - buffer_text(text);
    text_splice(text, start, start + (to - from), new);
}

static bool add_item(struct buffer *text, const struct place *place, const struct toml_edit *edit,
                     struct error *error)
{
    const char *bracket = place->value;
    if (*bracket != '[')
        return error_set(error, "%s should be a list", edit->key);
    OWNED_BUFFER struct buffer item = {0};
    json_write(&item, edit->value);
    if (memmem(bracket, place->end - bracket, item.data, item.size))
        return true;
    buffer_add_text(&item, ", ");
    splice(text, bracket + 1, bracket + 1, item.data);
    return true;
}

bool toml_edit(struct buffer *text, const struct toml_edit *edit, struct error *error)
{
    const char *old = buffer_text(text);
    const char *newline = strstr(old, "\r\n") ? "\r\n" : "\n";
    struct place place = {0};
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
    splice(text, from, place.end ?: from, new.data);
    return true;
}
