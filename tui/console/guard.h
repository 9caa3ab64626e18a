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
    GUARD_ECHO_MS = 120,   /* and between one repeat and the next */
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
    struct keystroke pressed; /* the last key of any kind */
    struct keystroke obeyed;  /* the last that was let through */
};

/* Something new to decide has just been drawn. */
void guard_shown(struct guard *guard, int64_t time);
/* A key did nothing, so its owner may be typing at something else. */
void guard_fumbled(struct guard *guard, int64_t time);
bool guard_is_settled(const struct guard *guard, int64_t time);
/* Every key, once it has been dealt with. */
void guard_pressed(struct guard *guard, const struct keystroke *stroke);
/*
 * NULL if this key may decide, and otherwise why not. Only a routine decision, which approves a
 * script with no flag or grant, may follow another as closely as a held key does.
 */
const char *guard_refusal(struct guard *guard, const struct keystroke *stroke, bool is_routine);
/* Could it be a held key's first repeat? Then it counts only if GUARD_ECHO_MS bring no second. */
bool guard_is_in_doubt(const struct guard *guard, const struct keystroke *stroke);
