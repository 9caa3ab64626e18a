/* Works out what a run really changed, from what it wrote and the folder as it is now. */
#pragma once

#include "engine/workspace/changes/change_rules.h"

/* Completes the deltas from changeset_from_bundle. None are left if nothing changed. */
bool compare_written(const struct baseline *baseline, struct changeset *set, struct error *error);
/* The list that people see. */
void compare_publish(const struct baseline *baseline, const struct deltas *deltas,
                     struct changes *changes);
