#include "engine/scan/rules/patterns.h"

enum { MATCH_LIMIT = 1000000, HEAP_LIMIT_KIB = 4096, STACK_LIMIT = 512 * 1024 };

enum { ATTEMPT_WORK = 256, JIT_AFTER = 64 * 1024 };
enum { SEARCHED_CONTEXTS = (1 << CONTEXT_CALL) - 1 };

void patterns_free(struct patterns *patterns)
{
    list_each (pattern, patterns) {
        free(pattern->text);
        pcre2_code_free(pattern->code);
    }
    free(patterns->items);
    for (int language = 0; language < LANGUAGE_COUNT; language++)
        for (int context = 0; context < CONTEXT_COUNT; context++)
            free(patterns->groups[language][context].items);
    pcre2_match_data_free(patterns->match);
    pcre2_match_context_free(patterns->limits);
    pcre2_jit_stack_free(patterns->stack);
}

bool pattern_compile(struct pattern *pattern, struct error *error)
{
    int number = 0;
    size_t offset = 0;
    pattern->code = pcre2_compile((PCRE2_SPTR)pattern->text, PCRE2_ZERO_TERMINATED,
                                  PCRE2_ANCHORED | PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C, &number,
                                  &offset, NULL);
    if (pattern->code)
        return true;
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(number, reason, sizeof reason);
    return error_set(error, "%s, at offset %zu of the pattern %s", reason, offset, pattern->text);
}

void patterns_group(struct patterns *patterns, enum language language, enum rule_context context)
{
    unsigned contexts = context == CONTEXT_CODE ? SEARCHED_CONTEXTS : 1U << context;
    struct pattern_groups *groups = &patterns->groups[language][context];
    struct pattern_group *group = NULL;
    list_each (pattern, patterns) {
        if (!(pattern->languages >> language & 1) || !(pattern->contexts & contexts))
            continue;
        if (!group || group->count == PREFILTER_WIDTH) {
            /* Groups are large, so the list grows without room to spare. */
            groups->items = must_resize(groups->items, groups->count + 1, sizeof *group);
            group = memset(&groups->items[groups->count++], 0, sizeof *group);
        }
        prefilter_add(&group->prefilter, group->count, pattern->text);
        group->patterns[group->count++] = pattern;
    }
    groups->built = true;
}

static void prepare_matching(struct patterns *patterns)
{
    patterns->match = must_exist(pcre2_match_data_create(1, NULL));
    patterns->limits = must_exist(pcre2_match_context_create(NULL));
    pcre2_set_match_limit(patterns->limits, MATCH_LIMIT);
    pcre2_set_heap_limit(patterns->limits, HEAP_LIMIT_KIB);
    patterns->stack = pcre2_jit_stack_create(STACK_LIMIT / 16, STACK_LIMIT, NULL);
    pcre2_jit_stack_assign(patterns->limits, NULL, patterns->stack);
}

enum match_result pattern_match(struct patterns *patterns, struct pattern *pattern,
                                const struct cursor *subject, bool cut, struct scan_span *found)
{
    struct error error;
    if (!pattern->code && !pattern_compile(pattern, &error))
        return MATCH_STOPPED;
    /* Until then, and where the host forbids a JIT, PCRE2 interprets. */
    if (pattern->work < JIT_AFTER &&
        (pattern->work += ATTEMPT_WORK + subject->size - subject->at) >= JIT_AFTER)
        pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE);
    if (!patterns->match)
        prepare_matching(patterns);
    int result = pcre2_match(pattern->code, (PCRE2_SPTR)subject->code, subject->size, subject->at,
                             PCRE2_NO_UTF_CHECK | (cut ? PCRE2_NOTEOL : 0), patterns->match,
                             patterns->limits);
    if (result < 0)
        return result == PCRE2_ERROR_NOMATCH ? MATCH_NONE : MATCH_STOPPED;
    const size_t *ends = pcre2_get_ovector_pointer(patterns->match);
    *found = (struct scan_span){ends[0], ends[1]};
    return MATCH_FOUND;
}
