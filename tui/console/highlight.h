/* A style for each byte of a text: its syntax, then what changed, then what is flagged. */
#pragma once

#include "engine/base/diff/diff.h"
#include "engine/model/language.h"
#include "tui/console/theme.h"

struct highlight {
    const char *text;
    size_t size;
    char *styles;
};

#define OWNED_HIGHLIGHT OWNED(highlight_free)

/* Borrows the text. */
struct highlight highlight_syntax(const struct buffer *text, enum language language);
void highlight_free(struct highlight *highlight);
/* The styles of the bytes from `place`, which points into the text. */
char *highlight_at(const struct highlight *highlight, const char *place);

/* Colours the changed lines of a diff, and makes the changed words in them stand out. */
void highlight_changes(struct highlight *before, struct highlight *after, const struct diff *diff);
/* Flagged bytes, and only they, are underlined. */
void highlight_flags(struct highlight *highlight, const struct flags *flags);
