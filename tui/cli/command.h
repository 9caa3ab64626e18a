/* A subcommand is one constant descriptor in a file of its own. Its options are a schema. */
#pragma once

#include "engine/base/schema.h"

struct invocation {
    const char *dir;         /* --dir, which every command takes; or NULL */
    void *options;           /* the command's own struct, zeroed and then filled */
    const json_t *given;     /* the options that were given, by field name */
    struct strings operands; /* before any "--" */
    struct strings rest;     /* after it */
    bool wants_help;
};

struct command {
    const char *name; /* one word, or two as in "log verify" */
    const char *operands;
    const char *summary;
    const char *details;          /* more for --help, or NULL */
    const struct schema *options; /* or NULL */
    int least_operands;
    int most_operands; /* -1 for any number */
    bool takes_rest;   /* otherwise words after "--" are operands */
    int failure;       /* the exit status for bad usage and for -1 from run; EXIT_BROKEN if 0 */
    /* Returns the exit status, or -1 with an error for main to print. */
    int (*run)(const struct invocation *invocation, struct error *error);
};

/* Every command, in the order of --help, ending with NULL. The first is bare `signoff`. */
extern const struct command *const commands[];

/* Takes a command's name out of the words, which end with NULL. Only --dir may stand before it. */
const struct command *command_take(char ***words, int *count);
/* The rest of `other`'s name if it comes under `command`, as "verify" does under `log`; or NULL. */
const char *command_below(const struct command *command, const struct command *other);
