/* A subcommand is one constant descriptor, which feeds its parsing, --help and completion. */
#pragma once

#include <stdio.h>

#include "engine/base/schema.h"

struct invocation {
    const struct command *command;
    const char *dir;         /* --dir, which every command takes; or NULL */
    void *options;           /* the command's own struct, zeroed and then filled */
    const json_t *given;     /* the options that were given, by field name */
    struct strings operands; /* before any "--" */
    struct strings rest;     /* after it */
    bool wants_help;
};

struct command {
    const char *name; /* one word, or two as in "log verify" */
    /*
     * As usage gives them, or NULL. [This] is optional and THIS... repeats. With "[-- ARGS]" at the
     * end, the words after "--" are the invocation's `rest`.
     */
    const char *operands;
    const char *summary;
    const char *details;          /* more for --help, or NULL */
    const struct schema *options; /* or NULL */
    int argument;                 /* for a `run` that serves several commands */
    int failure; /* the exit status for bad usage and for -1 from run; EXIT_BROKEN if 0 */
    /* Returns the exit status, or -1 with an error for main to print. */
    int (*run)(const struct invocation *invocation, struct error *error);
};

/* Every command, in the order of --help, ending with NULL. The first is bare `signoff`. */
extern const struct command *const commands[];

/* Takes a command's name out of the words, which end with NULL. Only --dir may stand before it. */
const struct command *command_take(char ***words, int *count);
/* The rest of `other`'s name if it comes under `command`, as "verify" does under `log`; or NULL. */
const char *command_below(const struct command *command, const struct command *other);

/* Fields of a schema that are options, those of inline structs too, with offsets from the top. */
struct options {
    struct field *items;
    size_t count;
};

/* The command's options, then --dir and --help. The caller frees items. */
struct options options_of(const struct command *command);
/* The long option's spelling, without dashes in front. */
struct label option_name(const struct field *option);

/* `words` follow the command's name. Free the invocation whether or not this fails. */
bool invocation_parse(const struct command *command, int count, char **words,
                      struct invocation *invocation, struct error *error);
void invocation_free(const struct command *command, struct invocation *invocation);

void print_help(const struct command *command);
