/* The rules in force, read from their packs. docs/rules.md gives the format. */
#pragma once

#include "engine/base/hash.h"
#include "engine/scan/rules/patterns.h"
#include "engine/scan/rules/sources.h"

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
    struct rule_list list; /* disabled rules too */
    struct patterns patterns;
    json_t *terms; /* pieces of patterns, by name, from the packs read so far */
    struct hasher hasher;
    struct hash digest; /* of the packs and the settings */
};

extern const struct schema rule_schema;

/* A bad pack or setting is refused with its file, rule and position. */
struct rules *rules_compile(const struct rule_sources *sources, struct error *error);
/* Is `name` the rule's id, or a glob that fits it? */
bool rule_is_named(const struct rule *rule, const char *name);
/* Scans a listed rule's examples, disabled or not, and adds a sentence for each that fails. */
void rule_test(struct rules *rules, const struct rule *rule, struct strings *failures);
