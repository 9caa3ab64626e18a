/* What well-known programs make of their arguments: which run others, and which take no files. */
#pragma once

#include "engine/scan/shell/shell.h"

/* Lists are words between single spaces. Unlisted programs take files, and no option a value. */
struct program {
    const char *names;    /* "git:grep" is git with that first argument */
    enum word_role first; /* the first operand */
    enum word_role rest;
    const char *texts;      /* options whose value is no file */
    const char *files;      /* options whose value is a file */
    const char *outputs;    /* options whose value is a file to write */
    const char *codes;      /* options whose value is code */
    const char *modules;    /* options whose value is a module to run */
    const char *commands;   /* options that a command follows, up to ";" or "+" */
    const char *runs;       /* other options that make it run what an argument names or holds */
    const char *instead;    /* options that take the place of the first operand */
    const char *inlines;    /* options that turn the first operand into code */
    enum language language; /* of its code, where that is not the calling shell's */
    bool has_language;      /* of its own, which can run commands and which the rules do not read */
    bool runs_variables;    /* NAME=VALUE can name a program for it to run */
    bool alters_shell;      /* a builtin that can change what later commands mean */
    bool launches_tools;    /* it runs a tool of the project, as npx does */
    bool assigns;           /* NAME=VALUE is no file */
    bool long_options;      /* "-abc" is one option */
};

/* By a name in the table, or NULL. */
const struct program *program_find(const char *name);
/* The row for a program with that first argument, or NULL. */
const struct program *program_find_verb(const char *name, const char *verb);

/*
 * Could this command, as far as the table knows, run a program or code that its arguments name or
 * hold? `words` ends with NULL. An abbreviated option counts, and so does a letter among others.
 */
bool program_runs_others(char *const *words);

/* Gives a role to each of a command's arguments. */
void programs_label(struct shell_batch *batch, struct scan_span arguments, enum language shell);
