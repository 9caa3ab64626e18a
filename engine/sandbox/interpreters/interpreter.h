/*
 * The interpreters that the operator's shell would run, and what a sandbox needs to run them too.
 * Finding them reads files and runs nothing.
 */
#pragma once

#include "engine/sandbox/job.h"

struct interpreter {
    char *program; /* an absolute path in the sandbox, or NULL */
    char *real;    /* where its links lead */
    char *problem; /* if NULL: the cause and the cure */
};

/* A file that the sandbox makes in its own root, with its parents, unless one is there. */
struct shortcut {
    char *path;
    char *target; /* of a symlink; if NULL, */
    char *script; /* the text of an executable file */
};

struct shortcuts {
    struct shortcut *items;
    size_t count;
};

extern const struct schema shortcut_schema;

struct interpreters {
    struct interpreter of[LANGUAGE_COUNT];
    /*
     * Host files and folders to expose read-only, each at its own path, which has no links.
     * None lies in another, in the workspace, or in /usr, /bin, /sbin or /lib*.
     */
    struct strings exposed;
    struct shortcuts shortcuts;
    struct strings tool_folders;    /* on PATH, for the toolchains */
    struct strings program_folders; /* the same, for the other programs */
    struct strings
        environment; /* NAME=VALUE; later ones go over earlier, and the plan's over all */
};

/*
 * Fills a zeroed struct from this process's PATH, or from the plan's image. A missing interpreter
 * is no failure, but a bad entry in plan->interpreters is. Free the struct either way.
 */
bool interpreters_find(const struct sandbox_plan *plan, struct interpreters *found,
                       struct error *error);
/* Fills a zeroed struct with what was found. */
void interpreters_copy(struct interpreters *copy, const struct interpreters *found);
/* Adds the other programs that are on PATH now, unless the plan has an image. */
void interpreters_add_programs(struct interpreters *found, const struct sandbox_plan *plan);
void interpreters_free(struct interpreters *found);

/* As in "python3"; NULL for LANGUAGE_UNKNOWN. */
const char *interpreter_usual_name(enum language language);
/* As runner_type.interpreter. */
const char *interpreters_program(const struct interpreters *found, enum language language,
                                 struct error *error);

/*
 * Adds the words to execv in the command's starting folder. The script must be there, as
 * command->name: so it finds its modules, its data and itself as any saved script does, in every
 * language. The word before the command's arguments is its path, and may be replaced with an
 * absolute one.
 */
bool interpreters_command(const struct interpreters *found, const struct command_spec *command,
                          struct strings *argv, struct error *error);
