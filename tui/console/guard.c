#include "tui/console/guard.h"

#include <stddef.h>

void guard_shown(struct guard *guard, int64_t time)
{
    guard->shown_at = time;
}

void guard_fumbled(struct guard *guard, int64_t time)
{
    guard->fumbled_at = time;
}

bool guard_is_settled(const struct guard *guard, int64_t time)
{
    return time - guard->shown_at >= GUARD_SETTLE_MS;
}

static const char *objection(const struct guard *guard, const struct keystroke *stroke)
{
    if (stroke->pasted || stroke->in_burst)
        return "it came in a burst of keys";
    if (!guard_is_settled(guard, stroke->time))
        return "this had only just appeared";
    if (stroke->key == guard->last.key && stroke->time - guard->last.time < GUARD_REPEAT_MS)
        return "it looked like a held key";
    if (stroke->time - guard->fumbled_at < GUARD_SETTLE_MS)
        return "it came among keys that did nothing";
    return NULL;
}

const char *guard_refusal(struct guard *guard, const struct keystroke *stroke)
{
    const char *refusal = objection(guard, stroke);
    if (refusal)
        guard_fumbled(guard, stroke->time);
    else
        guard->last = *stroke;
    return refusal;
}
