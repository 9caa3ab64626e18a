/* The operator's terminal: taking it, giving it back, and the keys that come from it. */
#pragma once

#include <curses.h>

#include "engine/base/error.h"
#include "tui/console/widgets/guard.h"

#define CONTROL(letter) ((letter)&0x1F)

/* Beside bytes and the KEY_ codes of curses. Enter is '\n', and backspace KEY_BACKSPACE. */
enum { KEY_ESCAPE = 27, KEY_WHEEL_UP = KEY_MAX + 1000, KEY_WHEEL_DOWN, KEY_CLICK };

struct keystrokes {
    struct keystroke *items;
    size_t count;
};

bool terminal_open(struct error *error);
/* Also happens at exit, and on a crash. */
void terminal_close(void);

/* Lends the terminal out, as it was found, and takes it back without what was typed meanwhile. */
void terminal_release(void);
void terminal_reclaim(void);
bool terminal_is_ours(void);
/* Stops this process, or the whole job, until the shell continues it. */
void terminal_suspend(bool whole_job);
void terminal_resized(void);

/* Adds every key that has arrived. */
void terminal_read(struct keystrokes *strokes);
bool terminal_has_keys(void);
void terminal_set_title(size_t waiting);
