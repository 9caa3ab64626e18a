/* Reads a command's options and operands, and prints its --help, from its descriptor. */
#pragma once

#include <stdio.h>

#include "tui/cli/command.h"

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
