#include "tui/console/widgets/guard.h"

#include <ctype.h>
#include <string.h>

#include "tui/console/widgets/terminal.h"

void guard_shown(struct guard *guard, int64_t time)
{
    guard->shown_at = time;
}

bool guard_is_settled(const struct guard *guard, int64_t time)
{
    return time - guard->shown_at >= GUARD_SETTLE_MS;
}

bool guard_is_typing(const struct guard *guard, int64_t time)
{
    return time < guard->typing_until;
}

bool guard_is_text(int key)
{
    return (key >= ' ' && key <= 0xFF) || key == '\n' || key == KEY_BACKSPACE;
}

/* A reader strikes these in quick succession. With no vowel among them, they spell little. */
static bool is_for_browsing(int key)
{
    return key <= 0xFF && strchr("hjklngJKNGsdfbcz \n/?", key);
}

/* A held key changes its case when Shift is let go. */
static bool is_same_key(int one, int other)
{
    return one == other || (isascii(one) && isascii(other) && tolower(one) == tolower(other));
}

static bool is_quick(const struct guard *guard, const struct keystroke *stroke)
{
    return stroke->time - guard->last.time < GUARD_LETTER_MS;
}

static void follow_typing(struct guard *guard, const struct keystroke *stroke)
{
    bool spells = is_quick(guard, stroke) &&
                  !(is_for_browsing(stroke->key) && is_for_browsing(guard->last.key));
    if (stroke->key == '\n' && !stroke->pasted)
        guard->typing_until = 0;
    else if (spells || stroke->pasted || guard->due_at || guard_is_typing(guard, stroke->time))
        guard->typing_until = stroke->time + GUARD_PAUSE_MS;
}

static void follow_text(struct guard *guard, const struct keystroke *stroke)
{
    bool is_same = is_same_key(stroke->key, guard->last.key) && !stroke->pasted;
    guard->is_repeat = is_same && (stroke->time - guard->pressed_at < GUARD_DELAY_MS ||
                                   stroke->time - guard->last.time < GUARD_REPEAT_MS);
    if (!guard->is_repeat)
        guard->pressed_at = stroke->time;
    /* One letter spells nothing, and trying it again does not put off the time when it works. */
    if (!is_same || (is_quick(guard, stroke) && guard_is_typing(guard, stroke->time)))
        follow_typing(guard, stroke);
    guard->last = *stroke;
}

void guard_forget_keys(struct guard *guard)
{
    *guard = (struct guard){.shown_at = guard->shown_at, .due_at = guard->due_at};
}

enum guard_effect guard_hear(struct guard *guard, const struct keystroke *stroke)
{
    guard->is_repeat = false;
    if (guard_is_text(stroke->key))
        follow_text(guard, stroke);
    else if (stroke->key == KEY_ESCAPE && !stroke->pasted)
        guard_forget_keys(guard);
    if (!guard->due_at)
        return GUARD_UNRELATED;
    guard->due_at = guard->is_repeat ? stroke->time + GUARD_WAIT_MS : 0;
    if (guard->is_repeat)
        return GUARD_PROLONGS;
    return guard_is_text(stroke->key) ? GUARD_TYPES_ON : GUARD_CANCELS;
}

const char *guard_admit(struct guard *guard, const struct keystroke *stroke, enum guard_level level)
{
    if (level >= GUARD_NOT_TYPED && guard_is_typing(guard, stroke->time))
        return "it came amid typing; pause or press Esc first";
    if (level == GUARD_DECIDING) {
        if (stroke->others > 0)
            return "it came in a burst of keys";
        if (guard->is_repeat)
            return "it looked like a held key";
        if (!guard_is_settled(guard, stroke->time))
            return "this had only just appeared";
    }
    if (level >= GUARD_ALONE)
        guard->due_at = stroke->time + GUARD_WAIT_MS;
    return NULL;
}

bool guard_release(struct guard *guard, int64_t time)
{
    if (!guard->due_at || time < guard->due_at)
        return false;
    guard->due_at = 0;
    return true;
}
