/* Cuts two texts into tokens, has them matched, and places the changes where they read best. */
#include "engine/base/diff.h"

#include <sodium/crypto_shorthash.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/diff_match.h"
#include "engine/base/hash.h"

enum { SLIDE_LIMIT = 64, INDENT_LIMIT = 200 };

/* Token `n` is the bytes from starts[n] up to starts[n + 1]. */
struct tokens {
    const char **starts;
    uint32_t *ids;
    bool *shared;
    size_t count;
};

enum { BEFORE, AFTER };

/* On each side, the tokens from `from` up to `to` are changed. */
struct hunk {
    size_t from[2];
    size_t to[2];
};

struct hunks {
    struct hunk *items;
    size_t count;
};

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

static void tokens_free(struct tokens *tokens)
{
    free(tokens->starts);
    free(tokens->ids);
    free(tokens->shared);
}

static size_t token_size(const struct tokens *tokens, size_t index)
{
    return tokens->starts[index + 1] - tokens->starts[index];
}

/* A token's id is the place of its first occurrence, counting through both texts. */
struct numbering {
    const struct tokens *sides;
    struct slot {
        uint32_t check;
        uint32_t id_plus_one;
    } * slots;
    size_t slot_count;
    struct hash key; /* secret, so that no text can be made to collide */
};

static bool has_id(const struct tokens sides[2], uint32_t id, const char *text, size_t size)
{
    const struct tokens *side = &sides[id >= sides[BEFORE].count];
    size_t index = id >= sides[BEFORE].count ? id - sides[BEFORE].count : id;
    return token_size(side, index) == size && memcmp(side->starts[index], text, size) == 0;
}

static uint32_t find_id(struct numbering *numbering, const char *text, size_t size, uint32_t fresh)
{
    uint32_t hash[crypto_shorthash_BYTES / sizeof(uint32_t)];
    crypto_shorthash((unsigned char *)hash, (const unsigned char *)text, size,
                     (const unsigned char *)numbering->key.hex);
    for (size_t at = hash[0] % numbering->slot_count;; at = (at + 1) % numbering->slot_count) {
        struct slot *slot = &numbering->slots[at];
        if (slot->id_plus_one == 0) {
            *slot = (struct slot){hash[1], fresh + 1};
            return fresh;
        }
        if (slot->check == hash[1] && has_id(numbering->sides, slot->id_plus_one - 1, text, size))
            return slot->id_plus_one - 1;
    }
}

static void number_tokens(const struct tokens sides[2])
{
    size_t slot_count = (sides[BEFORE].count + sides[AFTER].count) * 3 / 2 + 1;
    OWNED_MEMORY struct slot *slots = must_allocate(slot_count, sizeof *slots);
    struct numbering numbering = {sides, slots, slot_count, hash_random(crypto_shorthash_KEYBYTES)};
    uint32_t place = 0;
    for (const struct tokens *side = sides; side < sides + 2; side++)
        for (size_t at = 0; at < side->count; at++)
            side->ids[at] = find_id(&numbering, side->starts[at], token_size(side, at), place++);
}

static struct hunks find_hunks(const struct tokens sides[2])
{
    number_tokens(sides);
    diff_match((struct sequence){sides[BEFORE].ids, sides[BEFORE].shared, sides[BEFORE].count},
               (struct sequence){sides[AFTER].ids, sides[AFTER].shared, sides[AFTER].count},
               sides[BEFORE].count + sides[AFTER].count);
    struct hunks hunks = {0};
    for (size_t at[2] = {0, 0}; at[BEFORE] <= sides[BEFORE].count; at[BEFORE]++, at[AFTER]++) {
        struct hunk hunk = {{at[BEFORE], at[AFTER]}};
        for (int side = BEFORE; side <= AFTER; side++) {
            while (at[side] < sides[side].count && !sides[side].shared[at[side]])
                at[side]++;
            hunk.to[side] = at[side];
        }
        if (hunk.to[BEFORE] > hunk.from[BEFORE] || hunk.to[AFTER] > hunk.from[AFTER])
            *list_add(&hunks) = hunk;
    }
    return hunks;
}

/* How deep a token is indented; -1 if it is all blank, or past the end. */
static int indent_of(const struct tokens *tokens, size_t index)
{
    size_t size = index < tokens->count ? token_size(tokens, index) : 0;
    for (size_t at = 0; at < size; at++)
        if (at == INDENT_LIMIT || !strchr(" \t\r\n", tokens->starts[index][at]))
            return (int)at;
    return -1;
}

/* How badly a change reads if it starts or ends before this token. Between paragraphs is best. */
static int cut_cost(const struct tokens *tokens, size_t index)
{
    if (index == 0 || index == tokens->count)
        return 0;
    int indent = indent_of(tokens, index);
    if (indent < 0)
        return 3;
    if (indent_of(tokens, index - 1) < 0)
        return indent;
    bool closes = strchr(")]}", tokens->starts[index][indent]);
    return indent + (closes ? 8 : 4);
}

/*
 * A pure insertion or removal can often move up or down and mean the same. Returns the distance
 * that joins it to a neighbour, else the one that reads best. `room` is the way to each neighbour.
 */
