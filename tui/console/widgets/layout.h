/* Where the panes go. Neighbours share the border between them. */
#pragma once

#include "tui/console/widgets/pen.h"

enum pane {
    PANE_QUEUE,
    PANE_TEXT,
    PANE_INDEX,
    PANE_SESSIONS,
    PANE_OUTPUT,
    PANE_DIALOG,
    PANE_COUNT
};

struct layout {
    struct area panes[PANE_COUNT]; /* inside their borders; with no height if absent */
    bool side_by_side;             /* the queue is left of the text, rather than above it */
};

/* The rows that each would like. */
struct layout_wishes {
    int queue;
    int sessions;
    int index;
    int output;
    int dialog;
};

struct layout layout_plan(struct area screen, struct layout_wishes wishes);
/* An area less a blank column at each side. */
struct area layout_padded(struct area area);
void layout_draw_borders(const struct layout *layout, enum pane focus);
/* Pens for the words in a pane's upper and lower border. */
struct pen layout_title_pen(struct area pane);
struct pen layout_footer_pen(struct area pane);
/* Moves *first the least that brings an entry of a list into view. */
void layout_scroll_list(size_t *first, size_t current, size_t count, int height);
