/* Names and calls: each is matched as written, and as every import and alias would have it. */
#include <utf8proc.h>

#include "engine/scan/source/source.h"

enum { NAME_LIMIT = 200, ARGUMENTS_LIMIT = 400, TYPE_LIMIT = 200 };

/* A dotted name, with "." for every separator. */
struct dotted_name {
    char text[NAME_LIMIT + 1];
    size_t size;
    size_t root;     /* the size of its first part */
    size_t last_dot; /* or NOWHERE */
    struct scan_span where;
    size_t next; /* the place of the token after it */
};

size_t source_separator_size(const struct source_text *source, size_t at)
{
    char c = source_code_at(source, at);
    if (c != '.' && c != ':' && c != '-' && c != '?' && c != '&')
        return 0;
    size_t size = c == '.' ? 1 : 2;
    bool found = source->size - at >= size &&
                 words_have(source->syntax->separators, source->code + at, size);
    return found ? size : 0;
}

static void add_part(struct dotted_name *name, const char *text, size_t size, bool dot)
{
    /* The end of an overlong name is kept, for that is the method. */
    if (name->size + 1 + size > NAME_LIMIT)
        name->size = name->root;
    if (name->size + 1 + size > NAME_LIMIT)
        return;
    if (dot) {
        name->last_dot = name->size;
        name->text[name->size++] = '.';
    }
    memcpy(name->text + name->size, text, size);
    name->size += size;
}

/* The word in ["word"], or an empty span. */
static struct scan_span quoted_member(const struct source_text *source, size_t at)
{
    size_t end = at + 2;
    while (source_string_at(source, end) && is_word(source->code[end]))
        end++;
    bool found = source_string_at(source, at + 1) && source_code_at(source, end + 1) == ']';
    return (struct scan_span){at + 2, found ? end : at + 2};
}

static void read_members(const struct source_text *source, struct dotted_name *name)
{
    for (;;) {
        name->next = source_skip(source, name->where.end, false);
        size_t at = name->next;
        if (is_newline(source_code_at(source, at)))
            at = source_skip(source, at, true);
        size_t separator = source_separator_size(source, at);
        struct scan_span part = {0};
        if (separator) {
            part.start = source_skip(source, at + separator, true);
            part.end = source_word_end(source, part.start);
        } else if (source->syntax->quoted_members && source_code_at(source, at) == '[') {
            part = quoted_member(source, at);
        }
        if (part.end == part.start)
            return;
        add_part(name, source->code + part.start, part.end - part.start, true);
        name->where.end = separator ? part.end : part.end + 2;
    }
}

/* Python reads full-width and mathematical letters as plain ones. */
static void fold_name(struct dotted_name *name)
{
    char seen = 0;
    for (size_t i = 0; i < name->size; i++)
        seen = (char)(seen | name->text[i]);
    if (!(seen & 0x80))
        return;
    name->text[name->size] = '\0';
    OWNED_MEMORY char *folded = (char *)utf8proc_NFKC((const uint8_t *)name->text);
    if (!folded || strlen(folded) > NAME_LIMIT)
        return;
    name->size = stpcpy(name->text, folded) - name->text;
    name->root = strcspn(folded, ".");
    name->last_dot = strchr(folded, '.') ? (size_t)(strrchr(folded, '.') - folded) : NOWHERE;
}

static size_t back_over_name(const struct source_text *source, size_t at)
{
    while (is_word(source_code_at(source, at - 1)) || source_code_at(source, at - 1) == '.')
        at--;
    return at;
}

/* Where a type such as "int | dict[str, X" would start, given where X does; or NOWHERE. */
static size_t type_start(const struct source_text *source, size_t name)
{
    bool listed = false;
    size_t at = source_skip_back(source, name);
    for (size_t closed = 0; name - at < TYPE_LIMIT;) {
        char c = source_code_at(source, at - 1);
        if (!is_one_of(c, "[],|"))
            return listed ? NOWHERE : at;
        if (c == '[' && !is_word(source_code_at(source, at - 2)))
            return NOWHERE;
        if (!closed && c != '|' && c != ']')
            listed = c == ',';
        closed += (c == ']') - (c == '[' && closed);
        at = source_skip_back(source, back_over_name(source, source_skip_back(source, at - 1)));
    }
    return NOWHERE;
}

