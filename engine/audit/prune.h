/* The work behind audit_prune. */
#pragma once

#include "engine/audit/audit.h"

struct prune {
    struct audit *audit;
    struct blobs *blobs;
    int log;
    const struct strings *open; /* the ids of the open stories */
    int64_t before;
    const json_t *actor;
};

bool prune_blobs(const struct prune *prune, int64_t *removed, struct error *error);
