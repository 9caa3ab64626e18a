/* The rules in force, read from their packs. docs/rules.md gives the format. */
#pragma once

#include "engine/base/hash.h"
#include "engine/scan/rules/patterns.h"
#include "engine/scan/scan.h"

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

struct rules {
    struct rule_list list;
    struct patterns patterns;
    json_t *terms; /* pieces of patterns, by name, from the packs read so far */
    struct hash digest;
};

extern const struct schema rule_schema;

/* Disabled rules too. */
const struct rule_list *rules_list(const struct rules *rules);
/* Is `name` the rule's id, or a glob that fits it? */
bool rule_is_named(const struct rule *rule, const char *name);
/* Scans a listed rule's examples, disabled or not, and adds a sentence for each that fails. */
void rule_test(struct rules *rules, const struct rule *rule, struct strings *failures);
