/* The values of strings, as far as the script spells them out. */
#include "engine/scan/source/source.h"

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
