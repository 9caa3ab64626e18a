/* The values of strings and arguments, as far as the script spells them out. */
#include "engine/scan/source.h"

/* Stands for what only a run would tell: to a shell, a variable that can hold no command. */
#define UNKNOWN "$?"

enum { ARGUMENT_LIMIT = 1024, BRACKET_LIMIT = 8 };

/* Folders at the top of a Linux or macOS file system, as opposed to the start of a URL's path. */
static const char system_folders[] = "bin boot dev etc home lib lib64 media mnt opt proc root run "
                                     "sbin snap srv sys tmp usr var Library Users Volumes";

static size_t add_text(const struct source *source, size_t at, struct excerpt *value)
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
static size_t joined_string(const struct source *source, size_t at)
{
    bool adjacent = source->syntax->prefixes;
    at = source_skip(source, at, true);
    if (source_code_at(source, at) == source->syntax->joiner)
        at = source_skip(source, at + 1, true);
    else if (!adjacent)
        return NOWHERE;
    return source_string_at(source, at) ? at : NOWHERE;
}

size_t source_read_string(const struct source *source, size_t at, struct excerpt *value)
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

static bool looks_like_path(const char *text)
{
    if (strpbrk(text, "\n\t|:") || strstr(text, "  "))
        return false;
    if (text[0] == '/')
        return words_have(system_folders, text + 1, strcspn(text + 1, "/")) && !strchr(text, ' ');
    return text[0] == '.' ? !text_equal(text, "..") : strchr(text, '/') != NULL;
}

/* The last byte of code on the line before `at`, and the one before that. */
static void look_back(const struct source *source, size_t at, char before[2])
{
    while (is_blank(source_code_at(source, at - 1)))
        at--;
    before[0] = source_code_at(source, at - 1);
    before[1] = source_code_at(source, at - 2);
}

static size_t read_backticks(struct source *source, size_t at)
{
    OWNED_EXCERPT struct excerpt value = {0};
    size_t end = source_read_string(source, at, &value);
    unit_offer(source->unit, CONTEXT_CALL, "` ", 2, (struct span){at, end});
    unit_scan_inner(source->unit, LANGUAGE_SH, &value, (struct span){0, value.text.size});
    return end;
}

size_t source_read_loose_string(struct source *source, size_t at, bool quiet)
{
    int kind = mark_kind(source->marks[at]);
    if (kind == MARK_SHELL)
        return read_backticks(source, at);
    size_t first = at;
    while (first + 1 < source->size && first - at < 8 && source->marks[first] & MARK_QUOTE)
        first++;
    char before[2];
    look_back(source, at, before);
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
        unit_offer_path(source->unit, buffer_text(&value.text), (struct span){at, end});
    return end;
}

