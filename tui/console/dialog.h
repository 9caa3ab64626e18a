/* A question in a pane of its own. It lapses if the selected proposal changes under it. */
#pragma once

#include "tui/console/pager.h"

struct console;

struct choice {
    int key;
    const char *label;
    void (*run)(struct console *console, int argument);
    int argument;
};

enum { MOST_CHOICES = 3 };

struct dialog {
    char *title; /* NULL while there is no question */
    struct pager pager;
    struct choice choices[MOST_CHOICES];
    bool is_about_subject;
    bool read_through; /* its last row has been drawn */
};

/* Takes the title and the text. Choices end at one without a key. */
void dialog_open(struct console *console, char *title, struct document *text,
                 const struct choice *choices);
void dialog_close(struct dialog *dialog);
/* NULL if the key makes no choice. */
const struct choice *dialog_choice(const struct dialog *dialog, int key);
/* Scrolls or goes back. True if the key makes a choice instead, which is left to dialog_choose. */
bool dialog_key(struct console *console);
void dialog_choose(struct console *console, int key);
