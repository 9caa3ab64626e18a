/* How a record names what may be too large to stand in it. audit/blobs.h stores and reads these. */
#pragma once

#include "engine/base/schema.h"

enum { INLINE_LIMIT = 4096 };

/* In JSON: {"sha256", "size"}, and "text" if it is inline. With no sha256 it stands for nothing. */
struct content {
    char *sha256;
    int64_t size;
    struct buffer text;
};

extern const struct schema content_schema;

#define OWNED_CONTENT OWNED(content_free)

void content_free(struct content *content);

/*
 * Stands beside a list that can be very long. If it is, the list is left empty and its JSON is
 * content, so that the engine's loop never handles its items. Otherwise this is all zero.
 */
struct overflow {
    struct content list;
    int64_t count;
};

extern const struct schema overflow_schema;

/* The length of such a list, whether or not it has been loaded. */
static inline int64_t overflow_count(const struct overflow *overflow, size_t loaded)
{
    return overflow->count ?: (int64_t)loaded;
}

/* Adds the content that would stand for the list `key` of `value`: {"KEY":[...]}, canonically. */
void overflow_write(struct buffer *out, const struct schema *schema, const void *value,
                    const char *key);
