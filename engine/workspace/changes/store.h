/* Puts a change set on disk, with copies of the files that it replaces. */
#pragma once

#include "engine/workspace/changes/change_rules.h"

/* Names in the held folder that start so are unfinished, and are swept away at start-up. */
#define UNFINISHED_PREFIX "."

/* `set` is as compare_written left it. */
bool store_changeset(int folder, const char *id, const struct baseline *baseline,
                     struct changeset *set, struct error *error);
