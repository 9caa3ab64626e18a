/* The strict reading of a shell script that scan_prefixes rests on. */
#pragma once

#include "engine/scan/scan.h"

struct simple_command {
    struct strings words; /* without their quotes */
    bool is_piped;        /* it reads what the command before it prints */
};

struct simple_commands {
    struct simple_command *items;
    size_t count;
};

/*
 * Succeeds only if a short script is nothing but simple commands in lists and pipes: no
 * substitution, variable, redirection, assignment, background job or compound command.
 */
bool simple_commands_parse(const char *code, size_t size, struct simple_commands *commands);
void simple_commands_free(struct simple_commands *commands);
