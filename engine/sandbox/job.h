/* What goes into a sandbox and what comes out. All of it is plain data, so it can travel. */
#pragma once

#include "engine/model/language.h"
#include "engine/model/run.h"

#define SANDBOX_HOME "/sandbox"
/* Read-only. Holds the script of each command of a session. */
#define SANDBOX_SCRIPTS "/run/scripts"

/* What is the same for every job, so that a sandbox can be built ahead of need. */
struct sandbox_plan {
    char *rootfs;                /* an unpacked image in place of the host's system, or NULL */
    char *workspace;             /* nothing is run from here while looking for interpreters */
    char *spool;                 /* a private folder on disk for the sandbox's own use */
    struct strings exposed;      /* host paths, read-only */
    struct strings concealed;    /* host paths that stay hidden, whatever they lie in */
    struct strings environment;  /* NAME=VALUE */
    struct strings interpreters; /* LANGUAGE=PATH */
    struct strings toolchains;   /* names from toolchain.h */
    struct limits limits;        /* the usual ones */
};

/* A host folder that the script sees copy-on-write, at the same path. */
struct job_folder {
    char *path;               /* NULL: an empty folder at SANDBOX_FOLDER */
    char *source;             /* the host folder, if that is not at `path` itself */
    struct strings hidden;    /* relative paths of `path` that the script does not see */
    struct strings read_only; /* relative paths that it cannot change */
    bool mixed_owners;        /* something in it has another owner or group than it has itself */
};

struct sandbox_spec {
    struct job_folder folder;
    struct limits limits; /* time and output are each command's; the rest are the sandbox's */
    char *script_folder;  /* where the first script lies; if NULL or not in the folder, its top */
    /* A bundle, or -1: part of the empty folder, or at SANDBOX_INPUTS beside a host folder. */
    int inputs;
};

struct command_spec {
    char *name; /* a plain file name */
    enum language language;
    struct buffer script;
    struct strings arguments;
    struct strings environment; /* NAME=VALUE, over the plan's */
    struct strings hosts;       /* granted: HOST or HOST:PORT */
    char *start;      /* an absolute path in the sandbox; if NULL or missing, the folder */
    bool save_state;  /* in a session, of a shell script: see prelude.h */
    bool takes_input; /* its stdin is a pipe, for run_input, in place of /dev/null */
};

/* A one-off: one command, in a sandbox of its own. */
struct job {
    struct sandbox_spec sandbox;
    struct command_spec command;
};

struct outcome {
    struct run_report report;
    struct buffer out;
    struct buffer err;
    struct strings notes; /* plain words for the proposer on what the sandbox refused */
    bool sandbox_killed;  /* it hung, and its files are gone */

    /* With save_state, in a session: where a shell script ended (or NULL), and its NAME=VALUEs. */
    char *start;
    struct strings variables;

    int written; /* a bundle that makes the folder what the script left; -1 if untouched */
};

#define OUTCOME_EMPTY ((struct outcome){.written = -1})
#define OWNED_OUTCOME OWNED(outcome_free)

/* These leave out the descriptors. */
extern const struct schema sandbox_plan_schema;
extern const struct schema sandbox_spec_schema;
extern const struct schema command_spec_schema;
extern const struct schema job_schema;
extern const struct schema outcome_schema;

/* Leaves it empty. */
void outcome_free(struct outcome *outcome);
/* Says that a limit, or a cancellation, ended the run. */
void outcome_stop(struct outcome *outcome, enum stop_reason reason, const struct limits *limits);
/* Each NAME=VALUE replaces an earlier one of its name. */
void variables_set(struct strings *environment, const struct strings *variables);
