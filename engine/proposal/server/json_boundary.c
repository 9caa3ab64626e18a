#include "engine/proposal/server/json_boundary.h"

#include <string.h>

enum { LOOKAHEAD = 256 };

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && is_space(*at))
        at++;
    return at;
}

static bool is_proposal_key(const char *word, size_t size)
{
    for (const struct field *field = proposal_schema.fields; field->name; field++)
        if (strlen(field->name) == size && memcmp(field->name, word, size) == 0)
            return true;
    return false;
}

/* A quote as typed, as escaped once too often, or as a word processor curls it. */
static bool is_quote(char byte)
{
    return byte == '"' || byte == '\'' || byte == '\\' || byte == '\xE2';
}

/* What follows "{". A shell group has a blank there, and no colon after its first word. */
static enum opening judge_first_key(const char *brace, const char *end)
{
    const char *key = skip_spaces(brace + 1, end);
    if (key == end)
        return OPENING_UNSURE;
    if (*key == '}' || (key == brace + 1 && is_quote(*key)))
        return OPENING_JSON;
    const char *after = key;
    while (after < end && *after != ':' && !is_space(*after))
        after++;
    const char *colon = skip_spaces(after, end);
    if (colon == end)
        return OPENING_UNSURE;
    bool is_key = is_quote(*key) || is_proposal_key(key, (size_t)(after - key));
    return is_key && *colon == ':' ? OPENING_JSON : OPENING_SCRIPT;
}

enum opening outline_opening(const char *text, size_t size, bool whole)
{
    const char *end = text + (size < LOOKAHEAD ? size : LOOKAHEAD);
    const char *brace = size > 0 && *text == '[' ? skip_spaces(text + 1, end) : text;
    enum opening opening = brace == end    ? OPENING_UNSURE
                           : *brace == '{' ? judge_first_key(brace, end)
                                           : OPENING_SCRIPT;
    if (opening != OPENING_UNSURE || (!whole && size < LOOKAHEAD))
        return opening;
    const char *key = brace == end ? end : skip_spaces(brace + 1, end);
    return key == end || is_quote(*key) ? OPENING_JSON : OPENING_SCRIPT;
}

static void step_in_string(struct outline *outline, char byte)
{
    if (byte == '\n')
        outline->torn = outline->broken = true;
    else if (byte == '"' && !outline->escaped)
        outline->in_string = false;
    outline->escaped = byte == '\\' && !outline->escaped;
}

static void step_outside_string(struct outline *outline, char byte)
{
    outline->last = byte;
    if (outline->closed) {
        outline->broken = true;
    } else if (byte == '"') {
        outline->in_string = true;
    } else if (byte == '{' || byte == '[') {
        outline->depth++;
        outline->open_lists += byte == '[';
    } else if (byte == '}' || byte == ']') {
        outline->closed = --outline->depth == 0;
        outline->open_lists -= byte == ']' && outline->open_lists > 0;
    }
}

static bool member_is_id(struct outline *outline)
{
    static const char *const spellings[] = {
        "\"id\":", "\"\\u0069d\":", "\"i\\u0064\":", "\"\\u0069\\u0064\":"};
    if (outline->member_size == sizeof(outline->member))
        return false;
    outline->member[outline->member_size] = '\0';
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (text_starts(outline->member, spellings[i]))
            return true;
    return false;
}

/* Collects each member of the outermost object, less its blanks, until one is the id. */
static void collect_member(struct outline *outline, char byte)
{
    if (outline->depth == 1 && !outline->in_string && (byte == ',' || byte == '}')) {
        outline->has_id = member_is_id(outline);
        outline->member_size = outline->has_id ? outline->member_size : 0;
    } else if (outline->member_size < sizeof(outline->member)) {
        outline->member[outline->member_size++] = byte;
    }
}

void outline_step(struct outline *outline, char byte)
{
    if (outline->broken || (!outline->in_string && is_space(byte)))
        return;
    if (outline->depth > 0 && !outline->has_id)
        collect_member(outline, byte);
    if (outline->in_string)
        step_in_string(outline, byte);
    else
        step_outside_string(outline, byte);
}

json_t *outline_id(const struct outline *outline)
{
    if (!outline->has_id)
        return NULL;
    const char *value = strchr(outline->member, ':') + 1;
    return json_loadb(value, (size_t)(outline->member + outline->member_size - value),
                      JSON_DECODE_ANY, NULL);
}

bool outline_is_over(const struct outline *outline, bool at_line_start)
{
    if (outline->broken)
        return at_line_start;
    bool wants_value = outline->last == ':' || outline->open_lists > 0;
    return outline->closed || (at_line_start && outline->depth > 0 && !wants_value);
}

static bool is_escaped(const char *start, const char *at)
{
    const char *run = at;
    while (run > start && run[-1] == '\\')
        run--;
    return (at - run) % 2 == 1;
}

const char *outline_last_object(const char *line, size_t size)
{
    while (size > 0 && is_space(line[size - 1]))
        size--;
    if (size == 0 || line[size - 1] != '}')
        return NULL;
    size_t depth = 0;
    bool in_string = false;
    while (size-- > 0) {
        const char *at = line + size;
        if (*at == '"' && !is_escaped(line, at))
            in_string = !in_string;
        else if (!in_string && *at == '}')
            depth++;
        else if (!in_string && *at == '{' && --depth == 0)
            return at;
    }
    return NULL;
}

char *outline_find_id(const char *text, size_t size)
{
    const char *end = text + size;
    const char *key = memmem(text, size, "\"id\"", 4);
    const char *colon = key ? skip_spaces(key + 4, end) : end;
    const char *quote = colon < end && *colon == ':' ? skip_spaces(colon + 1, end) : end;
    if (quote == end || *quote != '"')
        return NULL;
    const char *closing = memchr(quote + 1, '"', (size_t)(end - quote - 1));
    OWNED_MEMORY char *id = closing ? text_slice(quote + 1, (size_t)(closing - quote - 1)) : NULL;
    return proposal_id_is_valid(id) ? take(id) : NULL;
}
