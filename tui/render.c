#include "tui/render.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <utf8proc.h>
#include <wchar.h>

#include "engine/base/file.h"

enum {
    DELETE = 0x7F,
    JOINER = 0x200D,
    TEXT_SELECTOR = 0xFE0E,
    EMOJI_SELECTOR = 0xFE0F,
};

/* Unicode calls these symbols, yet fonts draw nothing for them. */
static const int32_t blank_symbols[] = {0x2800, 0xFFFC, 0x1D159};

struct character {
    int32_t code; /* -1 for a byte that is not UTF-8, and at the end of the text */
    size_t size;
};

bool render_is_unicode(void)
{
    static bool locale_loaded; /* late, as most commands print only ASCII */
    if (!locale_loaded)
        (void)setlocale(LC_CTYPE, "");
    locale_loaded = true;
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

static bool is_plain(char byte)
{
    return byte >= ' ' && byte < DELETE;
}

static struct character decode(const char *text, size_t size)
{
    int32_t code = -1;
    ssize_t used = utf8proc_iterate((const uint8_t *)text, (ssize_t)size, &code);
    return used > 0 ? (struct character){code, (size_t)used} : (struct character){-1, 1};
}

static bool leaves_ink(int32_t code)
{
    for (size_t i = 0; i < COUNT_OF(blank_symbols); i++)
        if (code == blank_symbols[i])
            return false;
    const utf8proc_property_t *property = utf8proc_get_property(code);
    /* Letters, marks, numbers, punctuation and symbols; not spaces, controls or the unassigned. */
    return property->category >= UTF8PROC_CATEGORY_LU &&
           property->category <= UTF8PROC_CATEGORY_SO && !property->ignorable;
}

/* 0 for a combining mark, and -1 for what must be escaped. */
static int columns_of(int32_t code)
{
    if (code <= DELETE)
        return code >= 0 && is_plain((char)code) ? 1 : -1;
    return render_is_unicode() && leaves_ink(code) ? wcwidth(code) : -1;
}

static bool is_emoji(int32_t code)
{
    if (code <= DELETE || columns_of(code) <= 0)
        return false;
    unsigned kind = utf8proc_get_property(code)->boundclass;
    bool skin_tone = code >= 0x1F3FB && code <= 0x1F3FF;
    return kind == UTF8PROC_BOUNDCLASS_EXTENDED_PICTOGRAPHIC || skin_tone;
}

/* The bytes that finish an emoji: one selector, then a joiner if another emoji follows it. */
static size_t emoji_tail(const char *text, size_t size)
{
    struct character next = decode(text, size);
    size_t used = next.code == TEXT_SELECTOR || next.code == EMOJI_SELECTOR ? next.size : 0;
    next = decode(text + used, size - used);
    size_t joined = used + next.size;
    if (next.code == JOINER && is_emoji(decode(text + joined, size - joined).code))
        return joined;
    return used;
}

static size_t combining_marks(const char *text, size_t size)
{
    size_t used = 0;
    for (int count = 0; count < GLYPH_MARK_LIMIT; count++) {
        struct character next = decode(text + used, size - used);
        if (columns_of(next.code) != 0)
            break;
        used += next.size;
    }
    return used;
}

/* Spelled as `less -U` does: ^M, <U+202E>, and <FF> for a stray byte. */
static struct glyph escape(struct character character, unsigned char first_byte)
{
    struct glyph glyph = {.size = character.size, .escaped = true};
    if (character.code < 0)
        glyph.width = snprintf(glyph.text, sizeof glyph.text, "<%02X>", first_byte);
    else if (character.code <= DELETE)
        glyph.width = snprintf(glyph.text, sizeof glyph.text, "^%c", character.code ^ 0x40);
    else
        glyph.width = snprintf(glyph.text, sizeof glyph.text, "<U+%04X>", (unsigned)character.code);
    return glyph;
}

struct glyph render_glyph(const char *text, size_t size)
{
    if (is_plain(text[0]) && (size == 1 || (unsigned char)text[1] <= DELETE))
        return (struct glyph){.size = 1, .width = 1, .text = {text[0]}};
    struct character first = decode(text, size);
    struct glyph glyph = {.size = first.size, .width = columns_of(first.code)};
    if (glyph.width <= 0)
        return escape(first, (unsigned char)text[0]);
    glyph.size += combining_marks(text + glyph.size, size - glyph.size);
    memcpy(glyph.text, text, glyph.size);
    if (is_emoji(first.code))
        glyph.size += emoji_tail(text + glyph.size, size - glyph.size);
    return glyph;
}

size_t render_width(const char *text, size_t size)
{
    size_t width = 0;
    for (size_t at = 0; at < size;) {
        struct glyph glyph = render_glyph(text + at, size - at);
        width += (size_t)glyph.width;
        at += glyph.size;
    }
    return width;
}

/* Adds what stands for the escaped glyph that starts at `source`. */
typedef void escape_writer(struct buffer *out, const char *source, const struct glyph *glyph);

static void render(struct buffer *out, const char *text, size_t size, escape_writer *write_escape)
{
    size_t copied = 0;
    for (size_t at = 0; at < size;) {
        while (at + 1 < size && is_plain(text[at]) && is_plain(text[at + 1]))
            at++;
        struct glyph glyph = render_glyph(text + at, size - at);
        if (glyph.escaped) {
            buffer_add(out, text + copied, at - copied);
            write_escape(out, text + at, &glyph);
            copied = at + glyph.size;
        }
        at += glyph.size;
    }
    if (copied < size)
        buffer_add(out, text + copied, size - copied);
}

static void escape_in_line(struct buffer *out, UNUSED const char *source, const struct glyph *glyph)
{
    buffer_add_text(out, glyph->text);
}

static void escape_in_block(struct buffer *out, const char *source, const struct glyph *glyph)
{
    if (*source == '\n' || *source == '\t')
        buffer_add_byte(out, *source);
    else
        buffer_add_text(out, glyph->text);
}

static void escape_in_json(struct buffer *out, const char *source, const struct glyph *glyph)
{
    unsigned code = (unsigned)decode(source, glyph->size).code;
    if (code <= 0xFFFF)
        buffer_format(out, "\\u%04X", code);
    else
        buffer_format(out, "\\u%04X\\u%04X", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

void render_line(struct buffer *out, const char *text, size_t size)
{
    render(out, text, size, escape_in_line);
}

void render_block(struct buffer *out, const char *text, size_t size)
{
    render(out, text, size, escape_in_block);
}

/* Whether a joiner is escaped depends on what follows it. */
static size_t settled_size(const char *text, size_t size)
{
    static const char joiner[] = "\u200D";
    enum { JOINER_SIZE = sizeof(joiner) - 1 };
    size = text_whole_size(text, size);
    bool is_open = size >= JOINER_SIZE &&
                   memcmp(text + size - JOINER_SIZE, joiner, JOINER_SIZE) == 0;
    return is_open ? size - JOINER_SIZE : size;
}

void render_more(struct buffer *out, const struct buffer *text, bool is_whole,
                 struct render_mark *mark)
{
    const char *data = buffer_text(text);
    size_t end = is_whole ? text->size : settled_size(data, text->size);
    if (end <= mark->end)
        return;
    OWNED_BUFFER struct buffer before = {0};
    OWNED_BUFFER struct buffer now = {0};
    render_block(&before, data + mark->last_glyph, mark->end - mark->last_glyph);
    render_block(&now, data + mark->last_glyph, end - mark->last_glyph);
    buffer_add(out, now.data + before.size, now.size - before.size);
    for (size_t at = mark->last_glyph; at < end; at += render_glyph(data + at, end - at).size)
        mark->last_glyph = at;
    mark->end = end;
}

static void print(FILE *stream, const char *text, size_t size, escape_writer *write_escape,
                  const char *ending)
{
    OWNED_BUFFER struct buffer shown = {0};
    render(&shown, text, size, write_escape);
    buffer_add_text(&shown, ending);
    (void)fwrite(buffer_text(&shown), 1, shown.size, stream);
}

void print_line(FILE *stream, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    print(stream, text, strlen(text), escape_in_line, "\n");
}

void print_block(FILE *stream, const char *text, size_t size)
{
    print(stream, text, size, escape_in_block, "");
}

void print_json(json_t *value)
{
    OWNED_BUFFER struct buffer line = {0};
    json_write(&line, value);
    json_decref(value);
    print(stdout, line.data, line.size, escape_in_json, "\n");
}

/* A reader that has seen enough, as head(1) does, is no failure. */
bool print_more(FILE *stream, const struct buffer *bytes, bool is_whole, struct render_mark *mark,
                struct error *error)
{
    size_t start = mark->end;
    if (start == bytes->size)
        return true;
    if (!isatty(fileno(stream))) {
        mark->end = bytes->size;
        return fd_write_all(fileno(stream), bytes->data + start, bytes->size - start, error) ||
               error->number == EPIPE || error_wrap(error, "the output");
    }
    OWNED_BUFFER struct buffer shown = {0};
    render_more(&shown, bytes, is_whole, mark);
    (void)fwrite(buffer_text(&shown), 1, shown.size, stream);
    fflush(stream);
    return true;
}

bool print_bytes(FILE *stream, const struct buffer *bytes, struct error *error)
{
    return print_more(stream, bytes, true, &(struct render_mark){0}, error);
}
