/* The facts of one step of a timeline. */
#pragma once

#include "tui/export/timeline.h"

struct step_source {
    struct timeline_step *step;
    struct blobs *blobs;
    const json_t *record;
    const struct story *story; /* with the record applied; NULL for a record about the gate */
    const json_t *started;     /* the last "started" record before it, or NULL */
};

void facts_tell(const struct step_source *telling);
