/* One line of typing at the foot of the screen. While it is open, no key is a command. */
#pragma once

#include "tui/console/widgets/guard.h"
#include "tui/console/widgets/pen.h"

struct console;

/* Returns false to leave the prompt open. */
typedef bool prompt_handler(struct console *console, const char *text);

struct prompt {
    const char *label; /* NULL while closed */
    const char *verb;  /* what Enter does */
    prompt_handler *on_enter;
    unsigned serial; /* the console's, when it opened */
    int argument;    /* for on_enter */
    struct buffer text;
    size_t cursor;
    int64_t rushed_at; /* when text came hard on the key that opened it, or 0 */
    bool is_doubted;   /* that key and the text may be one sentence, meant for another window */
};

/* The text began before the key that opened the prompt had stood alone. */
void prompt_rush(struct prompt *prompt, const struct keystroke *opener,
                 const struct keystroke *first);
void prompt_close(struct prompt *prompt);
void prompt_insert(struct prompt *prompt, const char *text, size_t size);
/* Edits or closes the prompt. True if the key is Enter, which is for the caller to act on. */
bool prompt_key(struct prompt *prompt, const struct keystroke *stroke);
/* Returns the cursor's column. */
int prompt_draw(const struct prompt *prompt, struct pen *pen);
