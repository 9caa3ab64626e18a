/* What the rules are compiled from. Reading it opens the user's packs, and parses nothing. */
#pragma once

#include "engine/scan/scan.h"

struct pack_file {
    char *path;
    struct buffer text;
};

struct rule_sources {
    struct {
        struct pack_file *items;
        size_t count;
    } packs;
    struct strings disabled;
    struct strings graded;
    struct strings policy_names; /* ids or globs, each of which must fit a rule */
};

extern const struct schema rule_sources_schema;

/* Free the sources whether or not this fails. */
bool rule_sources_read(const struct rule_settings *settings, struct rule_sources *sources,
                       struct error *error);
