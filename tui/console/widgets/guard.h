/*
 * Tells a key that a person meant from one that was part of a sentence, typed ahead or held down.
 * The rule is that a key with consequences must stand alone: it does not follow typing, and it
 * acts only once a short wait has brought no other key. All times are the caller's.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    GUARD_SETTLE_MS = 400, /* quicker than this, a key was on its way before the eye arrived */
    GUARD_LETTER_MS = 440, /* keys closer than this may be letters of one word */
    GUARD_WAIT_MS = 500,   /* for a second letter, which a slow link may delay */
    GUARD_PAUSE_MS = 2000, /* a sentence outlasts a shorter silence */
    GUARD_DELAY_MS = 1150, /* keyboards wait up to a second before a held key repeats */
    GUARD_REPEAT_MS = 600, /* and up to half of one between repeats */
};

/* What is asked of a key. Each level includes those before it. */
enum guard_level {
    GUARD_NONE,
    GUARD_NOT_TYPED, /* it does not come amid typing */
    GUARD_ALONE,     /* no other key follows it */
    GUARD_DECIDING,  /* it is a new press, on something that there has been time to see */
};

struct keystroke {
    int key;
    int64_t time;
    size_t others; /* how many keys came together with it */
    bool pasted;
    int row; /* of the mouse */
    int column;
};

struct guard {
    int64_t shown_at;
    struct keystroke last; /* the last key that could be part of a sentence */
    int64_t pressed_at;    /* when that key went down, if it has been repeating since */
    bool is_repeat;
    int64_t typing_until;
    int64_t due_at; /* when the key that waits may act, or 0 */
};

/* What a key does to one that waits. */
enum guard_effect {
    GUARD_UNRELATED, /* none was waiting */
    GUARD_PROLONGS,  /* it is the same press, and has no meaning of its own */
    GUARD_CANCELS,   /* it is no text, and does only that */
    GUARD_TYPES_ON,  /* it cancels, and the two look like the start of a sentence */
};

/* Something new to decide has just been drawn. */
void guard_shown(struct guard *guard, int64_t time);
bool guard_is_settled(const struct guard *guard, int64_t time);
bool guard_is_typing(const struct guard *guard, int64_t time);
/* Could this key be part of a sentence? */
bool guard_is_text(int key);

/* What has been typed so far was meant for the console, or its owner has seen where it went. */
void guard_forget_keys(struct guard *guard);
/* Every key, before it is given a meaning. */
enum guard_effect guard_hear(struct guard *guard, const struct keystroke *stroke);
/* Why the key just heard may not act, or NULL. From GUARD_ALONE up, it then waits for `due_at`. */
const char *guard_admit(struct guard *guard, const struct keystroke *stroke,
                        enum guard_level level);
/* True once, when a key has waited out its time alone. */
bool guard_release(struct guard *guard, int64_t time);
