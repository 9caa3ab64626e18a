/* Version managers' shims, which would need the manager's settings, and those may hold secrets. */
#pragma once

#include "engine/base/text.h"

/*
 * Adds what stands for a folder of PATH: itself, or, for the shims of mise and asdf, the folders of
 * the versions that they would run in `here`. Other managers' shims stand for nothing.
 */
void shims_resolve(const char *folder, const char *here, struct strings *folders);
