/* Has the tokens of two texts matched, and places the changes where they read best. */
#include "engine/base/diff/diff.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/diff/match.h"
#include "engine/base/diff/tokens.h"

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
    return compare(tokens_of_lines(before, before_size), tokens_of_lines(after, after_size), false);
}

struct diff diff_words(const char *before, size_t before_size, const char *after, size_t after_size)
{
    return compare(tokens_of_words(before, before_size), tokens_of_words(after, after_size), true);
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
