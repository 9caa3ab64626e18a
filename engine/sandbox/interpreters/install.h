/* How interpreters are installed: their links, prefixes and version managers. Nothing is run. */
#pragma once

#include "engine/sandbox/interpreters/interpreter.h"

/* The way to a file, as the kernel would go. */
struct trail {
    char *end;              /* the path without links */
    struct strings names;   /* every name of the file on the way, each in a folder without links */
    struct shortcuts links; /* every link on the way, those to folders too */
};

#define OWNED_TRAIL OWNED(trail_free)

/* Follows an absolute path as if `root` ("" for the host) were /. False if it leads nowhere. */
bool trail_follow(const char *root, const char *path, struct trail *trail);
void trail_free(struct trail *trail);
/* Does the path lead to a file that can be run? */
bool trail_is_program(const char *root, const char *path);
/* The folder that holds an absolute path, "" for /. The caller frees it. */
char *trail_parent(const char *path);

/*
 * What is exposed of a prefix. The rest may hold credentials (pip.conf, .condarc, etc/npmrc,
 * conda-meta/state), other environments, or the project that a venv was made in.
 */
#define PREFIX_PARTS                                                                               \
    "bin,sbin,lib,lib64,libexec,include,share,ssl,fonts,etc/"                                      \
    "fonts,pyvenv.cfg,*-conda-linux-gnu,compiler_compat"

/* Where to add what sandboxes are to see. They see the workspace (or NULL) already. */
struct exposure {
    struct interpreters *found;
    const char *workspace;
};

/* Adds the paths below a folder that match any of the globs, which commas divide. */
void install_match(const char *prefix, const char *patterns, struct strings *paths);
/* The first `size` bytes of a regular file, into an empty buffer. Never waits on a pipe. */
bool install_read(const char *path, size_t size, struct buffer *out);
/* Does a sandbox see this host path, which has no links, with what `found` exposes so far? */
bool install_is_visible(const struct interpreters *found, const char *path);
/* Is it in the bin folder of a virtual environment or another known kind of installation? */
bool install_is_recognised(const char *program);
/*
 * Exposes what it takes to run a host program. One that belongs to no known installation is
 * exposed alone if the operator `named` it or it is a binary; a wrapper script is refused.
 */
bool install_expose(const struct exposure *exposure, const char *program, bool named,
                    struct error *error);
/* Exposes what install_match finds. A link stays a link: what it leads to is not exposed. */
void install_expose_parts(const struct exposure *exposure, const char *prefix,
                          const char *patterns);

/* pyenv and its likes, whose shims choose a version by a variable and by files. */
struct version_manager {
    const char *variable;
    const char *file;
};

bool shim_is_managed(const char *program);
/*
 * Sets *program to what the shim would run in `folder`, or to NULL if it would go on along PATH.
 * Fails if the chosen version is not installed.
 */
bool shim_resolve(const struct version_manager *manager, const char *shim, const char *folder,
                  char **program, struct error *error);
