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

void guard_pressed(struct guard *guard, const struct keystroke *stroke)
{
    guard->pressed = *stroke;
}

static bool repeats(const struct keystroke *stroke, const struct keystroke *earlier)
{
    return stroke->key == earlier->key && stroke->time - earlier->time < GUARD_REPEAT_MS;
}

bool guard_is_in_doubt(const struct guard *guard, const struct keystroke *stroke)
{
    return repeats(stroke, &guard->pressed);
}

static const char *objection(const struct guard *guard, const struct keystroke *stroke,
                             bool is_routine)
{
    if (stroke->pasted || stroke->in_burst)
        return "it came in a burst of keys";
    if (!guard_is_settled(guard, stroke->time))
        return "this had only just appeared";
    if (!is_routine && guard_is_in_doubt(guard, stroke) && repeats(stroke, &guard->obeyed))
        return "it looked like a held key";
    if (stroke->time - guard->fumbled_at < GUARD_SETTLE_MS)
        return "it came among keys that did nothing";
    return NULL;
}

const char *guard_refusal(struct guard *guard, const struct keystroke *stroke, bool is_routine)
{
    const char *refusal = objection(guard, stroke, is_routine);
    if (refusal)
        guard_fumbled(guard, stroke->time);
    else
        guard->obeyed = *stroke;
    return refusal;
}
