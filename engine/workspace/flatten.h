/* From a bundle's entries, which apply in order and may undo each other, to one step a path. */
#pragma once

#include "engine/workspace/changeset.h"

/* Sets each step's path, `written`, `cleared` and the type of its `after`. Borrows the entries. */
bool flatten_entries(const struct bundle_entries *entries, struct steps *steps,
                     struct error *error);
