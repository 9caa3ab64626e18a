#include "engine/scan/source/reader.h"

#include "engine/scan/source/source.h"

/* Deeper brackets share their places with outer ones. */
enum { BRACKET_PLACES = 64 };

struct source_reader {
    struct source_text source;
    bool second_pass;
    size_t at;
    struct scan_span last; /* the last name, or {…} */
    size_t member;         /* where a name would follow a separator */
    size_t call;           /* where the last call's "(" would be */
    enum argument_use use; /* of that call */
    size_t depth;
    struct bracket brackets[BRACKET_PLACES];
    size_t string_ends[MARK_DEPTH_LIMIT + 1];
};

/* Folders at the top of a Linux or macOS file system, as opposed to the start of a URL's path. */
static const char system_folders[] = "bin boot dev etc home lib lib64 media mnt opt proc root run "
                                     "sbin snap srv sys tmp usr var Library Users Volumes";

static bool looks_like_path(const char *text)
{
    if (strpbrk(text, "\n\t|:") || strstr(text, "  "))
        return false;
    if (text[0] == '/')
        return words_have(system_folders, text + 1, strcspn(text + 1, "/")) && !strchr(text, ' ');
    return text[0] == '.' ? !text_equal(text, "..") : strchr(text, '/') != NULL;
}

static size_t read_backticks(struct source_text *source, size_t at)
{
    OWNED_EXCERPT struct excerpt value = {0};
    size_t end = source_read_string(source, at, &value);
    match_subject(source->fragment, CONTEXT_CALL, "` ", 2, (struct scan_span){at, end});
    fragment_queue(source->fragment, LANGUAGE_SH, &value, (struct scan_span){0, value.text.size});
    return end;
}

/* Matches a string that no call explains, if it looks like a path. Returns its end. */
static size_t read_loose_string(struct source_text *source, size_t at, bool quiet)
{
    int kind = mark_kind(source->marks[at]);
    if (kind == MARK_SHELL)
        return read_backticks(source, at);
    size_t first = at;
    while (first + 1 < source->size && first - at < 8 && source->marks[first] & MARK_QUOTE)
        first++;
    size_t gap = source_skip_back(source, at);
    char before[] = {source_code_at(source, gap - 1), source_code_at(source, gap - 2)};
    bool compared = before[0] == '=' && is_one_of(before[1], "=!");
    if (kind == MARK_PATTERN || !is_one_of(source->code[first], "/~.") || compared ||
        (quiet && before[0] != '='))
        return source_read_string(source, at, NULL);
    OWNED_EXCERPT struct excerpt value = {0};
    /* What is added to something else starts wherever that does. */
    bool appended = is_one_of(before[0], "+.") || (before[0] == '=' && before[1] == '+');
    excerpt_add(&value, UNKNOWN "/", appended ? strlen(UNKNOWN "/") : 0, at);
    size_t end = source_read_string(source, at, &value);
    if (looks_like_path(buffer_text(&value.text)))
        match_path(source->fragment, buffer_text(&value.text), (struct scan_span){at, end});
    return end;
}

static void read_assignment(struct source_reader *reader)
{
    struct source_text *source = &reader->source;
    size_t at = reader->at;
    if (source_code_at(source, at + 1) == '=' || reader->last.end == 0 ||
        source_skip(source, take(reader->last.end), false) != at)
        return;
    size_t name_end = source_word_end(source, reader->last.start);
    bool braces = source->code[reader->last.start] == '{';
    if (!braces && source_skip(source, name_end, false) != at)
        return;
    source->target = (struct scan_span){reader->last.start, braces ? at : name_end};
    at = source_skip(source, at + 1, true);
    size_t inner = source_code_at(source, at) == '(' ? source_skip(source, at + 1, true) : at;
    if (!braces && (source_string_at(source, inner) || source_code_at(source, at) == '['))
        bindings_set_value(&source->bindings, source->code + source->target.start,
                           name_end - source->target.start, at);
    if (source_word_is(source, inner, "await"))
        inner = source_skip(source, source_word_end(source, inner), true);
    source->assigned = inner;
}

static void open_bracket(struct source_reader *reader, char opener)
{
    struct bracket bracket = {reader->at, opener};
    if (reader->at == reader->call) {
        bracket.quiet = reader->use == USE_TEXT || reader->use >= USE_PATH_PARTS;
        bracket.types = reader->use == USE_TYPES;
    } else if (opener != '{') {
        bracket.quiet = reader->source.bracket->quiet;
        bracket.types = reader->source.bracket->types;
    }
    reader->brackets[++reader->depth % BRACKET_PLACES] = bracket;
    reader->source.bracket = &reader->brackets[reader->depth % BRACKET_PLACES];
}

