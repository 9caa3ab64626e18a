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

enum { CONFIG_FILE_LIMIT = 64 * 1024 };

/* The way to a file, as the kernel would go. */
struct symlink_chain {
    char *end;              /* the path without links */
    struct strings names;   /* every name of the file on the way, each in a folder without links */
    struct shortcuts links; /* every link on the way, those to folders too */
};

#define OWNED_CHAIN OWNED(chain_free)

/* Follows an absolute path as if `root` ("" for the host) were /. False if it leads nowhere. */
bool chain_follow(const char *root, const char *path, struct symlink_chain *chain);
void chain_free(struct symlink_chain *chain);

/* Where to add what sandboxes are to see. They see the workspace (or NULL) already. */
struct exposure {
    struct interpreters *found;
    const char *workspace;
};

/* The first `size` bytes of a regular file, into an empty buffer. Never waits on a pipe. */
bool install_read_start(const char *path, size_t size, struct buffer *out);
/* Adds the paths below a folder that match any of the globs, which commas divide. */
void install_match(const char *prefix, const char *patterns, struct strings *paths);
/* Does the absolute path lead to a file that can be run, if `root` ("" for the host) were /? */
bool install_is_program(const char *root, const char *path);
/* Does a sandbox see this host path, which has no links, with what `found` exposes so far? */
bool install_is_visible(const struct interpreters *found, const char *path);
/* The same, or is it in the workspace? */
bool install_is_provided(const struct exposure *exposure, const char *path);
/* Is it the home folder, one above that, or ~/.local, which hold much beside programs? */
bool install_is_shared(const char *prefix);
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

void install_expose_path(const struct exposure *exposure, const char *path);
void install_copy_links(const struct exposure *exposure, const struct symlink_chain *chain);
/* Exposes the store or the language's prefix that has the program. False if there is none. */
bool install_expose_prefix(const struct exposure *exposure, const char *program);
/* A venv made with --copies has no link to its Python, only "home = FOLDER" in pyvenv.cfg. */
void install_expose_venv_base(const struct exposure *exposure, const char *prefix);
/* Adds a shell script that runs the lines of `preamble`, and then the program. */
void install_add_wrapper(struct interpreters *found, const char *folder, const char *name,
                         const char *preamble, const char *program);

/*
 * The name in the folder `versions` that `wanted` means, or NULL: "3.12" stands for the newest
 * release of 3.12. `wanted` may come from the workspace.
 */
char *install_find_version(const char *versions, const char *wanted);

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
