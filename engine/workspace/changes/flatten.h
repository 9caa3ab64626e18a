/* From a bundle's entries, which apply in order and may undo each other, to one delta a path. */
#pragma once

#include "engine/workspace/changes/changeset.h"

/* Fills an empty set, giving each delta its path, `written`, `cleared` and the type of its `after`.
 */
bool changeset_from_bundle(int bundle, struct changeset *set, struct error *error);
