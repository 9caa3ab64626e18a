/* Matching two sequences of numbered tokens; for diff.c alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sequence {
    const uint32_t *ids; /* equal tokens have equal ids, all below id_count */
    bool *shared;        /* starts all false */
    size_t count;
};

/*
 * Marks a common subsequence as shared: a longest one where the two are close, and else a good one
 * that takes time in proportion to their length.
 */
void diff_match(struct sequence before, struct sequence after, size_t id_count);
