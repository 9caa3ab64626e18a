#include "engine/model/script.h"

#include <string.h>

#include "engine/model/proposal.h"
#include "engine/proposal/server/json_boundary.h"

#define BLANKS " \t\r\n"

enum { SHORTEST_FENCE = 3 };

/* Judged by the first and last line, so that a CRLF file inside a here-document stays one. */
static bool was_saved_with_crlf(const struct buffer *code)
{
    const char *first = memchr(code->data, '\n', code->size);
    const char *last = memrchr(code->data, '\n', code->size);
    return first &&
           ((first > code->data && first[-1] == '\r') || (last > code->data && last[-1] == '\r'));
}

static bool was_saved_with_cr(const struct buffer *code)
{
    return code->data[code->size - 1] == '\r' && !memchr(code->data, '\n', code->size);
}

/* Any other carriage return stays, to be flagged. The last may have lost its LF to $(...). */
static void mend_line_ends(struct buffer *code)
{
    bool cr_alone = was_saved_with_cr(code);
    if (!cr_alone && !was_saved_with_crlf(code))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < code->size; i++) {
        char byte = code->data[i];
        if (byte == '\r' && (cr_alone || i + 1 == code->size))
            code->data[kept++] = '\n';
        else if (byte != '\r' || code->data[i + 1] != '\n')
            code->data[kept++] = byte;
    }
    buffer_resize(code, kept);
}

static bool is_blank(const char *text)
{
    return text[strspn(text, BLANKS)] == '\0';
}

static const char *next_line(const char *text)
{
    const char *end = strchrnul(text, '\n');
    return *end ? end + 1 : end;
}

/* How many of `mark` a line starts with, if enough for a fence. */
static size_t fence_width(const char *line, char mark)
{
    size_t width = strspn(line, (const char[]){mark, '\0'});
    return width >= SHORTEST_FENCE ? width : 0;
}

/* The line that closes a fence, or NULL. Fenced blocks that the script holds are passed over. */
static const char *find_closing_fence(const char *body, char mark, size_t width)
{
    size_t inner = 0;
    for (const char *line = body; *line; line = next_line(line)) {
        const char *start = line + strspn(line, " ");
        size_t found = fence_width(start, mark);
        if (found < width)
            continue;
        const char *after = start + found + strspn(start + found, " \t");
        if (*after != '\n' && *after != '\0')
            inner++;
        else if (inner-- == 0)
            return line;
    }
    return NULL;
}

enum language language_from_label(const char *label)
{
    label += strspn(label, " \t");
    OWNED_MEMORY char *word = text_slice(label, strcspn(label, BLANKS));
    return language_from_name(word);
}

static bool remove_fence(struct buffer *code, enum language *fenced, struct error *error)
{
    const char *opening = code->data + strspn(code->data, BLANKS);
    size_t width = *opening == '`' || *opening == '~' ? fence_width(opening, *opening) : 0;
    if (width == 0)
        return true;
    const char *body = next_line(opening);
    const char *closing = find_closing_fence(body, *opening, width);
    if (!closing)
        return error_set(error, "the script opens a Markdown fence and never closes it, so it may "
                                "have been cut short");
    if (!is_blank(next_line(closing)))
        return error_set(error, "more text follows the script's Markdown fence: send one block, "
                                "or the code alone");
    *fenced = language_from_label(opening + width);
    size_t start = (size_t)(body - code->data);
    buffer_resize(code, (size_t)(closing - code->data));
    buffer_drop_front(code, start);
    return true;
}

bool script_unwrap(struct buffer *code, enum language *fenced, struct error *error)
{
    *fenced = LANGUAGE_UNKNOWN;
    if (!text_check_encoding(code->data, code->size, error))
        return false;
    if (code->size > SCRIPT_LIMIT)
        return error_set(error, "the script is larger than the limit of %d MiB",
                         SCRIPT_LIMIT >> 20);
    /* Shells drop NUL bytes, so what ran would not be what was shown. */
    if (memchr(buffer_text(code), '\0', code->size))
        return error_set(error, "the script holds a NUL byte: it is binary or UTF-16, and must "
                                "be saved as UTF-8 text");
    if (text_starts(buffer_text(code), BYTE_ORDER_MARK))
        buffer_drop_front(code, strlen(BYTE_ORDER_MARK));
    if (code->size > 0) {
        mend_line_ends(code);
        if (!remove_fence(code, fenced, error))
            return false;
    }
    return !is_blank(buffer_text(code)) || error_set(error, "the script is empty");
}

const char *script_json_start(const struct buffer *code)
{
    const char *start = code->data + strspn(code->data, BLANKS);
    while (text_starts(start, "//") || text_starts(start, "/*") || text_starts(start, "# "))
        start = next_line(start) + strspn(next_line(start), BLANKS);
    return start;
}

bool script_is_json(const struct buffer *code)
{
    const char *start = script_json_start(code);
    const char *brace = strrchr(start, '}');
    return brace && is_blank(brace + 1) && strstr(start, "\"code\"") &&
           outline_opening(start, strlen(start), true) == OPENING_JSON;
}

bool script_tidy(struct buffer *code, struct error *error)
{
    enum language fenced;
    return script_unwrap(code, &fenced, error);
}
