/* What others did to the workspace during one visit, so that a keep never overwrites it. */
#pragma once

#include "engine/base/tree.h"
#include "engine/base/u64_map.h"

enum trace {
    TRACE_EDITED = 1,
    TRACE_ARRIVED = 2, /* with all below it */
    TRACE_REMOVED = 4, /* likewise */
};

struct traces {
    struct u64_map marks; /* from a path's fingerprint to a set of enum trace */
    struct timespec began;
    bool local_clock; /* the files' times are set by this machine */
    bool incomplete;  /* some events were lost */
};

struct traces *traces_new(bool local_clock);
void traces_free(struct traces *traces);

void traces_add(struct traces *traces, uint64_t path_fingerprint, enum trace trace);
/* Adds the differences between two maps from paths to fingerprint_status. */
void traces_add_differences(struct traces *traces, const struct u64_map *before,
                            const struct u64_map *after);
/* Might what stands at this place, or its absence, be newer than the visit? */
bool traces_disturb(const struct traces *traces, const struct tree_node *place);
