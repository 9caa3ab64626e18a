/*
 * Proposals that a hook sent before its agent had decided to go ahead. Each stays in memory,
 * unseen, until its sender claims it or it lapses. Times are those of clock_steady.
 */
#pragma once

#include "engine/model/proposal.h"

enum {
    DEFERRED_LIFE = 10 * 60 * 1000,
    DEFERRED_BYTES = 32 << 20,
    DEFERRED_COUNT = 512,
};

struct deferral {
    struct proposal proposal; /* prepared, and with its id */
    enum language language;
    int64_t uid;
    int64_t added_at;
    size_t cost;
};

struct deferred {
    struct deferral *items; /* oldest first */
    size_t count;
};

void deferred_free(struct deferred *deferred);
/* Takes the proposal. Past a limit, the sender that holds the most loses its oldest. */
void deferred_add(struct deferred *deferred, struct deferral deferral, int64_t now);
/* The one with this id that has not lapsed, or NULL. It is valid until the next call. */
struct deferral *deferred_find(struct deferred *deferred, const char *id, int64_t now);
void deferred_remove(struct deferred *deferred, struct deferral *deferral);
