/* What `scan` and `rules` share: the rules that the user's settings and these options give. */
#pragma once

#include "engine/settings/settings.h"
#include "tui/cli/command.h"

struct rules_options {
    struct strings rules;
    char *config;
    char *workspace;
    bool json;
};

extern const struct schema rules_options_schema;

struct rules_setup {
    struct settings settings;
    struct rules *rules;
};

#define OWNED_SETUP OWNED(rules_setup_free)

bool rules_setup_load(const struct rules_options *options, struct rules_setup *setup,
                      struct error *error);
void rules_setup_free(struct rules_setup *setup);
