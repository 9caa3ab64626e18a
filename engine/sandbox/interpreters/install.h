/* How interpreters are installed: their links, prefixes and version managers. Nothing is run. */
#pragma once

#include "engine/sandbox/interpreters/interpreter.h"

/*
 * What is exposed of a prefix. The rest may hold credentials (pip.conf, .condarc, etc/npmrc,
 * conda-meta/state), other environments, or the project that a venv was made in.
 */
#define PREFIX_PARTS                                                                               \
    "bin,sbin,lib,lib64,libexec,include,share,ssl,fonts,etc/fonts,"                                \
    "pyvenv.cfg,*-conda-linux-gnu,compiler_compat"

/* Where to add what sandboxes are to see. They see the workspace (or NULL) already. */
struct exposure {
    struct interpreters *found;
    const char *workspace;
};

/* Adds the paths below a folder that match any of the globs, which commas divide. */
void install_match(const char *prefix, const char *patterns, struct strings *paths);
/* Does the absolute path lead to a file that can be run, if `root` ("" for the host) were /? */
bool install_is_program(const char *root, const char *path);
/* Does a sandbox see this host path, which has no links, with what `found` exposes so far? */
bool install_is_visible(const struct interpreters *found, const char *path);
/* Does the program lie in the folder, but in no virtual environment or other installation? */
bool install_is_loose_in(const char *folder, const char *program);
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

bool install_is_shim(const char *program);
/*
 * Sets *program to what the shim would run in `folder`, or to NULL if it would go on along PATH.
 * Fails if the chosen version is not installed.
 */
bool install_resolve_shim(const struct version_manager *manager, const char *shim,
                          const char *folder, char **program, struct error *error);
