/* Finds the deleted and added files that are really one file, moved. */
#pragma once

#include "engine/workspace/changes/changeset.h"

/* Sets `partner`. A file whose new place is skipped stays in its old one. */
void renames_pair(struct deltas *deltas);