/* After "->", or after the "name:" of a parameter or a statement. */
static bool is_annotation(const struct source_text *source, size_t name)
{
    size_t at = type_start(source, name);
    if (at == NOWHERE || source->bracket->opener == '{')
        return false;
    if (source_code_at(source, at - 1) == '>')
        return source_code_at(source, at - 2) == '-';
    if (source_code_at(source, at - 1) != ':')
        return false;
    size_t label = back_over_name(source, at - 1);
    at = source_skip_back(source, label);
    return is_word(source_code_at(source, label)) &&
           !source_word_is(source, label, source->syntax->keywords) &&
           (at == 0 || is_one_of(source_code_at(source, at - 1), "\n(,*"));
}

static bool has_mock_member(const struct source_text *source, struct scan_span name)
{
    for (size_t at = name.start; at < name.end; at++)
        if (source->code[at] == '.' && source_word_is(source, at + 1, source->syntax->mock_members))
            return true;
    return false;
}

/* Is the name only mentioned: in a type, a test of one, or the record that a mock keeps? */
static bool is_only_mentioned(const struct source_text *source, struct scan_span name)
{
    if (has_mock_member(source, name))
        return true;
    if (is_one_of(source_code_at(source, source_skip(source, name.end, false)), "(["))
        return false;
    size_t before = back_over_name(source, source_skip_back(source, name.start));
    return source->bracket->types || source_word_is(source, before, source->syntax->type_tests) ||
           (source->syntax->annotations && is_annotation(source, name.start));
}

/* Adds brackets with their contents, or a bare call's line, without comments and blanks. */
static void add_arguments(struct source_text *source, size_t at, bool bracketed)
{
    size_t start = source->subject.size;
    char *out = buffer_reserve(&source->subject, ARGUMENTS_LIMIT + 1);
    size_t size = 0;
    size_t end = source->size - at > ARGUMENTS_LIMIT ? at + ARGUMENTS_LIMIT : source->size;
    for (int open = 0; at < end; at++) {
        char c = source_code_at(source, at);
        open += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
        if (open < 0 || (open == 0 && (c == ';' || is_newline(c))))
            break;
        if (!is_blank(c) && !is_newline(c) && c != '\\' &&
            mark_kind(source->marks[at]) != TOKEN_COMMENT)
            out[size++] = (char)(source->code[at] == '\n' ? ' ' : source->code[at]);
        if (bracketed && open == 0) {
            /* So that a rule can tell the definition of a method from a call. */
            if (source_code_at(source, source_skip(source, at + 1, false)) == '{')
                out[size++] = '{';
            break;
        }
    }
    buffer_resize(&source->subject, start + size);
}

/* Matches `prefix`, then the name from `from` on, then its arguments. */
static enum argument_use match_call(struct source_text *source, const char *prefix,
                                    struct dotted_name *name, size_t from)
{
    char next = source_code_at(source, name->next);
    bool bracketed = next == '(' || next == '[';
    name->text[name->size] = (char)(bracketed ? next : ' ');
    if (!prefix && !match_is_possible(source->fragment, CONTEXT_CALL, name->text + from,
                                      name->size + 1 - from))
        return USE_NONE;
    if (!fragment_has_time(source->fragment, name->where.start))
        return USE_NONE;
    struct buffer *subject = &source->subject;
    subject->size = 0;
    buffer_add_text(subject, prefix ? prefix : "");
    buffer_add(subject, name->text + from, name->size + !bracketed - from);
    if (prefix && !match_is_possible(source->fragment, CONTEXT_CALL, subject->data, subject->size))
        return USE_NONE;
    if (is_only_mentioned(source, name->where))
        return USE_NONE;
    if (bracketed || source->syntax->bare_calls)
        add_arguments(source, name->next, bracketed);
    return match_subject(source->fragment, CONTEXT_CALL, subject->data, subject->size, name->where);
}

static enum argument_use stronger(enum argument_use a, enum argument_use b)
{
    return a > b ? a : b;
}

/* Carries an alias on: run = subprocess.run. */
static void bind_if_assigned(struct source_text *source, const char *meaning,
                             const struct dotted_name *name)
{
    if (name->where.start != source->assigned ||
        is_one_of(source_code_at(source, name->next), "(["))
        return;
    OWNED_MEMORY char *whole = text_format("%s%.*s", meaning, (int)(name->size - name->root),
                                           name->text + name->root);
    if (strlen(whole) < NAME_LIMIT)
        source_bind_target(source, whole);
}

static enum argument_use match_meanings(struct source_text *source, struct dotted_name *name)
{
    enum argument_use use = USE_NONE;
    const struct binding *binding = bindings_find(&source->bindings, name->text, name->root);
    for (size_t i = 0, count = binding ? binding->meaning_count : 0; i < count; i++) {
        if (!words_have(binding->meanings[i], name->text, name->root))
            use = stronger(use, match_call(source, binding->meanings[i], name, name->root));
        bind_if_assigned(source, binding->meanings[i], name);
    }
    const struct binding *stars = bindings_find(&source->bindings, "*", 1);
    for (size_t i = 0; stars && i < stars->meaning_count; i++)
        use = stronger(use, match_call(source, stars->meanings[i], name, 0));
    return use;
}

