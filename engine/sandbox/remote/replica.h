/*
 * One of the two copies of a session's folder: the draft here, or the worker's. It remembers how
 * each file stood when the two last agreed, and so finds what the other lacks and what both have
 * changed. A script may be writing to the folder at any moment, and no link in it is followed.
 *
 * Differences travel as bundles that name each path once, in tree order. All this is slow work.
 */
#pragma once

#include "engine/base/schema.h"

enum {
    REPLICA_PIECE = 64 << 20,     /* a bundle takes no further file once it has this size */
    REPLICA_FILE_LIMIT = 1 << 30, /* of the data in one file */
    REPLICA_BUNDLE_LIMIT = REPLICA_PIECE + REPLICA_FILE_LIMIT + (256 << 20) /* for names */,
};

/* Of all that differs at one time. */
#define REPLICA_TOTAL_LIMIT (INT64_C(8) << 30)

struct replica_step {
    const char *root;
    /*
     * Where both have changed a path, the draft's version stands. The worker moves its own below
     * this folder; for the draft it is NULL.
     */
    const char *aside;
    int before;                      /* what the last step wrote to `after`, or -1 */
    int after;                       /* an empty file */
    int incoming;                    /* the other's bundle, untrusted, to apply first; or -1 */
    const struct strings *contested; /* the other's `conflicts`, or NULL */
    int outgoing;                    /* an empty file for what the other lacks, or -1 */
    const char *resume;              /* the last step's `rest`, or NULL */
    bool is_live;                    /* processes are running in the folder */

    /* Files that come with a time in this span, by the other's clock, were just written. */
    struct replica_span {
        int64_t from;
        int64_t to;
    } fresh;
    int64_t
        last_step; /* by this clock, or 0. They count as newer than all that was written before */
};

struct replica_report {
    char *rest;               /* the first path that `outgoing` had no room for, or NULL */
    struct strings conflicts; /* a bounded list */
};

extern const struct schema replica_report_schema;

/* After a failure the two no longer agree, and never will. */
bool replica_advance(const struct replica_step *step, struct replica_report *report,
                     struct error *error);
