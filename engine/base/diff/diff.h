/* Differences between two texts, by line and by word. Time stays near linear on any input. */
#pragma once

#include "engine/base/buffer.h"

enum diff_kind { DIFF_SAME, DIFF_REMOVED, DIFF_ADDED };

/* A line (with its newline, if it has one) or a run of words. It points into the texts compared. */
struct diff_piece {
    enum diff_kind kind;
    const char *text; /* in the new text, unless removed */
    size_t size;
    size_t old_line; /* from 1; 0 if added, and for words */
    size_t new_line; /* from 1; 0 if removed, and for words */
};

/* Every piece of both texts in order; within a changed stretch the removed come first. */
struct diff {
    struct diff_piece *items;
    size_t count;
};

#define OWNED_DIFF OWNED(diff_free)

struct diff diff_lines(const char *before, size_t before_size, const char *after,
                       size_t after_size);
struct diff diff_words(const char *before, size_t before_size, const char *after,
                       size_t after_size);
void diff_free(struct diff *diff);

/* How much of the two texts is shared, from 0 to 100. */
int diff_similarity(const struct diff *diff);
/* Adds a line diff in the form that patch(1) applies; nothing if the texts are the same. */
void diff_unified(struct buffer *out, const struct diff *diff, const char *before_name,
                  const char *after_name);
/* Adds a file's name as patch(1) reads it: an odd one as a C string. */
void diff_add_name(struct buffer *out, const char *name);
