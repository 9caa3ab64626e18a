/* Cuts two texts into tokens, has them matched, and places the changes where they read best. */
#include "engine/base/diff/diff.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/diff/match.h"
#include "engine/base/hash.h"
#include "engine/base/memory.h"

/* Token `n` is the bytes from starts[n] up to starts[n + 1]. */
struct tokens {
    const char **starts;
    uint32_t *ids;
    bool *shared;
    size_t count;
};

enum { BEFORE, AFTER };

static size_t tokens_size(const struct tokens *tokens, size_t index)
{
    return tokens->starts[index + 1] - tokens->starts[index];
}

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

static void tokens_free(struct tokens *tokens)
{
    free(tokens->starts);
    free(tokens->ids);
    free(tokens->shared);
}

struct token_slot {
    uint32_t hash;
    uint32_t id_plus_one;
};

struct token_table {
    const struct tokens *sides;
    struct token_slot *slots;
    size_t size;
};

/* Leaves each token's hash where its id will be. */
static void hash_tokens(const struct tokens *tokens)
{
    for (size_t at = 0; at < tokens->count; at++)
        tokens->ids[at] = (uint32_t)hash_keyed(tokens->starts[at], tokens_size(tokens, at));
}

static struct token_slot *first_slot(const struct token_table *table, uint32_t hash)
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

static uint32_t find_id(const struct token_table *table, const struct tokens *tokens, size_t at,
                        uint32_t fresh)
{
    uint32_t hash = tokens->ids[at];
    struct token_slot *slot = first_slot(table, hash);
    while (slot->id_plus_one > 0) {
        if (slot->hash == hash && has_id(table->sides, slot->id_plus_one - 1, tokens, at))
            return slot->id_plus_one - 1;
        slot = slot + 1 < table->slots + table->size ? slot + 1 : table->slots;
    }
    *slot = (struct token_slot){hash, fresh + 1};
    return fresh;
}

/* A token's id is the place of its first occurrence, counting through both texts. */
static void tokens_number(const struct tokens sides[2])
{
    size_t size = (sides[BEFORE].count + sides[AFTER].count) * 3 / 2 + 1;
    OWNED_MEMORY struct token_slot *slots = must_allocate(size, sizeof *slots);
    struct token_table table = {sides, slots, size};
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

enum { SLIDE_LIMIT = 64, INDENT_LIMIT = 200 };

/* On each side, the tokens from `from` up to `to` are changed. */
struct hunk {
    size_t from[2];
    size_t to[2];
};

struct hunks {
    struct hunk *items;
    size_t count;
};

static struct hunks find_hunks(const struct tokens sides[2])
{
    tokens_number(sides);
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
    size_t size = index < tokens->count ? tokens_size(tokens, index) : 0;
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
    return gap == 0 ||
           (by_word && gap == 1 && isblank((unsigned char)*old->starts[first->to[BEFORE]]));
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

struct diff_listing {
    const struct tokens *sides;
    bool by_word;
    size_t at[2];
    struct diff diff;
};

/* Lists the tokens up to `end`, counted in the text that the pieces point into. */
static void list_until(struct diff_listing *listing, enum diff_kind kind, size_t end)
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
    struct diff_listing listing = {sides, by_word};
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

enum { CONTEXT = 3 };

static bool needs_escape(unsigned char byte)
{
    return byte < ' ' || byte > '~' || byte == '"' || byte == '\\';
}

void diff_add_name(struct buffer *out, const char *name)
{
    const char *quote = "";
    for (const char *at = name; *at; at++)
        if (*at == ' ' || needs_escape(*at))
            quote = "\"";
    buffer_add_text(out, quote);
    for (const char *at = name; *at; at++) {
        if (needs_escape(*at))
            buffer_format(out, "\\%03o", (unsigned char)*at);
        else
            buffer_add_byte(out, *at);
    }
    buffer_add_text(out, quote);
}

static size_t next_change(const struct diff *diff, size_t from)
{
    while (from < diff->count && diff->items[from].kind == DIFF_SAME)
        from++;
    return from;
}

/* Changes whose context would meet belong to one hunk. */
static size_t hunk_end(const struct diff *diff, size_t change)
{
    size_t next = next_change(diff, change + 1);
    while (next < diff->count && next - change - 1 <= (size_t)2 * CONTEXT) {
        change = next;
        next = next_change(diff, change + 1);
    }
    return MIN(change + 1 + CONTEXT, diff->count);
}

/* With context, a side has no lines in a hunk only if its whole text is empty. */
static void add_range(struct buffer *out, const struct diff *hunk, bool old)
{
    size_t first = 0;
    size_t count = 0;
    list_each (piece, hunk) {
        size_t line = old ? piece->old_line : piece->new_line;
        if (line > 0 && count++ == 0)
            first = line;
    }
    buffer_format(out, " %c%zu", old ? '-' : '+', first);
    if (count != 1)
        buffer_format(out, ",%zu", count);
}

static void add_hunk(struct buffer *out, const struct diff *hunk)
{
    static const char signs[] = {[DIFF_SAME] = ' ', [DIFF_REMOVED] = '-', [DIFF_ADDED] = '+'};
    buffer_add_text(out, "@@");
    add_range(out, hunk, true);
    add_range(out, hunk, false);
    buffer_add_text(out, " @@\n");
    list_each (piece, hunk) {
        buffer_add_byte(out, signs[piece->kind]);
        buffer_add(out, piece->text, piece->size);
        if (piece->text[piece->size - 1] != '\n')
            buffer_add_text(out, "\n\\ No newline at end of file\n");
    }
}

void diff_unified(struct buffer *out, const struct diff *diff, const char *before_name,
                  const char *after_name)
{
    size_t change = next_change(diff, 0);
    if (change == diff->count)
        return;
    buffer_add_text(out, "--- ");
    diff_add_name(out, before_name);
    buffer_add_text(out, "\n+++ ");
    diff_add_name(out, after_name);
    buffer_add_byte(out, '\n');
    while (change < diff->count) {
        size_t start = change - MIN(change, CONTEXT);
        size_t end = hunk_end(diff, change);
        add_hunk(out, &(struct diff){diff->items + start, end - start});
        change = next_change(diff, end);
    }
}
