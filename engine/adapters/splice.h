/* What the editors of settings files share. */
#pragma once

#include "engine/base/buffer.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Puts `new` in place of the bytes from `start` up to `end`. */
static inline void text_splice(struct buffer *text, size_t start, size_t end, const char *new)
{
    struct buffer whole = {0};
    buffer_add(&whole, buffer_text(text), start);
    buffer_add_text(&whole, new);
    buffer_add(&whole, buffer_text(text) + end, text->size - end);
    buffer_free(text);
    *text = whole;
}
