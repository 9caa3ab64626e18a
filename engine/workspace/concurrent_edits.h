/* What others did to the workspace during one run, so that a keep never overwrites it. */
#pragma once

#include "engine/base/tree.h"
#include "engine/base/u64_map.h"

enum edit_kind {
    EDIT_MODIFIED = 1,
    EDIT_ARRIVED = 2, /* with all below it */
    EDIT_REMOVED = 4, /* likewise */
};

struct concurrent_edits {
    struct u64_map marks; /* from a path's fingerprint to a set of enum edit_kind */
    struct timespec began;
    bool local_clock; /* the files' times are set by this machine */
    bool incomplete;  /* some events were lost */
};

void concurrent_edits_add(struct concurrent_edits *edits, uint64_t path_fingerprint,
                          enum edit_kind kind);
/* Adds the differences between two maps from paths to fingerprint_status. */
void concurrent_edits_add_differences(struct concurrent_edits *edits, const struct u64_map *before,
                                      const struct u64_map *after);
/* Might what stands at this node, or its absence, be newer than the start of the run? */
bool concurrent_edits_touch(const struct concurrent_edits *edits, const struct tree_node *node);
