/* The regexes of all packs, grouped by language and context and compiled on first use. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "engine/base/memory.h"
#include "engine/model/language.h"
#include "engine/scan/rules/prefilter.h"

enum rule_context {
    /* A regex is tried at every character of these. */
    CONTEXT_CODE,
    CONTEXT_COMMENT,
    CONTEXT_DOCSTRING,
    CONTEXT_STRING,
    CONTEXT_HEREDOC,
    /* It is tried at the start of each of these, which the scanner spells one way. */
    CONTEXT_CALL,
    CONTEXT_IMPORT,
    CONTEXT_COMMAND,
    CONTEXT_PIPELINE,
    CONTEXT_PATH,
    CONTEXT_UNSEEN,
    CONTEXT_BLANKS,
    CONTEXT_COUNT,
};

/* What a function does with its arguments. */
enum argument_use {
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
    enum argument_use use;
    pcre2_code *code;
    size_t work; /* bytes of subjects that it has met, until it is worth machine code */
};

struct pattern_group {
    struct prefilter prefilter;
    struct pattern *patterns[PREFILTER_WIDTH];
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

enum match_result { MATCH_NONE, MATCH_FOUND, MATCH_STOPPED };

void patterns_free(struct patterns *patterns);
/* The error names the place in the regex. */
bool pattern_compile(struct pattern *pattern, struct error *error);
/* Builds one list of groups; add no pattern after it. CONTEXT_CODE stands for all searched ones. */
void patterns_group(struct patterns *patterns, enum language language, enum rule_context context);
/* Matches at subject->at. The subject must be UTF-8; `cut` says that more follows its end. */
enum match_result pattern_match(struct patterns *patterns, struct pattern *pattern,
                                const struct cursor *subject, bool cut, struct scan_span *found);
