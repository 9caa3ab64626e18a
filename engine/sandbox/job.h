/* A job goes into a sandbox and an outcome comes out. Both are plain data, so they can travel. */
#pragma once

#include "engine/model/language.h"
#include "engine/model/run.h"

#define SANDBOX_HOME "/sandbox"
#define SANDBOX_GIT_OBJECTS "/git-objects"

/*
 * What a shell script with save_state leaves in /tmp. Each item ends with a NUL: the exported
 * NAME=VALUE variables before it ran; its folder and then the same afterwards. The second file is
 * empty if the shell was killed or replaced.
 */
#define SESSION_BEFORE ".signoff-before"
#define SESSION_AFTER ".signoff-after"

/* What is the same for every job, so that a sandbox can be built ahead of need. */
struct sandbox_plan {
    char *rootfs;                /* an unpacked image in place of the host's system, or NULL */
    char *workspace;             /* nothing is run from here while looking for interpreters */
    char *spool;                 /* a private folder on disk for the sandbox's own use */
    char *git_objects;           /* a host folder, read-only at SANDBOX_GIT_OBJECTS, or NULL */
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
    struct strings layers;    /* host folders laid over it, top first; may hold overlay whiteouts */
    struct strings hidden;    /* relative paths of `path` that the script does not see */
    struct strings read_only; /* relative paths that it cannot change */
    bool mixed_owners;        /* something in it has another owner or group than it has itself */
};

struct job {
    char *name; /* a plain file name */
    enum language language;
    struct buffer script;
    struct strings arguments;
    struct strings environment; /* NAME=VALUE, over the plan's */
    struct strings hosts;       /* granted: HOST or HOST:PORT */
    struct limits limits;
    struct job_folder folder;
    char *start;     /* an absolute path in the sandbox; if NULL or missing, the folder */
    bool return_tmp; /* send /tmp back with the outcome */
    bool save_state; /* of a shell script: see SESSION_BEFORE */

    /* Bundles, or -1. The runner borrows them during start. */
    int inputs; /* part of the empty folder, or read-only at SANDBOX_INPUTS beside a host folder */
    int tmp;    /* what /tmp holds at first */
};

struct outcome {
    struct run_report report;
    struct buffer out;
    struct buffer err;
    struct strings notes; /* plain words for the proposer on what the sandbox refused */

    /* Bundles, or -1. */
    int written; /* what to apply to the folder to get what the script left; -1 if untouched */
    int tmp;
};

extern const struct schema sandbox_plan_schema;
extern const struct schema job_schema;     /* without the descriptors */
extern const struct schema outcome_schema; /* likewise */
