/*
 * Tells a key that a person meant from one that was typed ahead, held down or pasted. There is
 * nothing to wait out: whoever has looked at the screen is already past these times.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    GUARD_SETTLE_MS = 400, /* quicker than this, a key was on its way before the eye arrived */
    GUARD_REPEAT_MS = 700, /* the longest that keyboards wait before a held key repeats */
};

struct keystroke {
    int key;
    int64_t time;
    bool in_burst; /* it came together with other keys */
    bool pasted;
    int row; /* of the mouse */
    int column;
};

struct guard {
    int64_t shown_at;
    int64_t fumbled_at;
    struct keystroke last; /* that was let through */
};

/* Something new to decide has just been drawn. */
void guard_shown(struct guard *guard, int64_t time);
/* A key did nothing, so its owner may be typing at something else. */
void guard_fumbled(struct guard *guard, int64_t time);
bool guard_is_settled(const struct guard *guard, int64_t time);
/* NULL if this key may decide, and otherwise why not. */
const char *guard_refusal(struct guard *guard, const struct keystroke *stroke);
