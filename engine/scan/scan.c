#include <utf8proc.h>

#include "engine/scan/match/fragment.h"

/* Code inside code may be this deep, and all that is read again this many times the script. */
enum { NESTING_LIMIT = 8, REREADING_FACTOR = 4, REREADING_ALLOWANCE = 1 << 20 };

char *mend_utf8(const char *text, size_t size)
{
    char *mended = NULL;
    for (size_t at = 0; at < size;) {
        uint64_t eight = UINT64_MAX;
        if (size - at >= sizeof eight)
            memcpy(&eight, text + at, sizeof eight);
        int32_t character = 0;
        ssize_t length = eight & 0x8080808080808080
                             ? utf8proc_iterate((const uint8_t *)text + at, (ssize_t)(size - at),
                                                &character)
                             : (ssize_t)sizeof eight;
        if (length < 0) {
            mended = mended ? mended : memcpy(must_allocate(size + 1, 1), text, size);
            mended[at] = '\x1a';
        }
        at += length < 0 ? 1 : length;
    }
    return mended;
}

static void scan_unit(struct unit unit)
{
    if (unit.size == 0)
        return;
    OWNED_MEMORY char *mended = mend_utf8(unit.code, unit.size);
    OWNED_MEMORY unsigned char *marks = must_allocate(unit.size, 1);
    OWNED_MEMORY char *folder = text_copy(unit.scanner->folder);
    unit.code = mended ? mended : unit.code;
    unit.marks = marks;
    if (language_is_shell(unit.language))
        read_shell(&unit);
    else
        read_source(&unit);
    unit_search(&unit);
    text_replace(&unit.scanner->folder, folder);
}

bool unit_spend(const struct unit *unit, size_t bytes, size_t at)
{
    struct scanner *scanner = unit->scanner;
    bool affordable = bytes < scanner->bytes_left && unit_has_time(unit, at);
    scanner->bytes_left = affordable ? scanner->bytes_left - bytes : 0;
    if (!affordable)
        unit_give_up(unit, at);
    return affordable;
}

void unit_scan_inner(const struct unit *unit, enum language language, const struct excerpt *excerpt,
                     struct span part)
{
    enum { SETUP_COST = 64 };
    size_t size = part.end - part.start;
    size_t origin = excerpt_origin(excerpt, part.start);
    if (unit->depth == NESTING_LIMIT)
        unit_give_up(unit, origin);
    else if (unit_spend(unit, size + SETUP_COST, origin))
        scan_unit((struct unit){unit->scanner, language, buffer_text(&excerpt->text) + part.start,
                                size, .parent = unit, excerpt, part.start, unit->depth + 1});
}

/* One bare \n means that a shell sees each \r as part of a word, so they must stay. */
static bool ends_lines_with_crlf(struct cursor in)
{
    bool any = false;
    for (; (in.at = cursor_find(&in, '\n')) < in.size; in.at++, any = true)
        if (in.at == 0 || in.code[in.at - 1] != '\r')
            return false;
    return any;
}

/* Leaves out the marks of a file saved on Windows. False if it has none. */
static bool tidy(struct cursor in, struct excerpt *tidied)
{
    bool crlf = ends_lines_with_crlf(in);
    in.at = cursor_sees(&in, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    if (!crlf && in.at == 0)
        return false;
    while (in.at < in.size) {
        size_t end = crlf ? cursor_find(&in, '\n') : in.size;
        bool whole = end < in.size;
        excerpt_add(tidied, in.code + in.at, end - whole - in.at, in.at);
        excerpt_add(tidied, "\n", whole, end - whole);
        in.at = end + whole;
    }
    return true;
}

void scan(struct rules *rules, const struct scan_input *input, struct flags *flags)
{
    if (input->size == 0)
        return;
    struct scanner scanner = {
        rules,
        input,
        .retired = must_allocate(rules->list.count, sizeof(bool)),
        .folder = path_resolve(input->workspace, ".", input->start ? input->start : "."),
        .bytes_left = REREADING_FACTOR * input->size + REREADING_ALLOWANCE,
    };
    struct unit unit = {&scanner, input->language, input->code, input->size};
    if (!unit.language)
        unit.language = language_guess(input->code, input->size);
    OWNED_EXCERPT struct excerpt tidied = {0};
    if (tidy((struct cursor){input->code, input->size}, &tidied))
        unit = (struct unit){&scanner, unit.language, tidied.text.data, tidied.text.size,
                             .source = &tidied};
    scan_unit(unit);
    findings_finish(&scanner.findings, input->code, input->size, flags);
    free(scanner.retired);
    free(scanner.folder);
}
