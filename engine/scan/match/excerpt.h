/* Text put together from pieces of a script, such as a string's value, that knows their places. */
#pragma once

#include "engine/base/buffer.h"

struct excerpt_piece {
    size_t at;
    size_t origin;
};

struct excerpt {
    struct buffer text;
    struct {
        struct excerpt_piece *items;
        size_t count;
    } pieces;
};

#define OWNED_EXCERPT OWNED(excerpt_free)

void excerpt_free(struct excerpt *excerpt);
/* Adds bytes that stand for those at `origin` in the script. */
void excerpt_add(struct excerpt *excerpt, const char *text, size_t size, size_t origin);
void excerpt_add_part(struct excerpt *excerpt, const struct excerpt *from, size_t start,
                      size_t end);
/* Where in the script the byte at `at` came from. */
size_t excerpt_origin(const struct excerpt *excerpt, size_t at);
