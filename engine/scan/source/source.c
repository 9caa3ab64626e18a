/* Walks a script in Python, JavaScript, Perl or Ruby, handing on its names and strings. */
#include "engine/scan/source/source.h"

/* Deeper brackets share their places with outer ones. */
enum { BRACKET_PLACES = 64 };

struct walk {
    struct source *source;
    size_t at;
    struct span last; /* the last name, or {…} */
    size_t member;    /* where a name would follow a separator */
    size_t call;      /* where the last call's "(" would be */
    enum use use;     /* of that call */
    size_t depth;
    struct bracket brackets[BRACKET_PLACES];
    size_t string_ends[MARK_DEPTH_LIMIT + 1];
};

size_t source_skip_gap(const struct source *source, size_t at, bool lines)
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

bool source_word_is(const struct source *source, size_t at, const char *words)
{
    return words_have(words, source->code + at, source_word_end(source, at) - at);
}

static void read_assignment(struct walk *walk)
{
    struct source *source = walk->source;
    size_t at = walk->at;
    if (source_code_at(source, at + 1) == '=' || walk->last.end == 0 ||
        source_skip(source, take(walk->last.end), false) != at)
        return;
    size_t name_end = source_word_end(source, walk->last.start);
    bool braces = source->code[walk->last.start] == '{';
    if (!braces && source_skip(source, name_end, false) != at)
        return;
    source->target = (struct span){walk->last.start, braces ? at : name_end};
    at = source_skip(source, at + 1, true);
    size_t inner = source_code_at(source, at) == '(' ? source_skip(source, at + 1, true) : at;
    if (!braces && (source_string_at(source, inner) || source_code_at(source, at) == '['))
        bindings_set_value(&source->bindings, source->code + source->target.start,
                           name_end - source->target.start, at);
    if (source_word_is(source, inner, "await"))
        inner = source_skip(source, source_word_end(source, inner), true);
    source->assigned = inner;
}

static void open_bracket(struct walk *walk, char opener)
{
    struct bracket bracket = {walk->at, opener};
    if (walk->at == walk->call) {
        bracket.quiet = walk->use == USE_TEXT || walk->use >= USE_PATH_PARTS;
        bracket.types = walk->use == USE_TYPES;
    } else if (opener != '{') {
        bracket.quiet = walk->source->bracket->quiet;
        bracket.types = walk->source->bracket->types;
    }
    walk->brackets[++walk->depth % BRACKET_PLACES] = bracket;
    walk->source->bracket = &walk->brackets[walk->depth % BRACKET_PLACES];
}

static void close_bracket(struct walk *walk)
{
    if (walk->source->bracket->opener == '{')
        walk->last = (struct span){walk->source->bracket->at, walk->at + 1};
    walk->depth -= walk->depth > 0;
    walk->source->bracket = &walk->brackets[walk->depth % BRACKET_PLACES];
}

static void read_punctuation(struct walk *walk, char c)
{
    size_t size = 1;
    if (c == '(' || c == '[' || c == '{') {
        open_bracket(walk, c);
    } else if (c == ')' || c == ']' || c == '}') {
        close_bracket(walk);
    } else if (c == '=') {
        read_assignment(walk);
    } else if (c == '.' && source_code_at(walk->source, walk->at + 1) == '.') {
        size = 2 + (source_code_at(walk->source, walk->at + 2) == '.');
    } else if (c == '#') {
        walk->member = walk->at + 1;
    } else if (source_separator_size(walk->source, walk->at)) {
        size = source_separator_size(walk->source, walk->at);
        /* Ruby's ::File is no member of anything. */
        if (c != ':')
            walk->member = source_skip(walk->source, walk->at + size, true);
    }
    walk->at += size;
}

static void read_word(struct walk *walk)
{
    struct source *source = walk->source;
    size_t start = walk->at;
    if (is_digit(source->code[start]) || mark_kind(source->marks[start]) == TOKEN_VARIABLE) {
        walk->at = source_word_end(source, start);
    } else {
        walk->at = source_read_name(source, start, start == walk->member, &walk->use);
        walk->call = source_skip(source, walk->at, false);
    }
    if (start != walk->member)
        walk->last = (struct span){start, walk->at};
}

/* Strings and comments. The code in an interpolation has marks of its own, and comes next. */
static void read_text(struct walk *walk)
{
    struct source *source = walk->source;
    unsigned char mark = source->marks[walk->at];
    size_t *end = &walk->string_ends[mark_depth(mark)];
    if (mark & MARK_QUOTE && walk->at >= *end && source_string_at(source, walk->at)) {
        bool quiet = walk->at == walk->call ? walk->use != USE_NONE : source->bracket->quiet;
        *end = source_read_loose_string(source, walk->at, quiet);
    }
    walk->at += run_size(source->marks, source->size, walk->at);
}

static void walk_source(struct source *source)
{
    struct walk walk = {source, .member = NOWHERE, .call = NOWHERE};
    source->assigned = NOWHERE;
    source->bracket = walk.brackets;
    while (walk.at < source->size && !source->unit->scanner->out_of_time) {
        char c = source->code[walk.at];
        int kind = mark_kind(source->marks[walk.at]);
        if (kind != TOKEN_CODE && kind != TOKEN_VARIABLE)
            read_text(&walk);
        else if (c == ' ' || c == '\n')
            walk.at += run_size(source->code, source->size, walk.at);
        else if (is_word(c) || kind == TOKEN_VARIABLE || (c && c == source->syntax->name_byte))
            read_word(&walk);
        else
            read_punctuation(&walk, c);
    }
    source->bracket = NULL;
}

void read_source(const struct unit *unit)
{
    struct source source = {unit, syntax_of(unit->language), unit->code, unit->size, unit->marks};
    unit_give_up(unit, marks_fill(unit->language, unit->code, unit->size, unit->marks));
    source_read_imports(&source);
    walk_source(&source);
    if (source.required)
        walk_source(&source);
    bindings_free(&source.bindings);
    buffer_free(&source.subject);
}
