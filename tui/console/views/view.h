/* A view is what fills the text pane: one constant descriptor. */
#pragma once

#include "engine/gate/control/protocol.h"
#include "tui/console/widgets/pager.h"
#include "tui/description.h"

struct console;

enum view_id {
    VIEW_NONE,
    /* Of the selected proposal, in the order of their tabs. */
    VIEW_SCRIPT,
    VIEW_DIFF,
    VIEW_FLAGS,
    VIEW_OUTPUT,
    VIEW_OBSERVED,
    VIEW_CHANGES,
    VIEW_INFO,
    /* Pages, which are about the gate. */
    VIEW_WELCOME,
    VIEW_HELP,
    VIEW_STANDING,
    VIEW_HIDDEN,
    VIEW_NOTICES,
    VIEW_SESSIONS,
    VIEW_COUNT,

    VIEW_FIRST_TAB = VIEW_SCRIPT,
    VIEW_LAST_TAB = VIEW_INFO,
};

struct view {
    const char *title;
    void (*build)(struct console *console, struct document *document);

    /* The rest may be left out. */
    bool (*applies)(const struct detail *detail);
    const char *absence; /* why it does not */
    /* The index is a pane with an entry for each of the document's marks. */
    const char *index_title;
    void (*draw_entry)(const struct console *console, struct pen *pen, size_t index);
    bool points_at_mark;
    bool beside_output;
    bool follows_end; /* once scrolled there, as its text grows */
    void (*on_open)(struct console *console);
    void (*on_drawn)(struct console *console, const struct pager *pager);
};

extern const struct view view_script, view_diff, view_flags, view_output, view_observed,
    view_changes, view_info, view_sessions;

extern const struct view *const views[VIEW_COUNT];

bool view_applies(enum view_id view, const struct detail *detail);
/* The view that says most about a proposal as it now stands. */
enum view_id view_for(const struct detail *detail);

/* The queue pane, in queue.c. */
void queue_pane_draw(struct console *console, struct area area);
/* The proposal on a row of that pane, or NULL. */
const struct row *queue_pane_row(const struct console *console, int row);
/* In sessions.c: their pane, and a few words on them for the screen's lower border. */
void sessions_pane_draw(struct console *console, struct area area);
void sessions_status_draw(struct console *console, struct pen pen);

/* Live output, in run.c. It is text and styles with no lines. True if its start had to go. */
bool output_append(struct document *output, unsigned style, const struct buffer *data, size_t kept);
void output_add_lines(struct document *document, const struct document *styled, size_t at,
                      bool with_margin);
/* The end of the selection's, for a small pane. */
void output_tail_build(const struct console *console, struct document *document);

/* Lines that head several views, in info.c. The state is nothing while it waits for approval. */
void info_add_state(struct document *document, const struct console *console);
/* What the queue calls the commands that it lists. */
struct titles info_titles(const struct console *console);
/* The brief facts: who asks, why, and whatever is not at its default. */
void info_add_heading(struct document *document, const struct story *story, bool only_grants);
/* With a caption for what follows, or NULL. */
void info_end_heading(struct document *document, const char *caption);
/* The gate's present sandbox. */
void info_add_sandbox(struct document *document, const struct summary *summary);
