/* One table of actions feeds the keys, the hints and the help. */
#pragma once

#include "tui/console/state.h"

/* What holds just now. Those about the proposal hold only while no page covers it. */
enum situation {
    WHEN_PAGE = 1 << 0,
    WHEN_STANDING = 1 << 1, /* the page lists standing approvals */
    WHEN_SEARCHING = 1 << 2,
    WHEN_HISTORY = 1 << 3,
    WHEN_IDLE = 1 << 4, /* the proposal, if any, needs nothing */
    WHEN_PENDING = 1 << 5,
    WHEN_RUNNING = 1 << 6,
    WHEN_HELD = 1 << 7,
    WHEN_CHOOSING = 1 << 8, /* held changes are in view */
    WHEN_FILES = 1 << 9,    /* any changes are in view */
    WHEN_FOLDED = 1 << 10,  /* the current one opens or closes */
    WHEN_UNDOABLE = 1 << 11,
    WHEN_FLAGS = 1 << 12, /* flags are in view */
    WHEN_SELECTED = 1 << 13,
    WHEN_AWAY = 1 << 14,      /* the proposal needs nothing, but another does */
    WHEN_SCRATCH = 1 << 15,   /* the changes view points at a path in scratch */
    WHEN_OUTDATED = 1 << 16,  /* a draft has moved on from the snapshot in view */
    WHEN_SESSION = 1 << 17,   /* the page of sessions points at one */
    WHEN_PROCESS = 1 << 18,   /* and at a process of it */
    WHEN_LISTENING = 1 << 19, /* a port can be forwarded */
    WHEN_LACKING = 1 << 20,   /* the command failed for want of a host path */
};

struct key_action {
    int keys[3];
    const char *label; /* of the keys; with `help`, it makes a line of the help page */
    const char *help;
    void (*run)(struct console *console, int argument);
    int argument;
    unsigned when;       /* any one of these; 0 for always */
    const char *hint;    /* for the foot of the screen */
    const char *refusal; /* what to say at other times */
    enum guard_level guard;
    bool takes_reason;   /* at a prompt */
    const char *section; /* of the help page, which starts here */
};

/* Ends with one that has no `run`. Of those with a key, the first whose time it is has it. */
extern const struct key_action actions[];

unsigned actions_situation(const struct console *console);
const struct key_action *actions_find(int key, unsigned situation);
int actions_key_of_view(enum view_id view);
