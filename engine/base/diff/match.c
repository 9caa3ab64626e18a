/*
 * Myers' greedy search finds the shortest edit, but its cost grows with the square of that edit's
 * length. So it gets a budget. Where that runs out, tokens that occur once on each side cut the
 * problem up, as in patience diff; where there are none, the search keeps its best partial path
 * and starts afresh from there.
 */
#include "engine/base/diff/match.h"

#include <limits.h>
#include <sys/param.h>

#include "engine/base/memory.h"

enum {
    WORK_BUDGET = 1 << 23, /* tokens times edits per search */
    FEWEST_EDITS = 24,
    MOST_EDITS = 1024,
    ANCHOR_DEPTH = 4,
    PROGRESS_WEIGHT = 8,
};

struct pair {
    struct sequence before;
    struct sequence after;
};

/* How often an id occurs on each side (2 for more than once), and where last in the new text. */
struct token_tally {
    uint8_t before;
    uint8_t after;
    uint32_t place;
};

struct matcher {
    struct token_tally *tallies; /* all zero between uses */
    long edit_limit;
    int32_t *trace; /* see row() */
};

static struct sequence slice(struct sequence whole, size_t from, size_t to)
{
    return (struct sequence){whole.ids + from, whole.shared + from, to - from};
}

static void advance(struct pair *pair, size_t before, size_t after)
{
    pair->before = slice(pair->before, before, pair->before.count);
    pair->after = slice(pair->after, after, pair->after.count);
}

static void share(const struct pair *pair, size_t before, size_t after)
{
    pair->before.shared[before] = true;
    pair->after.shared[after] = true;
}

static bool both_have_tokens(const struct pair *pair)
{
    return pair->before.count > 0 && pair->after.count > 0;
}

static void share_ends(struct pair *pair)
{
    while (both_have_tokens(pair) && *pair->before.ids == *pair->after.ids) {
        share(pair, 0, 0);
        advance(pair, 1, 1);
    }
    while (both_have_tokens(pair) &&
           pair->before.ids[pair->before.count - 1] == pair->after.ids[pair->after.count - 1])
        share(pair, --pair->before.count, --pair->after.count);
}

/*
 * row(edits)[removals] is how far into the old text a path gets with that many edits, of which that
 * many are removals; -1 if there is no such path. The item before a row and the one after are -1.
 */
static int32_t *row(const struct matcher *matcher, long edits)
{
    return matcher->trace + edits * (edits + 5) / 2 + 1;
}

struct path {
    long edits;
    long removals;
};

static long new_place(struct path path, long old_place)
{
    return old_place + path.edits - 2 * path.removals;
}

/* Where a path stands just after its last edit, or -1; and whether that edit is a removal. */
static inline long last_edit(const struct pair *pair, const int32_t *previous, struct path path,
                             bool *removed)
{
    long by_removing = previous[path.removals - 1];
    long by_adding = previous[path.removals];
    by_removing = by_removing < 0 || by_removing == (long)pair->before.count ? -1 : by_removing + 1;
    by_adding = new_place(path, by_adding) > (long)pair->after.count ? -1 : by_adding;
    *removed = by_removing > by_adding;
    return MAX(by_removing, by_adding);
}

/* Fills the row for one more edit. Returns true, with that path, if one reaches the end. */
static bool extend_paths(const struct matcher *matcher, const struct pair *pair, struct path *path)
{
    const long old_end = (long)pair->before.count;
    const long new_end = (long)pair->after.count;
    const int32_t *previous = row(matcher, path->edits - 1);
    int32_t *current = row(matcher, path->edits);
    current[-1] = current[path->edits + 1] = -1;
    for (path->removals = 0; path->removals <= path->edits; path->removals++) {
        bool removed;
        long old = last_edit(pair, previous, *path, &removed);
        long new = new_place(*path, old);
        while (old >= 0 && old < old_end && new < new_end &&
               pair->before.ids[old] == pair->after.ids[new]) {
            old++;
            new ++;
        }
        current[path->removals] = (int32_t)old;
        if (old == old_end && new == new_end)
            return true;
    }
    return false;
}

/*
 * The path of that many edits that has come furthest, less a little for leaving more of one text
 * than of the other, as that surplus can never be shared.
 */
static struct path best_path(const struct matcher *matcher, const struct pair *pair, long edits)
{
    struct path best = {edits, 0};
    long best_score = LONG_MIN;
    for (struct path path = best; path.removals <= edits; path.removals++) {
        long old = row(matcher, edits)[path.removals];
        long new = new_place(path, old);
        long surplus = labs((long)pair->before.count - old - ((long)pair->after.count - new));
        long score = PROGRESS_WEIGHT * (old + new) - surplus;
        if (old >= 0 && score > best_score) {
            best_score = score;
            best = path;
        }
    }
    return best;
}

/* The pair's first tokens must differ. Returns whether *path reaches the end. */
static bool search(const struct matcher *matcher, const struct pair *pair, struct path *path)
{
    int32_t *first = row(matcher, 0);
    first[-1] = first[1] = -1;
    first[0] = 0;
    for (path->edits = 1; path->edits <= matcher->edit_limit; path->edits++)
        if (extend_paths(matcher, pair, path))
            return true;
    *path = best_path(matcher, pair, matcher->edit_limit);
    return false;
}

/* Shares what lies on the path, and moves the pair past it. */
static void follow(const struct matcher *matcher, struct pair *pair, struct path whole)
{
    for (struct path path = whole; path.edits > 0; path.edits--) {
        bool removed;
        long old = last_edit(pair, row(matcher, path.edits - 1), path, &removed);
        for (; old < row(matcher, path.edits)[path.removals]; old++)
            share(pair, old, new_place(path, old));
        path.removals -= removed;
    }
    long end = row(matcher, whole.edits)[whole.removals];
    advance(pair, end, new_place(whole, end));
}

