/* The regexes of all packs, sieved by language and context and compiled on first use. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "engine/scan/match/prefilter.h"
#include "engine/scan/rules/rule.h"
#include "engine/scan/words.h"

/* What a function does with its arguments. */
enum use {
    USE_NONE,
    USE_TYPES,
    USE_TEXT,
    USE_PATH,
    USE_PATHS,
    USE_PATH_PARTS,
    USE_COMMAND,
    USE_CODE,
    USE_MODULE
};

struct pattern {
    char *text;
    unsigned languages; /* a bit for each */
    unsigned contexts;
    size_t rule; /* its index; or NOWHERE, for a pattern that tells a use */
    enum use use;
    pcre2_code *code;
    size_t work; /* bytes of subjects that it has met, until it is worth machine code */
};

struct pattern_group {
    struct sieve sieve;
    struct pattern *patterns[SIEVE_WIDTH];
    int count;
};

struct pattern_groups {
    struct pattern_group *items;
    size_t count;
    bool built;
};

struct patterns {
    struct pattern *items;
    size_t count;
    struct pattern_groups groups[LANGUAGE_COUNT][CONTEXT_COUNT];
    pcre2_match_data *match;
    pcre2_match_context *limits;
    pcre2_jit_stack *stack;
};

enum outcome { OUTCOME_NO_MATCH, OUTCOME_MATCH, OUTCOME_STOPPED };

void patterns_free(struct patterns *patterns);
/* The error names the place in the regex. */
bool pattern_compile(struct pattern *pattern, struct error *error);
/* Builds one list of groups; add no pattern after it. CONTEXT_CODE stands for all searched ones. */
void patterns_group(struct patterns *patterns, enum language language, enum context context);
/* Matches at subject->at. The subject must be UTF-8; `cut` says that more follows its end. */
enum outcome pattern_match(struct patterns *patterns, struct pattern *pattern,
                           const struct cursor *subject, bool cut, struct span *found);