static void close_bracket(struct source_reader *reader)
{
    if (reader->source.bracket->opener == '{')
        reader->last = (struct scan_span){reader->source.bracket->at, reader->at + 1};
    reader->depth -= reader->depth > 0;
    reader->source.bracket = &reader->brackets[reader->depth % BRACKET_PLACES];
}

static void read_punctuation(struct source_reader *reader, char c)
{
    size_t size = 1;
    if (c == '(' || c == '[' || c == '{') {
        open_bracket(reader, c);
    } else if (c == ')' || c == ']' || c == '}') {
        close_bracket(reader);
    } else if (c == '=') {
        read_assignment(reader);
    } else if (c == '.' && source_code_at(&reader->source, reader->at + 1) == '.') {
        size = 2 + (source_code_at(&reader->source, reader->at + 2) == '.');
    } else if (c == '#') {
        reader->member = reader->at + 1;
    } else if (source_separator_size(&reader->source, reader->at)) {
        size = source_separator_size(&reader->source, reader->at);
        /* Ruby's ::File is no member of anything. */
        if (c != ':')
            reader->member = source_skip(&reader->source, reader->at + size, true);
    }
    reader->at += size;
}

static void read_word(struct source_reader *reader)
{
    struct source_text *source = &reader->source;
    size_t start = reader->at;
    if (is_digit(source->code[start]) || mark_kind(source->marks[start]) == TOKEN_VARIABLE) {
        reader->at = source_word_end(source, start);
    } else {
        reader->at = source_read_name(source, start, start == reader->member, &reader->use);
        reader->call = source_skip(source, reader->at, false);
    }
    if (start != reader->member)
        reader->last = (struct scan_span){start, reader->at};
}

/* Strings and comments. The code in an interpolation has marks of its own, and comes next. */
static void read_text(struct source_reader *reader)
{
    struct source_text *source = &reader->source;
    unsigned char mark = source->marks[reader->at];
    size_t *end = &reader->string_ends[mark_depth(mark)];
    if (mark & MARK_QUOTE && reader->at >= *end && source_string_at(source, reader->at)) {
        bool quiet = reader->at == reader->call ? reader->use != USE_NONE : source->bracket->quiet;
        *end = read_loose_string(source, reader->at, quiet);
    }
    reader->at += run_size(source->marks, source->size, reader->at);
}

static void start_pass(struct source_reader *reader, bool second)
{
    *reader = (struct source_reader){reader->source, second, .member = NOWHERE, .call = NOWHERE};
    reader->source.assigned = NOWHERE;
    reader->source.bracket = reader->brackets;
}

struct source_reader *source_reader_new(struct fragment *fragment)
{
    struct source_reader *reader = NEW(struct source_reader);
    reader->source = (struct source_text){fragment, syntax_of(fragment->language), fragment->code,
                                          fragment->size, fragment->marks};
    fragment_give_up(
        fragment, lexer_mark(fragment->language, fragment->code, fragment->size, fragment->marks));
    source_read_imports(&reader->source);
    start_pass(reader, false);
    return reader;
}

bool source_reader_advance(struct source_reader *reader)
{
    struct source_text *source = &reader->source;
    if (reader->at >= source->size && source->required && !reader->second_pass)
        start_pass(reader, true);
    if (reader->at >= source->size || source->fragment->state->out_of_time)
        return false;
    struct fragment *fragment = source->fragment;
    while (reader->at < source->size && !fragment->nested.count && !fragment->state->out_of_time) {
        char c = source->code[reader->at];
        int kind = mark_kind(source->marks[reader->at]);
        if (kind != TOKEN_CODE && kind != TOKEN_VARIABLE)
            read_text(reader);
        else if (c == ' ' || c == '\n')
            reader->at += run_size(source->code, source->size, reader->at);
        else if (is_word(c) || kind == TOKEN_VARIABLE || (c && c == source->syntax->name_byte))
            read_word(reader);
        else
            read_punctuation(reader, c);
    }
    return true;
}

void source_reader_free(struct source_reader *reader)
{
    bindings_free(&reader->source.bindings);
    buffer_free(&reader->source.subject);
    free(reader);
}
