/* What the console's files share. Keys and news change this state; screen.c draws it. */
#pragma once

#include "engine/gate/control/client.h"
#include "tui/console/change_list.h"
#include "tui/console/dialog.h"
#include "tui/console/guard.h"
#include "tui/console/layout.h"
#include "tui/console/prompt.h"
#include "tui/console/view.h"

/* Which ends of a flagged line have been on screen. */
enum seen { SEEN_START = 1, SEEN_END = 2, SEEN_WHOLE = SEEN_START | SEEN_END };

/* The selected proposal. */
struct subject {
    char *id;                  /* or NULL */
    bool loaded;               /* `detail` is of this id */
    bool stale;                /* the engine has something newer */
    bool deciding;             /* this console's decision is on its way */
    bool followed;             /* this console decided it, and moves on when it is over */
    bool shown;                /* it has been drawn as it now stands */
    bool text_seen;            /* and so has the start of its script */
    unsigned char *flags_seen; /* an enum seen for each */
    char *failure;             /* why it cannot be loaded */
    enum view_id view;
    struct detail detail;
    struct buffer output; /* both streams, as they came */
    struct buffer output_styles;
    bool output_cut;
    struct change_list changes;
};

/* A key that waits to act, in case it turns out to begin a sentence. */
struct intent {
    struct keystroke stroke;
    const struct action *action; /* or NULL, for a choice in the dialog */
    unsigned serial;
};

struct console {
    struct loop *loop;
    struct control_client *link;
    struct summary summary;
    struct rows queue;
    struct rows history; /* takes the queue's place while there is a query */
    char *history_query;
    struct standings standing;
    struct strings hidden;
    struct strings notices;
    size_t notices_read;

    struct subject subject;
    struct {
        struct shelved *items;
        size_t count;
    } shelf;
    unsigned serial; /* changes whenever the subject, or what can be decided about it, does */
    bool fetching;
    char *last_approved;
    char *last_kept;
    char *reason; /* for the rejection or discard in hand, or NULL */

    struct pager pagers[VIEW_COUNT];
    struct pager output_tail;
    struct pager modes;
    struct pager message;
    enum view_id page; /* a view that covers the subject's, or VIEW_NONE */
    enum pane focus;
    bool browsing; /* the operator has looked around since deciding, so the selection is theirs */
    bool zoomed;
    char *sought;
    struct layout layout;
    size_t scroll[PANE_COUNT]; /* the first entry in view, of the panes that are lists */
    struct dialog dialog;
    struct prompt prompt;
    struct guard guard;
    struct keystroke stroke; /* the one being acted on */
    struct intent intent;    /* while the guard has a key waiting */
    struct timer *intent_timer;
    struct editor *editor;

    struct watch *keyboard;
    struct timer *paint_timer;
    int64_t paint_due; /* or 0 */
    bool bell_due;
    bool leaving;
    struct error lost; /* why the engine is out of reach, once it is */
};

/* console.c */

/* Asks for a repaint within so many milliseconds. */
void console_repaint(struct console *console, int64_t delay);
/* A message at the foot of the screen, until the next key. */
void console_say(struct console *console, unsigned style, const char *format, ...) PRINTF_LIKE(3);
/* A message that also stays on the page of notices. */
void console_notice(struct console *console, const char *format, ...) PRINTF_LIKE(2);
/* Lends the terminal to another program, and takes it back. The engine is heard meanwhile. */
void console_step_aside(struct console *console);
void console_step_back(struct console *console);
void console_suspend(struct console *console, bool whole_job);
void console_leave(struct console *console);

static inline const struct rows *console_listed(const struct console *console)
{
    return console->history_query ? &console->history : &console->queue;
}

static inline enum view_id console_view(const struct console *console)
{
    if (console->page)
        return console->page;
    return console->subject.id ? console->subject.view : VIEW_WELCOME;
}

static inline struct pager *console_pager(struct console *console)
{
    return &console->pagers[console_view(console)];
}

/* The pane that keys go to. */
static inline enum pane console_focus(const struct console *console)
{
    if (console->dialog.title)
        return PANE_DIALOG;
    bool is_gone = console->layout.panes[console->focus].height == 0;
    return console->page || is_gone ? PANE_TEXT : console->focus;
}
