/* A flag: one place in a script that a risk rule wants a person to read. */
#pragma once

#include "engine/base/schema.h"

enum category {
    CATEGORY_NETWORK,
    CATEGORY_SUBPROCESS,
    CATEGORY_PATH_ESCAPE,
    CATEGORY_DESTRUCTIVE,
    CATEGORY_SECRETS,
    CATEGORY_PRIVILEGE,
    CATEGORY_DYNAMIC_CODE,
    CATEGORY_HIDDEN_TEXT,
    CATEGORY_COUNT,
};

enum severity { SEVERITY_NONE, SEVERITY_LOW, SEVERITY_MEDIUM, SEVERITY_HIGH };

extern const char *const category_names[];
extern const char *const severity_names[];

struct flag {
    char *rule;
    enum category category;
    enum severity severity;
    int64_t line;   /* from 1; lines end at \n */
    int64_t column; /* from 1, in characters */
    int64_t offset; /* the flagged span, in bytes */
    int64_t length;
    char *message;
};

struct flags {
    struct flag *items;
    size_t count;
};

extern const struct schema flag_schema;

#define OWNED_FLAGS OWNED(flags_free)

void flags_free(struct flags *flags);
enum severity flags_highest(const struct flags *flags);
bool flags_have(const struct flags *flags, enum category category);
