/*
 * The console's state, at the bottom of its layers. views/ turn it into documents, selection.c
 * loads it, actions change it, screen.c draws it, and console.c alone takes events.
 */
#pragma once

#include "engine/gate/control/client.h"
#include "tui/console/views/view.h"
#include "tui/console/widgets/change_list.h"
#include "tui/console/widgets/guard.h"
#include "tui/console/widgets/layout.h"
#include "tui/console/widgets/prompt.h"
#include "tui/console/widgets/session_panel.h"

/* Which ends of a flagged line have been on screen. */
enum seen { SEEN_START = 1, SEEN_END = 2, SEEN_WHOLE = SEEN_START | SEEN_END };

/* The selected proposal. */
struct selection {
    char *id;                  /* or NULL */
    bool loaded;               /* `detail` is of this id */
    bool stale;                /* the engine has something newer */
    bool deciding;             /* this console's decision is on its way */
    bool followed;             /* this console decided it, and moves on when it is over */
    bool shown;                /* it has been drawn as it now stands */
    bool text_seen;            /* and so has the start of its script */
    unsigned char *flags_seen; /* an enum seen for each */
    bool wants_newer;          /* of a draft's changes, which otherwise stay as they were loaded */
    int64_t loaded_at;
    int64_t settling; /* for so much longer than usual, it has only just appeared */
    char *failure;    /* why it cannot be loaded */
    enum view_id view;
    struct detail detail;
    struct document output; /* both streams as they came: text and styles, but no lines */
    bool output_cut;
    struct change_list changes;
    struct pager pagers[VIEW_LAST_TAB + 1];
};

struct choice {
    int key;
    const char *label;
    void (*run)(struct console *console, int argument);
    int argument;
};

enum { MOST_CHOICES = 3 };

/* A question in a pane of its own. It lapses if the selected proposal changes under it. */
struct dialog {
    char *title; /* NULL while there is no question */
    struct pager pager;
    struct choice choices[MOST_CHOICES];
    bool is_about_selection;
    bool is_about_session; /* the console's `asked` */
    bool read_through;     /* its last row has been drawn */
};

/* A request on its way to the engine. Unless it has a handler for that, a refusal is said. */
struct console_request {
    char *success; /* owned: what to tell the operator then, or NULL */
    /* Either may be NULL. */
    void (*on_done)(const struct console_request *sent);
    void (*on_refused)(const struct console_request *sent, const char *why);
    char *text; /* owned, for the handlers */
    size_t index;

    /* Filled in on sending. */
    struct console *console;
    unsigned serial;
    /* Lent to on_done. */
    struct control_reply *reply;
    int file;
};

/* A key that waits to act, in case it turns out to begin a sentence. */
struct intent {
    struct keystroke stroke;
    const struct key_action *action; /* or NULL, for a choice in the dialog */
    unsigned serial;
};

struct console {
    struct loop *loop;
    struct control_client *client;
    struct summary summary;
    struct rows queue;
    struct rows history; /* takes the queue's place while there is a query */
    char *history_query;
    struct standings standing;
    struct strings hidden;
    struct strings notices;
    size_t notices_read;

    struct session_panel sessions;
    int64_t sessions_listed_at;
    struct session_place asked;
    struct session_place offered; /* the port that the screen says F forwards */
    int64_t offered_at;

    struct selection selection;
    struct {
        struct selection *items;
        size_t count;
    } cache;         /* see selection.c */
    unsigned serial; /* changes whenever the selection, or what can be decided about it, does */
    bool fetching;
    char *last_approved;
    char *last_kept;
    struct strings to_expose; /* in the question about that */
    char *reason;             /* for the rejection or discard in hand, or NULL */

    struct pager pagers[VIEW_COUNT]; /* of the pages; the selection has those of its tabs */
    struct pager output_tail;
    struct pager modes;
    struct pager message;
    enum view_id page; /* a view that covers the selection's, or VIEW_NONE */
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

/* Asks for a repaint within so many milliseconds. */
void console_repaint(struct console *console, int64_t delay);
/* A message at the foot of the screen, until the next key. */
void console_say(struct console *console, unsigned style, const char *format, ...) PRINTF_LIKE(3);
/* A message that also stays on the page of notices. */
void console_notice(struct console *console, const char *format, ...) PRINTF_LIKE(2);
/* Takes the title and the text. Choices end at one without a key. */
void console_ask(struct console *console, char *title, struct document *text,
                 const struct choice *choices);
/* The same, with one choice, whose key is y. */
void console_confirm(struct console *console, char *title, struct document *text,
                     struct choice choice);
void console_prompt(struct console *console, const char *label, const char *verb,
                    prompt_handler *on_enter);
void console_send(struct console *console, const struct control_request *request,
                  struct console_request handling);
void console_leave(struct console *console);

void dialog_close(struct dialog *dialog);
/* NULL if the key makes no choice. */
const struct choice *dialog_choice(const struct dialog *dialog, int key);

/* Is the same proposal selected as when it was sent, and unchanged? */
static inline bool console_request_is_current(const struct console_request *sent)
{
    return sent->serial == sent->console->serial;
}

static inline const struct flags *selection_flags(const struct console *console)
{
    return &story_version(&console->selection.detail.story)->flags;
}

static inline const struct rows *console_listed(const struct console *console)
{
    return console->history_query ? &console->history : &console->queue;
}

static inline enum view_id console_view(const struct console *console)
{
    if (console->page)
        return console->page;
    return console->selection.id ? console->selection.view : VIEW_WELCOME;
}

static inline struct pager *console_pager(struct console *console)
{
    enum view_id view = console_view(console);
    return view <= VIEW_LAST_TAB ? &console->selection.pagers[view] : &console->pagers[view];
}

/* The pane that keys go to. */
static inline enum pane console_focus(const struct console *console)
{
    if (console->dialog.title)
        return PANE_DIALOG;
    if (console->layout.panes[PANE_SESSIONS].height > 0)
        return PANE_SESSIONS;
    bool is_gone = console->layout.panes[console->focus].height == 0;
    return console->page || is_gone ? PANE_TEXT : console->focus;
}
