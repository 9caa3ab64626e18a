#include "engine/proposal/server/deferred.h"

/* No proposal counts for less, so the limit on bytes is also the limit on their number. */
enum { LEAST_COST = DEFERRED_BYTES / DEFERRED_COUNT };

void deferred_free(struct deferred *deferred)
{
    list_each (deferral, deferred)
        proposal_free(&deferral->proposal);
    free(take(*deferred).items);
}

void deferred_remove(struct deferred *deferred, struct deferral *deferral)
{
    proposal_free(&deferral->proposal);
    list_remove(deferred, (size_t)(deferral - deferred->items));
}

static void remove_lapsed(struct deferred *deferred, int64_t now)
{
    while (deferred->count > 0 && now - deferred->items[0].added_at >= DEFERRED_LIFE)
        deferred_remove(deferred, &deferred->items[0]);
}

/* Of one sender's, or with -1 of all. */
static size_t cost_of(const struct deferred *deferred, int64_t uid)
{
    size_t cost = 0;
    list_each (deferral, deferred)
        cost += uid < 0 || deferral->uid == uid ? deferral->cost : 0;
    return cost;
}

static struct deferral *oldest_of_largest_sender(const struct deferred *deferred)
{
    struct deferral *oldest = deferred->items;
    size_t largest = cost_of(deferred, oldest->uid);
    list_each (deferral, deferred) {
        size_t cost = deferral->uid == oldest->uid ? largest : cost_of(deferred, deferral->uid);
        if (cost > largest) {
            largest = cost;
            oldest = deferral;
        }
    }
    return oldest;
}

void deferred_add(struct deferred *deferred, struct deferral deferral, int64_t now)
{
    size_t size = proposal_size(&deferral.proposal);
    deferral.cost = size > LEAST_COST ? size : LEAST_COST;
    deferral.added_at = now;
    remove_lapsed(deferred, now);
    while (deferred->count > 0 && cost_of(deferred, -1) + deferral.cost > DEFERRED_BYTES)
        deferred_remove(deferred, oldest_of_largest_sender(deferred));
    *list_add(deferred) = deferral;
}

struct deferral *deferred_find(struct deferred *deferred, const char *id, int64_t now)
{
    remove_lapsed(deferred, now);
    list_each (deferral, deferred) {
        if (text_equal(deferral->proposal.id, id))
            return deferral;
    }
    return NULL;
}
