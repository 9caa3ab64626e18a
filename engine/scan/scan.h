/* Risk rules, and the scanner that applies them. Flags help a person read; they are no boundary. */
#pragma once

#include "engine/model/flag.h"
#include "engine/model/language.h"

struct rules;

struct rule_settings {
    struct strings packs;    /* files or folders, beside the built-in packs */
    struct strings disabled; /* rule ids or globs */
    struct strings graded;   /* ID=SEVERITY */
};

/* Reads and compiles the rules in this process. The engine uses scanner.h instead. */
struct rules *rules_load(const struct rule_settings *settings, struct error *error);
void rules_free(struct rules *rules);

struct scan_input {
    const char *code;
    size_t size;
    enum language language;
    const char *workspace; /* its absolute path, or NULL */
    const char *start;     /* where the script starts, relative to the workspace; or NULL */
    /* Is this path, relative to the workspace, a file that the operator has not seen? Or NULL. */
    bool (*is_unseen)(void *context, const char *path);
    void *context;
    const char *location; /* the script's own folder, like `start`, if its imports start there */
};

/* Adds a bounded number of flags, in order of position. Whatever stops a rule raises a flag. */
void scan(struct rules *rules, const struct scan_input *input, struct flags *flags);
/*
 * If the script is short and nothing but simple shell commands, adds each one's safe prefix, once
 * and spelled as a shell would read it. "" stands for the commands that have none.
 */
void scan_prefixes(const struct scan_input *input, struct strings *prefixes);
