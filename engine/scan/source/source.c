/* What every part of the reader builds on: tokens, the values of strings, and bound names. */
#include "engine/scan/source/source.h"

size_t source_skip_gap(const struct source_text *source, size_t at, bool lines)
{
    while (at < source->size) {
        char c = source_code_at(source, at);
        if (is_blank(c) || (lines && is_newline(c)))
            at += run_size(source->code, source->size, at);
        else if (c == '\\' && is_newline(source_code_at(source, at + 1)))
            at += source->code[at + 1] == '\r' && source_code_at(source, at + 2) == '\n' ? 3 : 2;
        else if (mark_kind(source->marks[at]) == TOKEN_COMMENT)
            at += run_size(source->marks, source->size, at);
        else
            break;
    }
    return at;
}

size_t source_skip_back(const struct source_text *source, size_t at)
{
    while (is_blank(source_code_at(source, at - 1)))
        at--;
    return at;
}

bool source_word_is(const struct source_text *source, size_t at, const char *words)
{
    return words_have(words, source->code + at, source_word_end(source, at) - at);
}

static size_t add_text(const struct source_text *source, size_t at, struct excerpt *value)
{
    unsigned char mark = source->marks[at];
    struct cursor in = {source->code, at + 1, at};
    bool escapes = value && mark_kind(mark) != MARK_RAW;
    if (escapes && source->code[at] == '\\') {
        in.size = source->size;
        if (cursor_sees(&in, "\\\n"))
            return at + 2;
        char c = cursor_unescape(&in);
        excerpt_add(value, &c, 1, at);
        return in.at;
    }
    if (!value)
        return at + run_size(source->marks, source->size, at);
    while (in.size < source->size && source->marks[in.size] == mark &&
           !(escapes && source->code[in.size] == '\\'))
        in.size++;
    if (!(mark & MARK_QUOTE))
        excerpt_add(value, source->code + at, in.size - at, at);
    return in.size;
}

/* Where the string that is joined on to the one before `at` starts, or NOWHERE. */
static size_t joined_string(const struct source_text *source, size_t at)
{
    bool adjacent = source->syntax->prefixes;
    at = source_skip(source, at, true);
    if (source_code_at(source, at) == source->syntax->joiner)
        at = source_skip(source, at + 1, true);
    else if (!adjacent)
        return NOWHERE;
    return source_string_at(source, at) ? at : NOWHERE;
}

size_t source_read_string(const struct source_text *source, size_t at, struct excerpt *value)
{
    int depth = mark_depth(source->marks[at]);
    while (at < source->size) {
        if (mark_depth(source->marks[at]) > depth) {
            if (value)
                excerpt_add(value, UNKNOWN, strlen(UNKNOWN), at);
            while (at < source->size && mark_depth(source->marks[at]) > depth)
                at++;
        } else if (mark_depth(source->marks[at]) == depth && source_string_at(source, at)) {
            at = add_text(source, at, value);
        } else {
            size_t next = joined_string(source, at);
            if (next == NOWHERE || mark_depth(source->marks[next]) != depth)
                break;
            at = next;
        }
    }
    return at;
}

/* Values leave room for meanings, which matter more. */
enum { VALUE_LIMIT = 8192, BINDING_LIMIT = 2 * VALUE_LIMIT };

static void free_binding(void *node, UNUSED void *context)
{
    struct binding *binding = node;
    for (size_t i = 0; i < binding->meaning_count; i++)
        free(binding->meanings[i]);
    free(binding);
}

void bindings_free(struct bindings *bindings)
{
    map_each(&bindings->by_name, free_binding, NULL);
    map_free(&bindings->by_name);
}

/* Most names are bound to nothing, and the filter says so without a search. */
static size_t filter_bit(const char *name, size_t size)
{
    return (size * 797 + (size_t)name[0] * 61 + (size_t)name[size - 1] * 7) % FILTER_BITS;
}

struct binding *bindings_find(const struct bindings *bindings, const char *name, size_t size)
{
    size_t bit = filter_bit(name, size);
    if (!(bindings->filter[bit / 64] >> bit % 64 & 1))
        return NULL;
    return map_get_bytes(&bindings->by_name, name, size);
}

static struct binding *find_or_add(struct bindings *bindings, const char *name, size_t size,
                                   size_t limit)
{
    struct binding *binding = bindings_find(bindings, name, size);
    if (binding || bindings->count >= limit)
        return binding;
    binding = NEW(struct binding);
    map_set_bytes(&bindings->by_name, name, size, binding);
    size_t bit = filter_bit(name, size);
    bindings->filter[bit / 64] |= 1ULL << bit % 64;
    bindings->count++;
    return binding;
}

bool bindings_add_meaning(struct bindings *bindings, const char *name, size_t size,
                          const char *meaning)
{
    struct binding *binding = find_or_add(bindings, name, size, BINDING_LIMIT);
    for (size_t i = 0; binding && i < binding->meaning_count; i++)
        if (text_equal(binding->meanings[i], meaning))
            return true;
    if (!binding || binding->meaning_count == MEANING_LIMIT)
        return false;
    binding->meanings[binding->meaning_count++] = text_copy(meaning);
    return true;
}

void bindings_set_value(struct bindings *bindings, const char *name, size_t size, size_t value)
{
    struct binding *binding = find_or_add(bindings, name, size, VALUE_LIMIT);
    if (binding)
        binding->value = value;
}
