/* Texts cut into lines or words, with equal ones numbered alike; for diff*.c alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Token `n` is the bytes from starts[n] up to starts[n + 1]. */
struct tokens {
    const char **starts;
    uint32_t *ids;
    bool *shared;
    size_t count;
};

enum { BEFORE, AFTER };

struct tokens tokens_of_lines(const char *text, size_t size);
struct tokens tokens_of_words(const char *text, size_t size);
void tokens_free(struct tokens *tokens);

/* A token's id is the place of its first occurrence, counting through both texts. */
void tokens_number(const struct tokens sides[2]);

static inline size_t tokens_size(const struct tokens *tokens, size_t index)
{
    return tokens->starts[index + 1] - tokens->starts[index];
}
