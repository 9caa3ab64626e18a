/* Styled lines of any bytes, not yet wrapped or escaped. A zeroed document is empty. */
#pragma once

#include "tui/console/widgets/theme.h"

enum line_kind {
    LINE_PROSE, /* wraps between words */
    LINE_CODE,  /* wraps anywhere, with a sign in the margin */
    LINE_RULE,  /* prose, followed by a rule to the edge */
};

struct line {
    size_t start;
    unsigned margin; /* how many of its bytes later rows hang under */
    enum line_kind kind;
};

/* A stretch to jump to, and to know when it has been on screen. */
struct document_mark {
    size_t id; /* the view's own, and the same when the document is built again */
    size_t start;
    size_t end;
};

struct document {
    struct buffer text;   /* with a newline before each line */
    struct buffer styles; /* one for each byte of the text */
    struct {
        struct line *items;
        size_t count;
    } lines;
    struct {
        struct document_mark *items;
        size_t count;
    } marks;     /* in order */
    size_t body; /* where the text proper starts, after any heading */
};

#define OWNED_DOCUMENT OWNED(document_free)

void document_free(struct document *document);
size_t document_line_end(const struct document *document, size_t index);

void document_line(struct document *document, enum line_kind kind);
/* These add to the last line, in which a newline is one more character to escape. */
void document_add(struct document *document, unsigned style, const char *text, size_t size);
void document_add_styled(struct document *document, const char *styles, const char *text,
                         size_t size);
void document_write(struct document *document, unsigned style, const char *format, ...)
    PRINTF_LIKE(3);
/* What the line holds so far is its margin. */
void document_hang(struct document *document);
/* A mark that starts and ends here. */
struct document_mark *document_mark(struct document *document, size_t id);

/* Each of these starts a line. */
void document_say(struct document *document, unsigned style, const char *format, ...)
    PRINTF_LIKE(3);
void document_heading(struct document *document, const char *title);
/* A margin that holds a label; the value is for the caller to add. */
void document_field(struct document *document, unsigned style, const char *label);
/* An item of a list, under a sign. */
void document_item(struct document *document, unsigned style, const char *sign, const char *text);
/* Prose of several lines, as the value of a field that was just started. */
void document_add_paragraphs(struct document *document, const char *text, size_t size);
/* All of another document's lines, without its marks. */
void document_append(struct document *document, const struct document *more);
