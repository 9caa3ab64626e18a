/*
 * Tells from the first few bytes of a text which of up to 64 regexes might match at its start, so
 * that most are never run, or even compiled. It may pass one that cannot match, but never holds
 * back one that can: what it does not understand in a regex, it lets through.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/scan/words.h"

enum { SIEVE_WIDTH = 64, SIEVE_DEPTH = 6, SIEVE_ASCII = 128, SIEVE_BYTES = 256 };

/* A zeroed sieve is empty. For each place, and first byte of a character there, it has a bit for
 * each regex. */
struct sieve {
    uint64_t passes[SIEVE_DEPTH][SIEVE_BYTES];
    uint64_t lanes[SIEVE_ASCII]; /* the first places again, folded into one word for searching */
};

void sieve_add(struct sieve *sieve, int bit, const char *regex);

/* The regexes that might match a subject that starts with this text, which is not empty. */
static inline uint64_t sieve_test(const struct sieve *sieve, const char *text, size_t size)
{
    uint64_t passed = UINT64_MAX;
    for (size_t at = 0, place = 0; at < size && place < SIEVE_DEPTH && passed; at++)
        if (!is_continuation_byte(text[at]))
            passed &= sieve->passes[place++][(unsigned char)text[at]];
    return passed;
}

/* The first place from `at` on where sieve_test passes any, or `size`. */
size_t sieve_search(const struct sieve *sieve, const char *text, size_t size, size_t at);
