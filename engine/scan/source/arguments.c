/* A call's arguments as paths, a command or code, as far as the script spells them out. */
#include "engine/scan/source/source.h"

enum { ARGUMENT_LIMIT = 1024, BRACKET_LIMIT = 8 };

struct argument {
    struct excerpt value;
    struct scan_span where;
    bool spelt;  /* it holds a string */
    bool closed; /* what follows, such as .format(…), adds nothing */
};

/* Positional arguments, with the items of lists among them. */
struct arguments {
    struct argument *items;
    size_t count;
    size_t limit;
    bool listed;
};

static void read_list(struct source_text *source, size_t at, bool follows, struct arguments *list);

/* NOWHERE if they are so deep that reading every call's would take too long. */
static size_t skip_brackets(const struct source_text *source, size_t at)
{
    for (size_t open = 0; at < source->size; at++) {
        char c = source_code_at(source, at);
        open += is_one_of(c, "([{") - is_one_of(c, ")]}");
        if (open == 0)
            return at + 1;
        if (open > BRACKET_LIMIT)
            return NOWHERE;
    }
    return source->size;
}

static const struct constant *find_constant(const struct source_text *source, size_t at)
{
    for (const struct constant *constant = source->syntax->constants; constant->spelling;
         constant++)
        if (cursor_sees(&(struct cursor){source->code, source->size, at}, constant->spelling))
            return constant;
    return NULL;
}

/* Reads one token of an argument, and returns its end. */
static size_t read_term(struct source_text *source, size_t at, struct argument *argument)
{
    struct excerpt *value = argument->closed ? NULL : &argument->value;
    const struct constant *constant = find_constant(source, at);
    if (constant || source_string_at(source, at)) {
        if (!argument->spelt)
            argument->where.start = at;
        argument->spelt |= value != NULL;
        if (constant && value)
            excerpt_add(value, constant->value, strlen(constant->value), at);
        argument->where.end = constant ? at + strlen(constant->spelling)
                                       : source_read_string(source, at, value);
        return argument->where.end;
    }
    char c = source_code_at(source, at);
    if (c == source->syntax->joiner)
        return at + 1;
    argument->closed |= argument->spelt &&
                        (c == '.' || c == '%' || source_word_is(source, at, "if"));
    if (!argument->closed && !text_ends(buffer_text(&argument->value.text), UNKNOWN))
        excerpt_add(&argument->value, UNKNOWN, strlen(UNKNOWN), at);
    size_t end = is_one_of(c, "([{") ? skip_brackets(source, at) : source_word_end(source, at);
    end = end > at ? end : at + 1;
    if (!argument->spelt)
        argument->where = (struct scan_span){at, end == NOWHERE ? at + 1 : end};
    return end;
}

/* Where the value of a variable that makes up a whole argument was spelt out, or 0. */
static size_t bound_value(const struct source_text *source, size_t at)
{
    size_t end = source_word_end(source, at);
    size_t next = source_skip(source, end, false);
    if (end == at || (next < source->size && !is_one_of(source_code_at(source, next), ",);\n")))
        return 0;
    const struct binding *binding = bindings_find(&source->bindings, source->code + at, end - at);
    return binding ? binding->value : 0;
}

/* Past "name=" at the start of an argument, or `at` if it has none. */
static size_t skip_keyword(const struct source_text *source, size_t at)
{
    size_t next = source_skip(source, source_word_end(source, at), false);
    bool keyword = next > at && is_one_of(source_code_at(source, next), "=:") &&
                   !is_one_of(source_code_at(source, next + 1), "=:");
    return keyword ? source_skip(source, next + 1, true) : at;
}

static size_t start_argument(struct source_text *source, size_t at, bool follows,
                             struct arguments *list)
{
    size_t value = follows ? bound_value(source, at) : 0;
    if (!value) {
        list_add(list);
        return at;
    }
    read_list(source, value, false, list);
    return source_word_end(source, at);
}

/* `follows`: these are a call's arguments, whose variables are followed; else it is one value. */
static void read_list(struct source_text *source, size_t start, bool follows,
                      struct arguments *list)
{
    size_t open = 0;
    bool fresh = true;
    size_t at = start;
    while ((at = source_skip(source, at, open > 0)) < source->size) {
        char c = source_code_at(source, at);
        if (fresh && (c == '(' || c == '[') && open < BRACKET_LIMIT) {
            list->listed |= c == '[';
            open++;
            at++;
        } else if (is_one_of(c, ")]};\r\n") || (c == ',' && !follows && !open)) {
            if (open <= 1)
                break;
            open--;
            at++;
        } else if (c == ',') {
            fresh = true;
            at++;
        } else if (!fresh) {
            at = read_term(source, at, &list->items[list->count - 1]);
        } else if (list->count >= list->limit ||
                   (list->count && (c == '{' || skip_keyword(source, at) > at))) {
            break;
        } else if (skip_keyword(source, at) > at) {
            at = skip_keyword(source, at);
        } else {
            at = start_argument(source, at, follows, list);
            fresh = list->count == 0;
        }
    }
    fragment_spend(source->fragment, at == NOWHERE ? 0 : at - start, start);
}

