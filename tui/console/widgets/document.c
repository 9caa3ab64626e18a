#include "tui/console/widgets/document.h"

#include <string.h>

enum { LABEL_WIDTH = 8 };

void document_free(struct document *document)
{
    buffer_free(&document->text);
    buffer_free(&document->styles);
    free(document->lines.items);
    free(document->marks.items);
    *document = (struct document){0};
}

size_t document_line_end(const struct document *document, size_t index)
{
    bool is_last = index + 1 == document->lines.count;
    return is_last ? document->text.size : document->lines.items[index + 1].start - 1;
}

void document_line(struct document *document, enum line_kind kind)
{
    document_add(document, STYLE_PLAIN, "\n", 1);
    *list_add(&document->lines) = (struct line){.start = document->text.size, .kind = kind};
}

void document_add(struct document *document, unsigned style, const char *text, size_t size)
{
    buffer_add(&document->text, text, size);
    memset(buffer_reserve(&document->styles, size), (int)style, size);
    buffer_resize(&document->styles, document->text.size);
}

void document_add_styled(struct document *document, const char *styles, const char *text,
                         size_t size)
{
    buffer_add(&document->text, text, size);
    buffer_add(&document->styles, styles, size);
}

void document_write(struct document *document, unsigned style, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    document_add(document, style, text, strlen(text));
}

void document_hang(struct document *document)
{
    struct line *line = &document->lines.items[document->lines.count - 1];
    line->margin = (unsigned)(document->text.size - line->start);
}

struct document_mark *document_mark(struct document *document, size_t id)
{
    struct document_mark *mark = list_add(&document->marks);
    *mark = (struct document_mark){
        .id = id, .start = document->text.size, .end = document->text.size};
    return mark;
}

void document_say(struct document *document, unsigned style, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    document_line(document, LINE_PROSE);
    document_add(document, style, text, strlen(text));
}

void document_heading(struct document *document, const char *title)
{
    if (document->lines.count > 0)
        document_line(document, LINE_PROSE);
    document_say(document, STYLE_BOLD, "%s", title);
}

void document_field(struct document *document, unsigned style, const char *label)
{
    document_say(document, style, "%-*s ", LABEL_WIDTH, label);
    document_hang(document);
}

void document_item(struct document *document, unsigned style, const char *sign, const char *text)
{
    document_say(document, style, "%s ", sign);
    document_hang(document);
    document_add(document, style, text, strlen(text));
}

void document_add_paragraphs(struct document *document, const char *text, size_t size)
{
    for (size_t at = 0; at < size;) {
        const char *newline = memchr(text + at, '\n', size - at);
        size_t length = newline ? (size_t)(newline - text) - at : size - at;
        if (at > 0)
            document_field(document, STYLE_PLAIN, "");
        document_add(document, STYLE_PLAIN, text + at, length);
        at += length + 1;
    }
}

void document_append(struct document *document, const struct document *more)
{
    list_each (line, &more->lines) {
        struct line *copy = list_add(&document->lines);
        *copy = *line;
        copy->start += document->text.size;
    }
    document_add_styled(document, buffer_text(&more->styles), buffer_text(&more->text),
                        more->text.size);
}