struct argument {
    struct excerpt value;
    struct span where;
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

static void read_list(struct source *source, size_t at, bool follows, struct arguments *list);

static size_t skip_brackets(const struct source *source, size_t at)
{
    for (size_t open = 0; at < source->size; at++) {
        char c = source_code_at(source, at);
        open += is_one_of(c, "([{") - is_one_of(c, ")]}");
        if (open == 0)
            return at + 1;
        if (open > BRACKET_LIMIT)
            break;
    }
    return source->size;
}

/* Reads one token of an argument, and returns its end. */
static size_t read_term(struct source *source, size_t at, struct argument *argument)
{
    struct excerpt *value = argument->closed ? NULL : &argument->value;
    if (source_string_at(source, at)) {
        if (!argument->spelt)
            argument->where.start = at;
        argument->spelt |= value != NULL;
        argument->where.end = source_read_string(source, at, value);
        return argument->where.end;
    }
    char c = source_code_at(source, at);
    if (c == source->syntax->joiner)
        return at + 1;
    argument->closed |=
        argument->spelt && (c == '.' || c == '%' || source_word_is(source, at, "if"));
    if (!argument->closed && !text_ends(buffer_text(&argument->value.text), UNKNOWN))
        excerpt_add(&argument->value, UNKNOWN, strlen(UNKNOWN), at);
    size_t end = is_one_of(c, "([{") ? skip_brackets(source, at) : source_word_end(source, at);
    return end > at ? end : at + 1;
}

/* Where the value of a variable that makes up a whole argument was spelt out, or 0. */
static size_t bound_value(const struct source *source, size_t at)
{
    size_t end = source_word_end(source, at);
    size_t next = source_skip(source, end, false);
    if (end == at || (next < source->size && !is_one_of(source_code_at(source, next), ",);\n")))
        return 0;
    const struct binding *binding = bindings_find(&source->bindings, source->code + at, end - at);
    return binding ? binding->value : 0;
}

/* Past "name=" at the start of an argument, or `at` if it has none. */
static size_t skip_keyword(const struct source *source, size_t at)
{
    size_t next = source_skip(source, source_word_end(source, at), false);
    bool keyword = next > at && is_one_of(source_code_at(source, next), "=:") &&
                   !is_one_of(source_code_at(source, next + 1), "=:");
    return keyword ? source_skip(source, next + 1, true) : at;
}

static size_t start_argument(struct source *source, size_t at, bool follows, struct arguments *list)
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
static void read_list(struct source *source, size_t start, bool follows, struct arguments *list)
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
    unit_spend(source->unit, at < source->size ? at - start : 0, start);
}

static void add_quoted(struct excerpt *command, const struct argument *argument)
{
    const struct excerpt *value = &argument->value;
    excerpt_add(command, " ", 1, excerpt_origin(value, 0));
    /* The shell reader takes a word's expansions from its value, so any quoting will do. */
    excerpt_add(command, "'", 1, excerpt_origin(value, 0));
    for (struct cursor in = {value->text.data, value->text.size}; in.at < in.size;) {
        size_t end = cursor_find(&in, '\'');
        excerpt_add_part(command, value, in.at, end);
        excerpt_add(command, "'\\''", end < in.size ? 4 : 0, excerpt_origin(value, end));
        in.at = end + 1;
    }
    excerpt_add(command, "'", 1, excerpt_origin(value, value->text.size));
}

static void scan_command(const struct source *source, const struct arguments *list)
{
    size_t spelt = 0;
    list_each (argument, list)
        spelt += argument->spelt;
    const struct excerpt *first = &list->items[0].value;
    if (list->items[0].spelt && spelt == 1 && (!list->listed || list->count == 1)) {
        unit_scan_inner(source->unit, LANGUAGE_SH, first, (struct span){0, first->text.size});
        return;
    }
    OWNED_EXCERPT struct excerpt command = {0};
    list_each (argument, list) {
        /* An unknown program is most often the interpreter itself; it is no cause for alarm. */
        if (argument == list->items && !argument->spelt)
            excerpt_add(&command, ":", 1, excerpt_origin(first, 0));
        else
            add_quoted(&command, argument);
    }
    if (spelt)
        unit_scan_inner(source->unit, LANGUAGE_SH, &command, (struct span){0, command.text.size});
}

void source_read_arguments(struct source *source, size_t at, enum use use)
{
    if (use < USE_PATH || use > USE_CODE || !source->unit->scanner->bytes_left ||
        (source_code_at(source, at) != '(' && !source->syntax->bare_calls))
        return;
    struct arguments list = {.limit = use == USE_PATH || use == USE_CODE ? 1
                                      : use == USE_PATHS                 ? 2
                                                                         : ARGUMENT_LIMIT};
    read_list(source, at, true, &list);
    if (use == USE_COMMAND && list.count)
        scan_command(source, &list);
    list_each (argument, &list) {
        struct excerpt *value = &argument->value;
        if (argument->spelt && use == USE_CODE)
            unit_scan_inner(source->unit, source->unit->language, value,
                            (struct span){0, value->text.size});
        else if (argument->spelt && use != USE_COMMAND)
            unit_offer_path(source->unit, buffer_text(&value->text), argument->where);
        excerpt_free(value);
    }
    free(list.items);
}