static void add_quoted(struct excerpt *command, const struct argument *argument)
{
    const struct excerpt *value = &argument->value;
    excerpt_add(command, " ", 1, argument->where.start);
    excerpt_add(command, "'", 1, argument->where.start);
    for (struct cursor in = {value->text.data, value->text.size}; in.at < in.size;) {
        size_t end = cursor_find(&in, '\'');
        excerpt_add_part(command, value, in.at, end);
        excerpt_add(command, "'\\''", end < in.size ? 4 : 0, excerpt_origin(value, end));
        in.at = end + 1;
    }
    excerpt_add(command, "'", 1, argument->where.end - 1);
}

static void queue_command(const struct source_text *source, const struct arguments *list)
{
    size_t spelt = 0;
    list_each (argument, list)
        spelt += argument->spelt;
    const struct excerpt *first = &list->items[0].value;
    if (list->items[0].spelt && spelt == 1 && (!list->listed || list->count == 1)) {
        fragment_queue(source->fragment, LANGUAGE_SH, first,
                       (struct scan_span){0, first->text.size});
        return;
    }
    OWNED_EXCERPT struct excerpt command = {0};
    list_each (argument, list) {
        /* Of an unknown program, only the arguments can be judged. */
        if (argument == list->items && !argument->spelt)
            excerpt_add(&command, ":", 1, excerpt_origin(first, 0));
        else
            add_quoted(&command, argument);
    }
    if (spelt)
        fragment_queue(source->fragment, LANGUAGE_SH, &command,
                       (struct scan_span){0, command.text.size});
}

/* As os.path.join does, which starts afresh at an absolute part. */
static void match_joined_path(const struct source_text *source, const struct arguments *list)
{
    OWNED_BUFFER struct buffer path = {0};
    struct scan_span where = {NOWHERE, 0};
    list_each (argument, list) {
        const char *part = buffer_text(&argument->value.text);
        if (part[0] == '/' && source->syntax->dotted_modules)
            path.size = 0;
        buffer_format(&path, "%s%s", path.size ? "/" : "", part);
        if (argument->spelt)
            where = (struct scan_span){where.end ? where.start : argument->where.start,
                                       argument->where.end};
    }
    if (where.end)
        match_path(source->fragment, buffer_text(&path), where);
}

static bool is_url(const char *text)
{
    return is_word(text[0]) && text_starts(text + name_size(text, strlen(text), 0, 0), "://");
}

static void read_argument(const struct source_text *source, const struct argument *argument,
                          enum argument_use use)
{
    const char *text = buffer_text(&argument->value.text);
    if (use == USE_CODE)
        fragment_queue(source->fragment, source->fragment->language, &argument->value,
                       (struct scan_span){0, argument->value.text.size});
    else if (is_url(text))
        match_subject(source->fragment, CONTEXT_PATH, text, strlen(text), argument->where);
    else /* Perl's open has the mode before the name. */
        match_path(source->fragment, text + strspn(text, "+<> "), argument->where);
}

void source_read_arguments(struct source_text *source, size_t at, enum argument_use use)
{
    static const size_t limits[USE_MODULE + 1] = {
        [USE_PATH] = 1,
        [USE_PATHS] = 3,
        [USE_PATH_PARTS] = ARGUMENT_LIMIT,
        [USE_COMMAND] = ARGUMENT_LIMIT,
        [USE_CODE] = 1,
    };
    if (!limits[use] || !source->fragment->state->bytes_left ||
        (source_code_at(source, at) != '(' && !source->syntax->bare_calls))
        return;
    struct arguments list = {.limit = limits[use]};
    read_list(source, at, true, &list);
    if (use == USE_COMMAND && list.count)
        queue_command(source, &list);
    if (use == USE_PATH_PARTS)
        match_joined_path(source, &list);
    list_each (argument, &list) {
        if (argument->spelt && use != USE_COMMAND && use != USE_PATH_PARTS)
            read_argument(source, argument, use);
        excerpt_free(&argument->value);
    }
    free(list.items);
}
