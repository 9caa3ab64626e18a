#include "tui/console/move.h"

#include <limits.h>
#include <sys/param.h>

#include "tui/console/row_list.h"
#include "tui/console/subject.h"
#include "tui/console/terminal.h"

enum { WHEEL_ROWS = 3, ALL_THE_WAY = INT_MAX / 2 };

static size_t step_within(long index, int steps, size_t count)
{
    return (size_t)MAX(MIN(index + steps, (long)count - 1), 0);
}

static void move_in_queue(struct console *console, int steps)
{
    const struct rows *rows = console_listed(console);
    const struct row *row = row_list_find(rows, console->subject.id);
    if (rows->count > 0)
        subject_select(
            console, rows->items[step_within(row ? row - rows->items : -1, steps, rows->count)].id);
}

static void move_in_index(struct console *console, int steps)
{
    struct pager *pager = console_pager(console);
    pager_go_to_mark(pager, step_within((long)pager->mark, steps, pager->document.marks.count));
}

static void move_in(struct console *console, enum pane pane, int steps)
{
    /* With only one proposal there is nothing else that j and k could mean but its text. */
    if (pane == PANE_QUEUE && (console_listed(console)->count > 1 || !console->subject.id))
        move_in_queue(console, steps);
    else if (pane == PANE_INDEX || console->page == VIEW_STANDING)
        move_in_index(console, steps);
    else
        move_text(console, steps);
}

void move_line(struct console *console, int direction)
{
    move_in(console, console_focus(console), direction);
}

void move_end(struct console *console, int direction)
{
    move_in(console, console_focus(console), direction * ALL_THE_WAY);
}

void move_focus(struct console *console, int direction)
{
    int pane = (int)console_focus(console) + direction;
    if (pane >= PANE_QUEUE && pane <= PANE_INDEX && console->layout.panes[pane].height > 0)
        console->focus = (enum pane)pane;
}

void move_to_waiting(struct console *console, UNUSED int unused)
{
    console->focus = PANE_QUEUE;
    subject_select(console, row_list_next_waiting(&console->queue, 0)->id);
}

void move_to_text(struct console *console, UNUSED int unused)
{
    if (console->subject.id)
        console->focus = PANE_TEXT;
}

void move_text(struct console *console, int rows)
{
    struct pager *pager = console_pager(console);
    pager_scroll(pager, rows);
    pager->at_end = console_view(console) == VIEW_OUTPUT && rows > 0 &&
                    pager_shows(pager, pager->document.text.size);
}

void move_page(struct console *console, int halves)
{
    move_text(console, MAX(console_pager(console)->height - 1, 2) * halves / 2);
}

void move_text_end(struct console *console, int direction)
{
    move_text(console, direction * ALL_THE_WAY);
}

void move_mark(struct console *console, int direction)
{
    struct pager *pager = console_pager(console);
    size_t count = pager->document.marks.count;
    if (count == 0) {
        console_say(console, STYLE_CAUTION, "There is nothing here to jump to; / searches.");
        return;
    }
    size_t start = pager->document.marks.items[pager->mark].start;
    bool is_ahead = !pager_shows(pager, start) &&
                    (pager_row_at(pager, start) > pager_top_row(pager)) == (direction > 0);
    size_t steps = is_ahead ? 0 : direction > 0 ? 1 : count - 1;
    pager_go_to_mark(pager, (pager->mark + steps) % count);
}

static enum pane pane_under_mouse(const struct console *console)
{
    for (enum pane pane = PANE_QUEUE; pane <= PANE_INDEX; pane++)
        if (area_holds(console->layout.panes[pane], console->stroke.row, console->stroke.column))
            return pane;
    return PANE_TEXT;
}

void move_wheel(struct console *console, int direction)
{
    enum pane pane = pane_under_mouse(console);
    move_in(console, pane, direction * (pane == PANE_TEXT ? WHEEL_ROWS : 1));
}

void move_click(struct console *console, UNUSED int unused)
{
    enum pane pane = pane_under_mouse(console);
    int offset = console->stroke.row - console->layout.panes[pane].top;
    const struct row *row = pane == PANE_QUEUE ? queue_pane_row(console, offset) : NULL;
    if (pane == PANE_TEXT)
        return; /* as likely as not, the click only raised the window */
    console->focus = pane;
    if (pane == PANE_INDEX)
        pager_go_to_mark(console_pager(console), console->scroll[pane] + (size_t)offset);
    if (row) {
        console->page = VIEW_NONE;
        subject_select(console, row->id);
    }
}

void move_tab(struct console *console, int direction)
{
    struct subject *subject = &console->subject;
    int count = VIEW_LAST_TAB - VIEW_FIRST_TAB + 1;
    do {
        int tab = (int)subject->view - VIEW_FIRST_TAB;
        subject->view = (enum view_id)(VIEW_FIRST_TAB + (tab + count + direction) % count);
    } while (!view_applies(subject->view, &subject->detail));
}

void move_to_view(struct console *console, int view)
{
    if (console->subject.loaded && view_applies((enum view_id)view, &console->subject.detail)) {
        console->subject.view = (enum view_id)view;
        console->page = VIEW_NONE;
        return;
    }
    if (!guard_is_typing(&console->guard, console->stroke.time))
        console_say(console, STYLE_CAUTION, "%s",
                    console->subject.loaded ? views[view]->absence : "No proposal is selected.");
}

void move_to_page(struct console *console, int view)
{
    console->page = console->page == (enum view_id)view ? VIEW_NONE : (enum view_id)view;
    pager_free(&console->pagers[view]);
    if (console->page && views[view]->on_open) {
        console->pagers[view].is_built = true; /* blank until the engine answers */
        views[view]->on_open(console);
    }
}

void move_zoom(struct console *console, UNUSED int unused)
{
    console->zoomed = !console->zoomed;
}

void move_back(struct console *console, UNUSED int unused)
{
    if (console->sought)
        free(take(console->sought));
    else if (console->page)
        console->page = VIEW_NONE;
    else if (console->zoomed)
        console->zoomed = false;
    else if (console->focus != PANE_QUEUE)
        console->focus = PANE_QUEUE;
    else if (console->history_query)
        move_out_of_history(console);
    console->browsing = console->focus != PANE_QUEUE;
}

void move_redraw(UNUSED struct console *console, UNUSED int unused)
{
    terminal_resized();
}
