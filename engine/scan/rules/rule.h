/* Rules as their packs state them, for listing and testing. docs/rules.md gives the format. */
#pragma once

#include "engine/scan/scan.h"

enum context {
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

extern const char *const context_names[];

struct rule {
    char *id;
    enum category category;
    enum severity severity;
    char *message;
    struct strings languages; /* its pack's, unless it names its own; none means all */
    struct strings contexts;
    struct strings pattern; /* any one may match */
    struct strings match;
    struct strings no_match;
    char *pack;
    bool disabled;
};

struct rule_list {
    struct rule *items;
    size_t count;
};

extern const struct schema rule_schema;

/* Disabled rules too. */
const struct rule_list *rules_list(const struct rules *rules);
/* Is `name` the rule's id, or a glob that fits it? */
bool rule_is_named(const struct rule *rule, const char *name);
/* Scans a listed rule's examples, disabled or not, and adds a sentence for each that fails. */
void rule_test(struct rules *rules, const struct rule *rule, struct strings *failures);
