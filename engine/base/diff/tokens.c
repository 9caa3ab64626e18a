#include "engine/base/diff/tokens.h"

#include <string.h>

#include "engine/base/hash.h"
#include "engine/base/memory.h"

enum { LOOK_AHEAD = 16 };

typedef const char *token_end(const char *start, const char *end);

static const char *line_end(const char *start, const char *end)
{
    const char *newline = memchr(start, '\n', end - start);
    return newline ? newline + 1 : end;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* All that is not ASCII counts, so that no character is ever split. */
static bool is_word_byte(char byte)
{
    return (byte & 0x80) || byte == '_' || (byte >= '0' && byte <= '9') ||
           ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

static const char *word_end(const char *start, const char *end)
{
    bool (*belongs)(char) = is_blank(*start) ? is_blank : is_word_byte;
    const char *next = start + 1;
    while (belongs(*start) && next < end && belongs(*next))
        next++;
    return next;
}

static struct tokens split(const char *text, size_t size, token_end *find_end)
{
    const char *start = size > 0 ? text : "";
    const char *end = start + size;
    size_t count = 0;
    for (const char *at = start; at < end; at = find_end(at, end))
        count++;
    const char **starts = must_allocate(count + 1, sizeof *starts);
    starts[0] = start;
    for (size_t index = 0; index < count; index++)
        starts[index + 1] = find_end(starts[index], end);
    return (struct tokens){starts, must_allocate(count + 1, sizeof(uint32_t)),
                           must_allocate(count + 1, sizeof(bool)), count};
}

struct tokens tokens_of_lines(const char *text, size_t size)
{
    return split(text, size, line_end);
}

struct tokens tokens_of_words(const char *text, size_t size)
{
    return split(text, size, word_end);
}

void tokens_free(struct tokens *tokens)
{
    free(tokens->starts);
    free(tokens->ids);
    free(tokens->shared);
}

struct slot {
    uint32_t hash;
    uint32_t id_plus_one;
};

struct table {
    const struct tokens *sides;
    struct slot *slots;
    size_t size;
};

/* Leaves each token's hash where its id will be. */
static void hash_tokens(const struct tokens *tokens)
{
    for (size_t at = 0; at < tokens->count; at++)
        tokens->ids[at] = (uint32_t)hash_keyed(tokens->starts[at], tokens_size(tokens, at));
}

static struct slot *first_slot(const struct table *table, uint32_t hash)
{
    return &table->slots[(uint64_t)hash * table->size >> 32];
}

static bool has_id(const struct tokens sides[2], uint32_t id, const struct tokens *tokens,
                   size_t at)
{
    const struct tokens *side = &sides[id >= sides[BEFORE].count];
    size_t index = id >= sides[BEFORE].count ? id - sides[BEFORE].count : id;
    return tokens_size(side, index) == tokens_size(tokens, at) &&
           memcmp(side->starts[index], tokens->starts[at], tokens_size(tokens, at)) == 0;
}

static uint32_t find_id(const struct table *table, const struct tokens *tokens, size_t at,
                        uint32_t fresh)
{
    uint32_t hash = tokens->ids[at];
    struct slot *slot = first_slot(table, hash);
    while (slot->id_plus_one > 0) {
        if (slot->hash == hash && has_id(table->sides, slot->id_plus_one - 1, tokens, at))
            return slot->id_plus_one - 1;
        slot = slot + 1 < table->slots + table->size ? slot + 1 : table->slots;
    }
    *slot = (struct slot){hash, fresh + 1};
    return fresh;
}

void tokens_number(const struct tokens sides[2])
{
    size_t size = (sides[BEFORE].count + sides[AFTER].count) * 3 / 2 + 1;
    OWNED_MEMORY struct slot *slots = must_allocate(size, sizeof *slots);
    struct table table = {sides, slots, size};
    uint32_t place = 0;
    for (const struct tokens *side = sides; side < sides + 2; side++) {
        hash_tokens(side);
        for (size_t at = 0; at < side->count; at++) {
            /* Waiting for the table's memory is most of a large diff's time. */
            if (at + LOOK_AHEAD < side->count)
                __builtin_prefetch(first_slot(&table, side->ids[at + LOOK_AHEAD]));
            side->ids[at] = find_id(&table, side, at, place++);
        }
    }
}
