/* Names that a script only speaks of: in a type, a test of one, or the record that a mock keeps. */
#include "engine/scan/source/source.h"

enum { TYPE_LIMIT = 200 };

static size_t back_over_blanks(const struct source *source, size_t at)
{
    while (is_blank(source_code_at(source, at - 1)))
        at--;
    return at;
}

static size_t back_over_name(const struct source *source, size_t at)
{
    while (is_word(source_code_at(source, at - 1)) || source_code_at(source, at - 1) == '.')
        at--;
    return at;
}

/* Where a type such as "int | dict[str, X" would start, given where X does; or NOWHERE. */
static size_t type_start(const struct source *source, size_t name)
{
    bool listed = false;
    size_t at = back_over_blanks(source, name);
    for (size_t closed = 0; name - at < TYPE_LIMIT;) {
        char c = source_code_at(source, at - 1);
        if (!is_one_of(c, "[],|"))
            return listed ? NOWHERE : at;
        if (c == '[' && !is_word(source_code_at(source, at - 2)))
            return NOWHERE;
        if (!closed && c != '|' && c != ']')
            listed = c == ',';
        closed += (c == ']') - (c == '[' && closed);
        at = back_over_blanks(source, back_over_name(source, back_over_blanks(source, at - 1)));
    }
    return NOWHERE;
}

/* After "->", or after the "name:" of a parameter or a statement. */
static bool is_annotation(const struct source *source, size_t name)
{
    size_t at = type_start(source, name);
    if (at == NOWHERE || source->bracket->opener == '{')
        return false;
    if (source_code_at(source, at - 1) == '>')
        return source_code_at(source, at - 2) == '-';
    if (source_code_at(source, at - 1) != ':')
        return false;
    size_t label = back_over_name(source, at - 1);
    at = back_over_blanks(source, label);
    return is_word(source_code_at(source, label)) &&
           !source_word_is(source, label, source->syntax->keywords) &&
           (at == 0 || is_one_of(source_code_at(source, at - 1), "\n(,*"));
}

static bool has_mock_member(const struct source *source, struct span name)
{
    for (size_t at = name.start; at < name.end; at++)
        if (source->code[at] == '.' && source_word_is(source, at + 1, source->syntax->mock_members))
            return true;
    return false;
}

bool source_only_mentions(const struct source *source, struct span name)
{
    if (has_mock_member(source, name))
        return true;
    if (is_one_of(source_code_at(source, source_skip(source, name.end, false)), "(["))
        return false;
    size_t before = back_over_name(source, back_over_blanks(source, name.start));
    return source->bracket->types || source_word_is(source, before, source->syntax->type_tests) ||
           (source->syntax->annotations && is_annotation(source, name.start));
}
