/*
 * Tells from the first few bytes of a text which of up to 64 regexes might match at its start, so
 * that most are never run, or even compiled. It may pass one that cannot match, but never holds
 * back one that can: what it does not understand in a regex, it lets through.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/scan/words.h"

enum { PREFILTER_WIDTH = 64, PREFILTER_DEPTH = 6, PREFILTER_ASCII = 128, PREFILTER_BYTES = 256 };

/* A zeroed prefilter is empty. For each place, and first byte of a character there, it has a bit
 * for each regex. */
struct prefilter {
    uint64_t passes[PREFILTER_DEPTH][PREFILTER_BYTES];
    uint64_t
        lanes[PREFILTER_ASCII]; /* the first places again, folded into one word for searching */
};

void prefilter_add(struct prefilter *prefilter, int bit, const char *regex);

/* The regexes that might match a subject that starts with this text, which is not empty. */
static inline uint64_t prefilter_test(const struct prefilter *prefilter, const char *text,
                                      size_t size)
{
    uint64_t passed = UINT64_MAX;
    for (size_t at = 0, place = 0; at < size && place < PREFILTER_DEPTH && passed; at++)
        if (!is_continuation_byte(text[at]))
            passed &= prefilter->passes[place++][(unsigned char)text[at]];
    return passed;
}

/* The first place from `at` on where prefilter_test passes any, or `size`. */
size_t prefilter_search(const struct prefilter *prefilter, const char *text, size_t size,
                        size_t at);
