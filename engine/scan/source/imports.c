/* Import statements in Python and JavaScript. They are read first, for a use may come before. */
#include "engine/scan/source/source.h"

enum { CLAUSE_LIMIT = 8192, MODULE_LIMIT = 200, PATTERN_DEPTH_LIMIT = 8 };

const char *source_module_name(const char *name)
{
    return text_starts(name, "node:") ? name + strlen("node:") : name;
}

static bool try_bind(struct source_text *source, struct scan_span name, const char *meaning)
{
    return name.end == name.start ||
           bindings_add_meaning(&source->bindings, source->code + name.start, name.end - name.start,
                                meaning);
}

static void bind_imported(struct source_text *source, struct scan_span name, const char *meaning)
{
    if (!try_bind(source, name, meaning))
        fragment_give_up(source->fragment, name.start);
}

static struct scan_span word_at(const struct source_text *source, size_t at)
{
    return (struct scan_span){at, source_word_end(source, at)};
}

/* Past the "as" or ":" that follows a name, or NOWHERE. */
static size_t after_renaming(const struct source_text *source, size_t name_end, bool lines)
{
    size_t at = source_skip(source, name_end, lines);
    size_t size = source_code_at(source, at) == ':' ? 1 : source_word_is(source, at, "as") ? 2 : 0;
    return size ? source_skip(source, at + size, lines) : NOWHERE;
}

/* Up to the comma or brace that ends the "= value" at `at`, if there is one. */
static size_t skip_default(const struct source_text *source, size_t at)
{
    if (source_code_at(source, at) != '=')
        return at;
    for (int open = 0; at < source->size; at++) {
        char c = source_code_at(source, at);
        open += is_one_of(c, "([{") - is_one_of(c, ")]}");
        if (open < 0 || (open == 0 && c == ','))
            break;
    }
    return at;
}

static size_t bind_members(struct source_text *source, size_t at, const char *module, int depth);

/* Binds a, a as b, a: b, "a": b, a: {b} or ...a. Returns where that ends. */
static size_t bind_member(struct source_text *source, size_t at, const char *module, int depth,
                          bool lines)
{
    bool rest = cursor_sees(&(struct cursor){source->code, source->size, at}, "...");
    struct scan_span key = word_at(source, rest ? at + strlen("...") : at);
    OWNED_EXCERPT struct excerpt member = {0};
    if (source_string_at(source, at))
        key.start = key.end = source_read_string(source, at, &member);
    excerpt_add(&member, source->code + key.start, key.end - key.start, key.start);
    const char *name = buffer_text(&member.text);
    OWNED_MEMORY char *meaning = rest || text_equal(name, "default")
                                     ? text_copy(module)
                                     : text_format("%s.%s", module, name);
    if (source->syntax->dotted_modules && *name)
        match_module(source->fragment, source->fragment->language, meaning, key);
    at = after_renaming(source, key.end, lines);
    if (source_code_at(source, at) == '{' && depth < PATTERN_DEPTH_LIMIT) {
        at = bind_members(source, at, meaning, depth + 1);
        return at + (at < source->size);
    }
    struct scan_span local = at == NOWHERE ? key : word_at(source, at);
    bind_imported(source, local, meaning);
    return local.end;
}

/* Binds a list of members, in brackets or up to the end of the line. Returns where that ends. */
static size_t bind_members(struct source_text *source, size_t at, const char *module, int depth)
{
    bool lines = is_one_of(source_code_at(source, at), "({");
    for (at += lines;; at++) {
        at = bind_member(source, source_skip(source, at, lines), module, depth, lines);
        at = skip_default(source, source_skip(source, at, lines));
        if (source_code_at(source, at) != ',')
            return at;
    }
}

/* The names in an import are not uses of what they name. */
static void mark_as_read(struct source_text *source, size_t start, size_t end)
{
    for (size_t at = start; at < end; at++)
        if (source->marks[at] == TOKEN_CODE && is_word(source->code[at]))
            source->marks[at] = TOKEN_KEYWORD;
}

void source_bind_target(struct source_text *source, const char *meaning)
{
    size_t start = source->target.start;
    if (source->code[start] == '{')
        mark_as_read(source, start, bind_members(source, start, meaning, 0));
    else
        try_bind(source, source->target, meaning);
}

/* Adds "a . b" as "a.b", and returns its end. */
static size_t read_dotted(const struct source_text *source, size_t at, struct buffer *name)
{
    size_t end = at;
    for (bool word_due = true; name->size < MODULE_LIMIT; at = source_skip(source, end, false)) {
        bool dot = source_code_at(source, at) == '.';
        if (!dot && (!word_due || !is_word(source_code_at(source, at)) ||
                     source_word_is(source, at, "import")))
            break;
        end = dot ? at + 1 : source_word_end(source, at);
        buffer_add(name, source->code + at, end - at);
        word_due = dot;
    }
    return end;
}