static long choose_slide(const struct tokens *tokens, size_t from, size_t to, const size_t room[2],
                         const bool has_neighbour[2])
{
    size_t up = 0;
    size_t down = 0;
    while (up < MIN(room[0], SLIDE_LIMIT) && tokens->ids[from - up - 1] == tokens->ids[to - up - 1])
        up++;
    while (down < MIN(room[1], SLIDE_LIMIT) && tokens->ids[from + down] == tokens->ids[to + down])
        down++;
    if (has_neighbour[0] && up == room[0])
        return -(long)up;
    if (has_neighbour[1] && down == room[1])
        return (long)down;
    long best = (long)down;
    for (long shift = best - 1; shift >= -(long)up; shift--)
        if (cut_cost(tokens, from + shift) + cut_cost(tokens, to + shift) <
            cut_cost(tokens, from + best) + cut_cost(tokens, to + best))
            best = shift;
    return best;
}

static void slide(const struct tokens sides[2], struct hunk *hunk, const struct hunk *previous,
                  const struct hunk *next)
{
    int side = hunk->from[BEFORE] == hunk->to[BEFORE] ? AFTER : BEFORE;
    if (hunk->from[!side] != hunk->to[!side])
        return;
    size_t room[] = {hunk->from[side] - (previous ? previous->to[side] : 0),
                     (next ? next->from[side] : sides[side].count) - hunk->to[side]};
    long shift = choose_slide(&sides[side], hunk->from[side], hunk->to[side], room,
                              (bool[]){previous != NULL, next != NULL});
    *hunk = (struct hunk){{hunk->from[BEFORE] + shift, hunk->from[AFTER] + shift},
                          {hunk->to[BEFORE] + shift, hunk->to[AFTER] + shift}};
}

/* Changed words with only a space between them read as one change. */
static bool touch(const struct tokens *old, const struct hunk *first, const struct hunk *second,
                  bool by_word)
{
    size_t gap = second->from[BEFORE] - first->to[BEFORE];
    return gap == 0 || (by_word && gap == 1 && is_blank(*old->starts[first->to[BEFORE]]));
}

static void tidy_hunks(const struct tokens sides[2], struct hunks *hunks, bool by_word)
{
    size_t kept = 0;
    list_each (hunk, hunks) {
        struct hunk *previous = kept > 0 ? &hunks->items[kept - 1] : NULL;
        if (!previous || previous->to[BEFORE] < hunk->from[BEFORE])
            slide(sides, hunk, previous, hunk + 1 < hunks->items + hunks->count ? hunk + 1 : NULL);
        if (previous && touch(&sides[BEFORE], previous, hunk, by_word))
            memcpy(previous->to, hunk->to, sizeof hunk->to);
        else
            hunks->items[kept++] = *hunk;
    }
    hunks->count = kept;
}

struct listing {
    const struct tokens *sides;
    bool by_word;
    size_t at[2];
    struct diff diff;
};

/* Lists the tokens up to `end`, counted in the text that the pieces point into. */
static void list_until(struct listing *listing, enum diff_kind kind, size_t end)
{
    int side = kind == DIFF_REMOVED ? BEFORE : AFTER;
    const char **starts = listing->sides[side].starts;
    while (listing->at[side] < end) {
        size_t from = listing->at[side];
        size_t step = listing->by_word ? end - from : 1;
        listing->at[BEFORE] += kind == DIFF_ADDED ? 0 : step;
        listing->at[AFTER] += kind == DIFF_REMOVED ? 0 : step;
        *list_add(&listing->diff) = (struct diff_piece){
            .kind = kind,
            .text = starts[from],
            .size = starts[from + step] - starts[from],
            .old_line = listing->by_word || kind == DIFF_ADDED ? 0 : listing->at[BEFORE],
            .new_line = listing->by_word || kind == DIFF_REMOVED ? 0 : listing->at[AFTER],
        };
    }
}

/* Takes the tokens. */
static struct diff compare(struct tokens before, struct tokens after, bool by_word)
{
    struct tokens sides[] = {before, after};
    struct hunks hunks = find_hunks(sides);
    tidy_hunks(sides, &hunks, by_word);
    struct listing listing = {sides, by_word};
    list_each (hunk, &hunks) {
        list_until(&listing, DIFF_SAME, hunk->from[AFTER]);
        list_until(&listing, DIFF_REMOVED, hunk->to[BEFORE]);
        list_until(&listing, DIFF_ADDED, hunk->to[AFTER]);
    }
    list_until(&listing, DIFF_SAME, after.count);
    free(hunks.items);
    tokens_free(&before);
    tokens_free(&after);
    return listing.diff;
}

struct diff diff_lines(const char *before, size_t before_size, const char *after, size_t after_size)
{
    return compare(split(before, before_size, line_end), split(after, after_size, line_end), false);
}

struct diff diff_words(const char *before, size_t before_size, const char *after, size_t after_size)
{
    return compare(split(before, before_size, word_end), split(after, after_size, word_end), true);
}

void diff_free(struct diff *diff)
{
    free(diff->items);
    *diff = (struct diff){0};
}

int diff_similarity(const struct diff *diff)
{
    uint64_t shared = 0;
    uint64_t changed = 0;
    list_each (piece, diff) {
        if (piece->kind == DIFF_SAME)
            shared += 2 * piece->size;
        else
            changed += piece->size;
    }
    return changed == 0 ? 100 : (int)(100 * shared / (shared + changed));
}
