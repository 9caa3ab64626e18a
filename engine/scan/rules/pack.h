/* Reading a pack of rules from its JSON. */
#pragma once

#include "engine/base/hash.h"
#include "engine/scan/match/patterns.h"

struct rules {
    struct rule_list list;
    struct patterns patterns;
    json_t *terms; /* pieces of patterns, by name, from the packs read so far */
    struct hash digest;
};

struct pack_text {
    const char *name;
    const char *data;
    size_t size;
    bool built_in; /* its regexes are known to compile, so they may wait until they are needed */
};

/* Adds the pack's rules and patterns. The error names the pack, the rule and the position. */
bool pack_read(struct rules *rules, const struct pack_text *pack, struct error *error);
