/* A regex is walked with the set of `places` that a match may have reached, a bit for each. */
#include "engine/scan/rules/prefilter.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "engine/base/text.h"

/* Steps are bounded because a repeated group is walked again for each place. */
enum { ALL_PLACES = (1 << PREFILTER_DEPTH) - 1, STEP_LIMIT = 20000, NESTING_LIMIT = 32 };

enum { LANES = 4, LANE_BITS = 16, LANE = (1 << LANE_BITS) - 1 };

/* The first bytes of the characters in a class. */
struct byte_class {
    uint64_t bytes[PREFILTER_BYTES / 64];
};

static const struct byte_class any_character = {{UINT64_MAX, UINT64_MAX, 0, UINT64_MAX}};

struct regex_walk {
    struct prefilter *prefilter;
    uint64_t bit;
    const char *at;
    unsigned open; /* from the lowest of these places on, anything passes */
    int steps;
    int nesting;
};

static unsigned walk_alternatives(struct regex_walk *walk, unsigned places);

static void give_up(struct regex_walk *walk)
{
    walk->open = 1;
    walk->at = "";
}

static bool skip(struct regex_walk *walk, const char *text)
{
    bool found = *walk->at == *text && text_starts(walk->at, text);
    walk->at += found ? strlen(text) : 0;
    return found;
}

static void add_range(struct byte_class *class, long first, long last)
{
    uint8_t low[4] = {0};
    uint8_t high[4] = {0};
    utf8proc_encode_char((int32_t)first, low);
    utf8proc_encode_char((int32_t)last, high);
    for (int c = low[0]; c <= high[0]; c++)
        class->bytes[c / 64] |= 1ULL << c % 64;
}

static void add_shorthand(struct byte_class *class, char letter)
{
    char lower = (char)(letter | 0x20);
    for (int c = 0; c < PREFILTER_ASCII; c++) {
        bool space = c == ' ' || (c >= '\t' && c <= '\r');
        bool in = lower == 'd' ? is_digit((char)c) : lower == 'w' ? is_word((char)c) : space;
        if (in == (letter == lower))
            add_range(class, c, c);
    }
    if (letter != lower)
        class->bytes[3] = UINT64_MAX;
}

static long read_hex(struct regex_walk *walk)
{
    bool braces = skip(walk, "{");
    size_t digits = strspn(walk->at, "0123456789abcdefABCDEF");
    if (braces ? walk->at[digits] != '}' : digits != 2) {
        give_up(walk);
        return -1;
    }
    long value = strtol(walk->at, NULL, 16);
    walk->at += digits + braces;
    return value;
}

/* Returns one character; or -1, having added several to the class. `unsure`: perhaps too many. */
static long read_character(struct regex_walk *walk, struct byte_class *class, bool *unsure)
{
    static const char controls[] = "n\nr\rt\tf\f";
    bool escaped = skip(walk, "\\");
    char c = *walk->at;
    int32_t character = 0;
    ssize_t size = c ? utf8proc_iterate((const uint8_t *)walk->at, -1, &character) : 0;
    walk->at += size < 0 ? 1 : size;
    if (c && (!escaped || !is_word(c)))
        return character;
    if (is_one_of(c, "nrtf"))
        return strchr(controls, c)[1];
    if (c == 'x')
        return read_hex(walk);
    if (is_one_of(c, "dDwWsS")) {
        add_shorthand(class, c);
    } else if (is_one_of(c, "pP") && *walk->at == '{' && strchr(walk->at, '}')) {
        walk->at = strchr(walk->at, '}') + 1;
        *unsure = true;
    } else {
        give_up(walk);
    }
    return -1;
}

static struct byte_class read_brackets(struct regex_walk *walk)
{
    struct byte_class class = {0};
    bool negated = skip(walk, "^");
    bool unsure = false;
    do {
        if (walk->at[0] == '[' && is_one_of(walk->at[1], ":.="))
            give_up(walk);
        long first = read_character(walk, &class, &unsure);
        bool range = first >= 0 && walk->at[0] == '-' && walk->at[1] != ']' && skip(walk, "-");
        if (first >= 0)
            add_range(&class, first, range ? read_character(walk, &class, &unsure) : first);
    } while (*walk->at && !skip(walk, "]"));
    if (unsure)
        return any_character;
    return negated ? (struct byte_class){{~class.bytes[0], ~class.bytes[1], 0, UINT64_MAX}} : class;
}

static struct byte_class read_class(struct regex_walk *walk)
{
    if (skip(walk, "."))
        return any_character;
    if (skip(walk, "["))
        return read_brackets(walk);
    struct byte_class class = {0};
    bool unsure = false;
    long c = read_character(walk, &class, &unsure);
    if (c >= 0)
        add_range(&class, c, c);
    return unsure ? any_character : class;
}

static void pass_class(struct regex_walk *walk, const struct byte_class *class, unsigned places)
{
    for (; places; places &= places - 1) {
        uint64_t *passes = walk->prefilter->passes[__builtin_ctz(places)];
        for (size_t part = 0; part < COUNT_OF(class->bytes); part++)
            for (uint64_t left = class->bytes[part]; left; left &= left - 1)
                passes[64 * part + __builtin_ctzll(left)] |= walk->bit;
    }
}