static enum argument_use match_all(struct source_text *source, struct dotted_name *name)
{
    if (name->size == 0)
        return USE_NONE;
    enum argument_use use = match_call(source, NULL, name, 0);
    if (name->root)
        use = stronger(use, match_meanings(source, name));
    if (name->last_dot == NOWHERE || name->last_dot == 0)
        return use;
    if (words_have(source->syntax->globals, name->text, name->root))
        use = stronger(use, match_call(source, NULL, name, name->root + 1));
    /* What is known of the whole name counts for more than what is known of its method. */
    enum argument_use method_use = match_call(source, NULL, name, name->last_dot);
    return use ? use : method_use;
}

/* In import("fs").then(fs => …), the function's parameter is the module. */
static void bind_parameter(struct source_text *source, size_t bracket, const char *module)
{
    size_t at = source_skip(source, bracket + 1, true);
    while (source_word_is(source, at, "async function"))
        at = source_skip(source, source_word_end(source, at), true);
    at = source_skip(source, at + (source_code_at(source, at) == '('), true);
    source->target = (struct scan_span){at, source_word_end(source, at)};
    if (at < source->size)
        source_bind_target(source, module);
}

/* require("fs").rm is read as fs.rm. */
static void read_module_call(struct source_text *source, const struct dotted_name *call)
{
    bool bracketed = is_one_of(source_code_at(source, call->next), "([");
    size_t at = source_skip(source, call->next + bracketed, true);
    if (!source_string_at(source, at))
        return;
    OWNED_EXCERPT struct excerpt value = {0};
    size_t end = source_read_string(source, at, &value);
    const char *module = source_module_name(buffer_text(&value.text));
    match_module(source->fragment, source->fragment->language, module, (struct scan_span){at, end});
    struct dotted_name name = {.last_dot = NOWHERE, .where = {call->where.start, end}};
    for (int i = 0;
         i < 2 &&
         is_one_of(source_code_at(source, source_skip(source, name.where.end, true)), ")]");
         i++)
        name.where.end = source_skip(source, name.where.end, true) + 1;
    add_part(&name, module, strlen(module), false);
    name.root = name.size;
    if (!bracketed || name.size == 0)
        return;
    read_members(source, &name);
    if (name.size > name.root || source_code_at(source, name.next) == '(')
        source_read_arguments(source, name.next, match_call(source, NULL, &name, 0));
    if (words_have(".then", name.text + name.root, name.size - name.root)) {
        bind_parameter(source, name.next, module);
        return;
    }
    source->required |= name.where.start == source->assigned;
    bind_if_assigned(source, module, &name);
}

/* A name that is being given a value or is a key or a symbol. */
static bool is_mere_label(const struct source_text *source, const struct dotted_name *name)
{
    char next = source_code_at(source, name->next);
    char after = source_code_at(source, name->next + 1);
    if (next == '=')
        return after != '=' && after != '~' && (after != '>' || name->last_dot == NOWHERE);
    if (name->last_dot != NOWHERE)
        return false;
    if (next == ':')
        return name->next == name->where.end;
    size_t start = name->where.start;
    return source->syntax->bare_calls &&
           (next == '}' ||
            (source_code_at(source, start - 1) == ':' && source_code_at(source, start - 2) != ':'));
}

size_t source_read_name(struct source_text *source, size_t at, bool member, enum argument_use *use)
{
    struct dotted_name name;
    name.size = name.root = 0;
    name.last_dot = NOWHERE;
    name.where = (struct scan_span){at, source_word_end(source, at)};
    add_part(&name, source->code + at, name.where.end - at, member);
    name.root = member ? 0 : name.size;
    read_members(source, &name);
    *use = USE_NONE;
    if (name.last_dot == NOWHERE && name.next > name.where.end &&
        is_word(source_code_at(source, name.next)) &&
        words_have(source->syntax->definers, name.text, name.size))
        return source_word_end(source, name.next);
    if (is_mere_label(source, &name))
        return name.where.end;
    if (source->syntax->dotted_modules)
        fold_name(&name);
    *use = match_all(source, &name);
    if (*use == USE_MODULE)
        read_module_call(source, &name);
    else if (*use > USE_TEXT)
        source_read_arguments(source, name.next, *use);
    return name.where.end;
}
