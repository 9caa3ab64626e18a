/*
 * From what a run wrote to a stored change set: compares it with the folder as it is now, and
 * copies both sides of each change, so that it can be shown, kept and undone.
 */
#pragma once

#include "engine/workspace/changes/held.h"

/* Names in the held folder that start so are swept away at start-up. */
#define UNFINISHED_PREFIX "."
#define INPUTS_NAME UNFINISHED_PREFIX "%s.inputs"

/* As held_collect. `folder` is the held folder. */
bool collect_changes(int folder, const struct workspace *workspace, const struct finished_run *run,
                     struct changes *changes, struct error *error);