static unsigned walk_group(struct regex_walk *walk, unsigned places)
{
    unsigned after = 0;
    if (skip(walk, "?!") || skip(walk, "?<!") || skip(walk, "?<=")) {
        walk_alternatives(walk, 0);
        after = places;
    } else if (skip(walk, "?=")) {
        unsigned reached = walk_alternatives(walk, places);
        walk->open |= reached;
    } else if (skip(walk, "?i:")) {
        walk_alternatives(walk, 0);
        walk->open |= places;
    } else if (skip(walk, "?:") || skip(walk, "?>") || !is_one_of(*walk->at, "?*")) {
        after = walk_alternatives(walk, places);
    }
    if (!skip(walk, ")"))
        give_up(walk);
    return after;
}

static unsigned walk_atom(struct regex_walk *walk, unsigned places)
{
    if (++walk->steps > STEP_LIMIT || walk->nesting > NESTING_LIMIT || *walk->at == '{')
        give_up(walk);
    if (walk->at[0] == '\\' && is_one_of(walk->at[1], "bBAzZK")) {
        walk->at += 2;
        return places;
    }
    if (walk->at[0] == '\\' && is_one_of(walk->at[1], "123456789") && !is_digit(walk->at[2])) {
        walk->at += 2;
        walk->open |= places;
        return 0;
    }
    if (skip(walk, "^") || skip(walk, "$"))
        return places;
    if (skip(walk, "("))
        return walk_group(walk, places);
    struct byte_class class = read_class(walk);
    pass_class(walk, &class, places);
    return places << 1 & ALL_PLACES;
}

/* False if there is none. A count past PREFILTER_DEPTH is as good as no bound. */
static bool read_quantifier(struct regex_walk *walk, long *least, long *most)
{
    char c = *walk->at;
    *least = c == '+';
    *most = c == '?' ? 1 : PREFILTER_DEPTH;
    if (c == '{' && is_digit(walk->at[1])) {
        char *end = NULL;
        *least = strtol(walk->at + 1, &end, 10);
        if (*end != ',')
            *most = *least;
        else if (is_digit(*++end))
            *most = strtol(end, &end, 10);
        if (*end != '}')
            return false;
        walk->at = end;
    } else if (!is_one_of(c, "?*+")) {
        return false;
    }
    walk->at += 1 + is_one_of(walk->at[1], "?+");
    return true;
}

static unsigned walk_repeated(struct regex_walk *walk, unsigned places)
{
    const char *atom = walk->at;
    unsigned reached = walk_atom(walk, places);
    long least = 0;
    long most = 0;
    if (!read_quantifier(walk, &least, &most))
        return reached;
    const char *end = walk->at;
    unsigned after = least == 0 ? places : 0;
    for (long count = 1; reached && !(walk->open & 1); count++) {
        if (count >= least || count >= PREFILTER_DEPTH)
            after |= reached;
        if (count >= most || count >= PREFILTER_DEPTH)
            break;
        walk->at = atom;
        reached = walk_atom(walk, reached);
    }
    walk->at = walk->open & 1 ? "" : end;
    return after;
}

static unsigned walk_alternatives(struct regex_walk *walk, unsigned places)
{
    unsigned after = 0;
    walk->nesting++;
    do {
        unsigned reached = places;
        while (*walk->at && *walk->at != '|' && *walk->at != ')') {
            /* Past the last place, only the structure matters. */
            while (!reached && is_word(walk->at[0]) && is_word(walk->at[1]) &&
                   !(walk->at[0] & 0x80))
                walk->at++;
            reached = walk_repeated(walk, reached);
        }
        after |= reached;
    } while (skip(walk, "|"));
    walk->nesting--;
    return after;
}

void prefilter_add(struct prefilter *prefilter, int bit, const char *regex)
{
    struct regex_walk walk = {prefilter, 1ULL << bit, regex};
    unsigned open = walk_alternatives(&walk, 1);
    open |= walk.open;
    pass_class(&walk, &any_character, (open | -open) & ALL_PLACES);
    for (int place = 0; place < LANES; place++)
        for (int c = 0; c < PREFILTER_ASCII; c++)
            prefilter->lanes[c] |= (prefilter->passes[place][c] >> bit & 1)
                                   << (place * LANE_BITS + bit % LANE_BITS);
}

/*
 * Runs over ASCII until the last four bytes may start a match, and returns the first place not
 * ruled out. Each lane of `state` holds the regexes that have got one byte further than the lane
 * below.
 */
static size_t skip_ascii(const struct prefilter *prefilter, const char *text, size_t size,
                         size_t start)
{
    uint64_t state = 0;
    size_t at = start;
#pragma GCC unroll 8
    for (; at < size; at++) {
        if (text[at] & 0x80)
            break;
        state = (state << LANE_BITS | LANE) & prefilter->lanes[(int)text[at]];
        if (state >> (LANES - 1) * LANE_BITS)
            break;
    }
    return at - start < LANES - 1 ? start : at - (LANES - 1);
}

size_t prefilter_search(const struct prefilter *prefilter, const char *text, size_t size, size_t at)
{
    for (; (at = skip_ascii(prefilter, text, size, at)) < size; at++)
        if (!is_continuation_byte(text[at]) && prefilter_test(prefilter, text + at, size - at))
            break;
    return at;
}
