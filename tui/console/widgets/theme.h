/* Colours from the terminal's own palette, and signs with an ASCII form for other locales. */
#pragma once

#include "engine/model/flag.h"

/* A colour and any emphasis, in one byte. Colours have their ANSI numbers; 0 is the default. */
enum style {
    STYLE_PLAIN,
    STYLE_RED,
    STYLE_GREEN,
    STYLE_YELLOW,
    STYLE_BLUE,
    STYLE_MAGENTA,
    STYLE_CYAN,
    STYLE_COLOUR = 7,
    STYLE_BOLD = 8,
    STYLE_FAINT = 16,
    STYLE_UNDERLINE = 32,
    STYLE_REVERSE = 64,

    STYLE_ACCENT = STYLE_CYAN | STYLE_BOLD,
    STYLE_DANGER = STYLE_RED | STYLE_BOLD,
    STYLE_CAUTION = STYLE_YELLOW | STYLE_BOLD,
    STYLE_ESCAPE = STYLE_MAGENTA | STYLE_REVERSE, /* stands for what cannot be seen */
    STYLE_COMMAND = STYLE_ACCENT,                 /* amid a session's output */
    STYLE_MATCH = STYLE_YELLOW | STYLE_REVERSE,
};

enum sign {
    SIGN_POINTER,
    SIGN_DOT,
    SIGN_MORE,
    SIGN_WRAP,
    SIGN_NOTE,
    SIGN_RULE,
    SIGN_THUMB,
    SIGN_GOOD,
    SIGN_BAD,
    SIGN_ARROW,
};

/* The ways in which a border leaves a cell. */
enum { ARM_UP = 1, ARM_DOWN = 2, ARM_LEFT = 4, ARM_RIGHT = 8 };

/* Call once curses has started. Honours NO_COLOR. */
void theme_start(void);
/* What curses draws from now on has this style. */
void theme_use(unsigned style);

const char *theme_sign(enum sign sign);
const char *theme_border(unsigned arms);
unsigned theme_severity(enum severity severity);
/* At most four letters. */
const char *theme_badge(enum severity severity);
