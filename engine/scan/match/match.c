/* Trying the rules on what a unit holds. */
#include <time.h>

#include "engine/scan/match/fragment.h"

/* How far a searching regex sees from where it starts. */
enum { SEARCH_WINDOW = 4096 };
enum { LEAST_BLANKS = 16 };
/* No rule, however it is written, may hold the gate up for longer: in microseconds. */
enum { TIME_ALLOWANCE = 300000, BYTES_PER_MICROSECOND = 4 };

static size_t script_offset(const struct unit *unit, size_t at)
{
    for (; unit && unit->source; unit = unit->parent)
        at = excerpt_origin(unit->source, unit->base + at);
    return at;
}

void unit_give_up(const struct unit *unit, size_t at)
{
    if (at != NOWHERE)
        findings_give_up(&unit->scanner->findings, script_offset(unit, at));
}

static int64_t microseconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

bool unit_has_time(const struct unit *unit, size_t at)
{
    /* Processor time counts, so that a busy machine raises no flag; but it is slow to read. */
    struct scanner *scanner = unit->scanner;
    int64_t tick = microseconds(CLOCK_MONOTONIC_COARSE);
    if (scanner->out_of_time || tick == scanner->tick)
        return !scanner->out_of_time;
    scanner->tick = tick;
    int64_t now = microseconds(CLOCK_THREAD_CPUTIME_ID);
    if (!scanner->deadline)
        scanner->deadline = now + TIME_ALLOWANCE +
                            (int64_t)scanner->input->size / BYTES_PER_MICROSECOND;
    scanner->out_of_time = now > scanner->deadline;
    if (scanner->out_of_time)
        unit_give_up(unit, at);
    return !scanner->out_of_time;
}

static bool is_live(const struct scanner *scanner, const struct pattern *pattern)
{
    return pattern->rule == NOWHERE || (!scanner->retired[pattern->rule] &&
                                        !scanner->rules->list.items[pattern->rule].disabled);
}

static void record(const struct unit *unit, const struct pattern *pattern, enum outcome outcome,
                   struct span where)
{
    struct scanner *scanner = unit->scanner;
    if (pattern->rule == NOWHERE) {
        if (outcome == OUTCOME_STOPPED)
            unit_give_up(unit, where.start);
        return;
    }
    size_t last = where.end > where.start ? where.end - 1 : where.start;
    struct finding finding = {&scanner->rules->list.items[pattern->rule],
                              {script_offset(unit, where.start), script_offset(unit, last) + 1},
                              outcome == OUTCOME_STOPPED};
    if (!findings_add(&scanner->findings, finding) || finding.stopped)
        scanner->retired[pattern->rule] = true;
}

static const struct pattern_groups *groups_for(const struct unit *unit, enum context context)
{
    struct patterns *patterns = &unit->scanner->rules->patterns;
    if (!patterns->groups[unit->language][context].built)
        patterns_group(patterns, unit->language, context);
    return &patterns->groups[unit->language][context];
}

bool unit_wants(const struct unit *unit, enum context context, const char *start, size_t size)
{
    const struct pattern_groups *groups = groups_for(unit, context);
    list_each (group, groups)
        if (size && sieve_test(&group->sieve, start, size))
            return !unit->scanner->out_of_time;
    return false;
}

enum use unit_offer(const struct unit *unit, enum context context, const char *subject, size_t size,
                    struct span where)
{
    if (!unit_wants(unit, context, subject, size))
        return USE_NONE;
    OWNED_MEMORY char *mended = mend_utf8(subject, size);
    struct cursor text = {mended ? mended : subject, size};
    const struct pattern_groups *groups = groups_for(unit, context);
    enum use use = USE_NONE;
    list_each (group, groups) {
        for (uint64_t left = sieve_test(&group->sieve, text.code, size); left; left &= left - 1) {
            struct pattern *pattern = group->patterns[__builtin_ctzll(left)];
            if (!is_live(unit->scanner, pattern) || !unit_has_time(unit, where.start))
                continue;
            struct span found;
            enum outcome outcome = pattern_match(&unit->scanner->rules->patterns, pattern, &text,
                                                 false, &found);
            if (outcome != OUTCOME_NO_MATCH)
                record(unit, pattern, outcome, where);
            if (outcome == OUTCOME_MATCH && pattern->use > use)
                use = pattern->use;
        }
    }
    return use;
}

static enum context context_at(const struct unit *unit, size_t at)
{
    static const enum context contexts[TOKEN_COMMAND + 1] = {
        [TOKEN_COMMENT] = CONTEXT_COMMENT,
        [TOKEN_DOCSTRING] = CONTEXT_DOCSTRING,
        [TOKEN_STRING] = CONTEXT_STRING,
        [TOKEN_HEREDOC] = CONTEXT_HEREDOC,
    };
    return contexts[mark_token(unit->marks[at])];
}

/* Returns where the pattern may next be tried: its matches do not overlap. */
static size_t search_at(const struct unit *unit, struct pattern *pattern, size_t at)
{
    if (!(pattern->contexts >> context_at(unit, at) & 1) || !is_live(unit->scanner, pattern) ||
        !unit_has_time(unit, at))
        return at;
    size_t end = unit->size - at > SEARCH_WINDOW ? at + SEARCH_WINDOW : unit->size;
    while (end < unit->size && is_continuation_byte(unit->code[end]))
        end++;
    struct span found = {at, at};
    enum outcome outcome = pattern_match(&unit->scanner->rules->patterns, pattern,
                                         &(struct cursor){unit->code, end, at}, end < unit->size,
                                         &found);
    if (outcome != OUTCOME_NO_MATCH)
        record(unit, pattern, outcome, found);
    return found.end;
}

static void search_group(const struct unit *unit, const struct pattern_group *group)
{
    size_t resume[SIEVE_WIDTH] = {0};
    for (size_t at = 0; !unit->scanner->out_of_time; at++) {
        at = sieve_search(&group->sieve, unit->code, unit->size, at);
        if (at == unit->size)
            return;
        uint64_t left = sieve_test(&group->sieve, unit->code + at, unit->size - at);
        for (; left; left &= left - 1) {
            int i = __builtin_ctzll(left);
            if (at >= resume[i])
                resume[i] = search_at(unit, group->patterns[i], at);
        }
    }
}

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/* Indentation starts as they do, so a regex that searched for them would be run on every line. */
static void offer_blanks(const struct unit *unit)
{
    for (size_t at = 0; at < unit->size; at += LEAST_BLANKS) {
        if (!is_space(unit->code[at]))
            continue;
        size_t start = at;
        while (start > 0 && is_space(unit->code[start - 1]))
            start--;
        while (at < unit->size && is_space(unit->code[at]))
            at++;
        if (at - start < LEAST_BLANKS || at == unit->size)
            continue;
        const char *newline = memrchr(unit->code + start, '\n', at - start);
        size_t shown = newline ? (size_t)(newline + 1 - unit->code) : start;
        unit_offer(unit, CONTEXT_BLANKS, unit->code + start, at - start, (struct span){shown, at});
    }
}

void unit_search(const struct unit *unit)
{
    offer_blanks(unit);
    const struct pattern_groups *groups = groups_for(unit, CONTEXT_CODE);
    list_each (group, groups)
        search_group(unit, group);
}
