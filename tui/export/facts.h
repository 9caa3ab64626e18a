/* The facts of one step of an account. */
#pragma once

#include "tui/export/account.h"

struct telling {
    struct step *step;
    struct blobs *blobs;
    const json_t *record;
    const struct story *story; /* with the record applied; NULL for a record about the gate */
    const json_t *started;     /* the last "started" record before it, or NULL */
};

void facts_tell(const struct telling *telling);
