/* Toolchains under the operator's home, for scripts to use read-only and without credentials. */
#pragma once

#include "engine/sandbox/interpreters/interpreter.h"

/* Adds the names of those that are installed and that a sandbox would otherwise not see. */
void toolchains_detect(struct strings *names);

/*
 * Adds a toolchain's files and variables to `found`, and the folders of its programs to `path`.
 * Fails if the name is unknown or the toolchain is not installed.
 */
bool toolchain_expose(const char *name, const char *workspace, struct interpreters *found,
                      struct strings *path, struct error *error);
/* Adds only what a program of this name, such as rustup, needs in order to run at all. */
void toolchain_expose_for(const char *launcher, const char *workspace, struct interpreters *found);