/* import a.b, c as d */
static size_t read_python_import(struct source_text *source, size_t at)
{
    for (;; at = source_skip(source, at + 1, false)) {
        OWNED_BUFFER struct buffer name = {0};
        struct scan_span module = {at, read_dotted(source, at, &name)};
        if (!name.size)
            return at;
        match_module(source->fragment, LANGUAGE_PYTHON, name.data, module);
        size_t alias = after_renaming(source, module.end, false);
        bool renamed = alias != NOWHERE;
        struct scan_span local = renamed ? word_at(source, alias) : module;
        name.data[renamed ? name.size : strcspn(name.data, ".")] = '\0';
        bind_imported(source, renamed ? local : word_at(source, at), name.data);
        at = source_skip(source, local.end, false);
        if (source_code_at(source, at) != ',')
            return at;
    }
}

/* from a import b, c as d. Returns NOWHERE for "yield from" and "raise … from". */
static size_t read_python_from(struct source_text *source, size_t at)
{
    OWNED_BUFFER struct buffer name = {0};
    struct scan_span module = {at, read_dotted(source, at, &name)};
    at = source_skip(source, module.end, false);
    if (!name.size || !source_word_is(source, at, "import"))
        return NOWHERE;
    at = source_skip(source, source_word_end(source, at), false);
    if (source_code_at(source, at) != '*')
        return bind_members(source, at, name.data, 0);
    match_module(source->fragment, LANGUAGE_PYTHON, name.data, module);
    buffer_add_byte(&name, '.');
    if (name.data[0] != '.')
        bind_imported(source, (struct scan_span){at, at + 1}, name.data);
    return at + 1;
}

static void bind_clause(struct source_text *source, size_t at, size_t end, const char *module)
{
    for (; at < end; at = source_skip(source, at, true)) {
        struct scan_span word = word_at(source, at);
        if (source_code_at(source, at) == '{')
            word.end = bind_members(source, at, module, 0);
        else if (!source_word_is(source, at, "as from"))
            bind_imported(source, word, module);
        at = word.end > at ? word.end : at + 1;
    }
}

/* import a, * as b, {c as d} from "e" */
static size_t read_javascript_import(struct source_text *source, size_t start)
{
    size_t at = start;
    for (char c = 0; is_word(c = source_code_at(source, at)) || is_one_of(c, "$*,{}");) {
        if (at - start > CLAUSE_LIMIT || (at > start && source_word_is(source, at, "import")))
            return NOWHERE;
        at = source_skip(source, is_word(c) ? source_word_end(source, at) : at + 1, true);
    }
    if (!source_string_at(source, at))
        return NOWHERE;
    OWNED_EXCERPT struct excerpt value = {0};
    size_t end = source_read_string(source, at, &value);
    const char *module = source_module_name(buffer_text(&value.text));
    match_module(source->fragment, LANGUAGE_JAVASCRIPT, module, (struct scan_span){at, end});
    if (value.text.size < MODULE_LIMIT)
        bind_clause(source, start, at, module);
    return at;
}

typedef size_t statement_reader(struct source_text *source, size_t at);

/* Where the keyword next stands, or NOWHERE. Its "m" is found several times faster than it is. */
static size_t find_keyword(const struct source_text *source, size_t from, const char *keyword)
{
    size_t lead = strcspn(keyword, "m");
    struct cursor in = {source->code, source->size, from + lead};
    for (; in.at < in.size && (in.at = cursor_find(&in, 'm')) < in.size; in.at++) {
        size_t at = in.at - lead;
        if (in.code[at] == keyword[0] && !is_word(source_code_at(source, at - 1)) &&
            source_word_is(source, at, keyword))
            return at;
    }
    return NOWHERE;
}

static void read_statements(struct source_text *source, const char *keyword, statement_reader *read)
{
    size_t size = strlen(keyword);
    for (size_t at = 0; (at = find_keyword(source, at, keyword)) != NOWHERE; at += size) {
        if (source->fragment->state->out_of_time)
            return;
        size_t end = read(source, source_skip(source, at + size, !source->syntax->dotted_modules));
        if (end != NOWHERE)
            mark_as_read(source, at, end);
    }
}

void source_read_imports(struct source_text *source)
{
    if (source->fragment->language == LANGUAGE_PYTHON) {
        read_statements(source, "from", read_python_from);
        read_statements(source, "import", read_python_import);
    } else if (source->fragment->language == LANGUAGE_JAVASCRIPT) {
        /* This one module is there without being imported. */
        bindings_add_meaning(&source->bindings, "process", strlen("process"), "process");
        read_statements(source, "import", read_javascript_import);
    }
}
