/* Gives the terminal back when a signal is about to kill the console, as curses then cannot. */
#pragma once

#include <stdbool.h>
#include <termios.h>

/* After newterm. `last_words` follow what the terminal's description says to send. */
void rescue_prepare(const struct termios *modes, const char *last_words);
/* Whether the console has the terminal just now. */
void rescue_set_needed(bool is_needed);