static void count_tokens(struct token_tally *tallies, const struct pair *pair)
{
    for (size_t at = 0; at < pair->before.count; at++)
        tallies[pair->before.ids[at]].before += tallies[pair->before.ids[at]].before < 2;
    for (size_t at = 0; at < pair->after.count; at++) {
        struct token_tally *tally = &tallies[pair->after.ids[at]];
        tally->after += tally->after < 2;
        tally->place = (uint32_t)at;
    }
}

static void forget_tokens(struct token_tally *tallies, struct sequence sequence)
{
    for (size_t at = 0; at < sequence.count; at++)
        tallies[sequence.ids[at]] = (struct token_tally){0};
}

/* A token that occurs once on each side, as the end of the longest rising chain that it can end. */
struct anchor {
    uint32_t before;
    uint32_t after;
    const struct anchor *previous;
};

/* `ends[n]` is the chain of n + 1 anchors that ends earliest. Returns the longest one's length. */
static size_t add_to_chains(const struct anchor **ends, size_t longest, struct anchor *anchor)
{
    size_t low = 0;
    for (size_t high = longest; low < high;) {
        size_t middle = (low + high) / 2;
        if (ends[middle]->after < anchor->after)
            low = middle + 1;
        else
            high = middle;
    }
    anchor->previous = low > 0 ? ends[low - 1] : NULL;
    ends[low] = anchor;
    return MAX(longest, low + 1);
}

/* The last anchor of the longest chain, or NULL. `anchors` has room for every old token. */
static const struct anchor *find_anchors(struct token_tally *tallies, const struct pair *pair,
                                         struct anchor *anchors)
{
    OWNED_MEMORY const struct anchor **ends = must_allocate(pair->before.count, sizeof(void *));
    size_t longest = 0;
    count_tokens(tallies, pair);
    for (size_t at = 0; at < pair->before.count; at++) {
        struct token_tally tally = tallies[pair->before.ids[at]];
        if (tally.before == 1 && tally.after == 1) {
            *anchors = (struct anchor){(uint32_t)at, tally.place};
            longest = add_to_chains(ends, longest, anchors++);
        }
    }
    forget_tokens(tallies, pair->before);
    forget_tokens(tallies, pair->after);
    return longest > 0 ? ends[longest - 1] : NULL;
}

static void match(const struct matcher *matcher, struct pair pair, int depth);

static bool match_around_anchors(const struct matcher *matcher, struct pair pair, int depth)
{
    OWNED_MEMORY struct anchor *anchors = must_allocate(pair.before.count, sizeof *anchors);
    const struct anchor *anchor = find_anchors(matcher->tallies, &pair, anchors);
    if (!anchor)
        return false;
    for (; anchor; anchor = anchor->previous) {
        struct pair behind = pair;
        advance(&behind, anchor->before + 1, anchor->after + 1);
        match(matcher, behind, depth + 1);
        share(&pair, anchor->before, anchor->after);
        pair.before.count = anchor->before;
        pair.after.count = anchor->after;
    }
    match(matcher, pair, depth + 1);
    return true;
}

static void match(const struct matcher *matcher, struct pair pair, int depth)
{
    bool may_anchor = depth < ANCHOR_DEPTH;
    share_ends(&pair);
    while (both_have_tokens(&pair)) {
        struct path path;
        if (!search(matcher, &pair, &path) && may_anchor &&
            match_around_anchors(matcher, pair, depth))
            return;
        may_anchor = false;
        follow(matcher, &pair, path);
    }
}

static bool is_on_both_sides(struct token_tally tally)
{
    return tally.before > 0 && tally.after > 0;
}

/* A copy without the tokens that the other side lacks, which would only use up the budget. */
static struct sequence condense(const struct token_tally *tallies, struct sequence whole)
{
    uint32_t *ids = must_allocate(whole.count + 1, sizeof *ids);
    size_t count = 0;
    for (size_t at = 0; at < whole.count; at++)
        if (is_on_both_sides(tallies[whole.ids[at]]))
            ids[count++] = whole.ids[at];
    return (struct sequence){ids, must_allocate(count + 1, sizeof(bool)), count};
}

/* Carries the marks back to the whole sequence, and frees the copy. */
static void expand(const struct token_tally *tallies, struct sequence condensed,
                   struct sequence whole)
{
    size_t next = 0;
    for (size_t at = 0; at < whole.count; at++)
        if (is_on_both_sides(tallies[whole.ids[at]]))
            whole.shared[at] = condensed.shared[next++];
    free((void *)condensed.ids);
    free(condensed.shared);
}

void diff_match(struct sequence before, struct sequence after, size_t id_count)
{
    struct pair whole = {before, after};
    share_ends(&whole);
    if (!both_have_tokens(&whole))
        return;
    OWNED_MEMORY struct token_tally *tallies = must_allocate(2 * id_count, sizeof *tallies);
    count_tokens(tallies, &whole);
    struct pair pair = {condense(tallies, whole.before), condense(tallies, whole.after)};
    long count = (long)(pair.before.count + pair.after.count) + 1;
    long limit = MIN(MAX(WORK_BUDGET / count, FEWEST_EDITS), MIN(count, MOST_EDITS));
    OWNED_MEMORY int32_t *trace = must_resize(NULL, (limit + 1) * (limit + 6) / 2, sizeof *trace);
    match(&(struct matcher){tallies + id_count, limit, trace}, pair, 0);
    expand(tallies, pair.before, whole.before);
    expand(tallies, pair.after, whole.after);
}
