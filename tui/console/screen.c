#include "tui/console/screen.h"

#include <sys/param.h>

#include "engine/base/clock.h"
#include "tui/console/bars.h"
#include "tui/console/terminal.h"

enum { MOST_MODE_ROWS = 3, MOST_MESSAGE_ROWS = 4 };

static bool is_ready(const struct console *console)
{
    return console_view(console) > VIEW_LAST_TAB || console->subject.loaded;
}

static void build_documents(struct console *console)
{
    const struct view *view = views[console_view(console)];
    struct document document = {0};
    if (!console->modes.is_built) {
        bars_build_modes(&console->summary, &document);
        pager_replace(&console->modes, &document);
    }
    if (!is_ready(console)) {
        if (console->subject.failure)
            document_say(&document, STYLE_DANGER, "%s", console->subject.failure);
        pager_replace(console_pager(console), &document);
        return;
    }
    if (!console_pager(console)->is_built) {
        view->build(console, &document);
        pager_replace(console_pager(console), &document);
    }
    if (view->beside_output && !console->output_tail.is_built) {
        output_tail_build(console, &document);
        pager_replace(&console->output_tail, &document);
        console->output_tail.at_end = true;
    }
}

static struct area modes_area(struct console *console)
{
    int rows = pager_wrap(&console->modes, COLS - 2);
    return (struct area){1, 1, MIN(MIN(rows, MOST_MODE_ROWS), LINES / 8), COLS - 2};
}

static struct area message_area(struct console *console)
{
    int rows = MIN(pager_wrap(&console->message, COLS - 2), MIN(MOST_MESSAGE_ROWS, LINES / 4));
    return (struct area){LINES - 1 - rows, 1, rows, COLS - 2};
}

static struct layout_wishes wishes_of(struct console *console)
{
    const struct view *view = views[console_view(console)];
    bool has_queue = console_listed(console)->count > 0 || console->history_query;
    bool is_crowded_out = console->zoomed || (console->page && !console->layout.side_by_side);
    return (struct layout_wishes){
        .queue = has_queue && !is_crowded_out ? (int)MAX(console_listed(console)->count, 1) : 0,
        .index = view->draw_entry ? (int)console_pager(console)->document.marks.count : 0,
        .output = view->beside_output ? pager_wrap(&console->output_tail, COLS / 3) : 0,
        .dialog = pager_wrap(&console->dialog.pager, COLS - 4),
    };
}

/* Flags stand under their lines too, so their index gives way if all the text then fits. */
static struct layout plan(struct console *console, struct area screen)
{
    struct layout_wishes wishes = wishes_of(console);
    struct layout layout = layout_plan(screen, wishes);
    struct area text = layout_padded(layout.panes[PANE_TEXT]);
    int index_rows = layout.panes[PANE_INDEX].height;
    if (index_rows == 0 || views[console_view(console)]->beside_output)
        return layout;
    int excess = pager_wrap(console_pager(console), text.width) - text.height;
    wishes.index = excess > 0 && excess <= index_rows + 1 ? 0 : wishes.index;
    return layout_plan(screen, wishes);
}

void screen_arrange(struct console *console)
{
    build_documents(console);
    struct area modes = modes_area(console);
    struct area message = message_area(console);
    int top = modes.top + modes.height;
    console->layout = plan(console, (struct area){top, 0, message.top - top, COLS});
    const struct area *panes = console->layout.panes;
    pager_fit(&console->modes, modes);
    pager_fit(&console->message, message);
    pager_fit(&console->dialog.pager, layout_padded(panes[PANE_DIALOG]));
    pager_fit(&console->output_tail, layout_padded(panes[PANE_OUTPUT]));
    if (panes[PANE_TEXT].height > 0)
        pager_fit(console_pager(console), layout_padded(panes[PANE_TEXT]));
}

void screen_scroll_list(size_t *first, size_t current, size_t count, int height)
{
    size_t rows = (size_t)MAX(height, 1);
    size_t margin = rows > 2 ? 1 : 0;
    *first = MIN(*first, current - MIN(current, margin));
    *first = MAX(*first + rows, current + margin + 1) - rows;
    *first = MIN(*first, count - MIN(count, rows));
}

void screen_start_entry(struct pen *pen, bool is_current, bool has_focus)
{
    if (is_current)
        pen->extra = has_focus ? STYLE_CYAN | STYLE_REVERSE : STYLE_BOLD;
    struct pen bar = *pen;
    pen_fill(&bar, STYLE_PLAIN, " ");
    pen_write(pen, STYLE_ACCENT, "%s ", is_current ? theme_sign(SIGN_POINTER) : " ");
    pen->end--;
}

static void draw_index(struct console *console, struct area area)
{
    const struct pager *pager = console_pager(console);
    size_t *first = &console->scroll[PANE_INDEX];
    size_t count = pager->document.marks.count;
    screen_scroll_list(first, pager->mark, count, area.height);
    for (size_t index = *first; index < count && index < *first + (size_t)area.height; index++) {
        struct pen pen = pen_at(area, (int)(index - *first));
        screen_start_entry(&pen, index == pager->mark, console_focus(console) == PANE_INDEX);
        views[console_view(console)]->draw_entry(console, &pen, index);
    }
}

static void point_at_mark(const struct pager *pager, struct area area)
{
    if (pager->document.marks.count == 0)
        return;
    size_t place = pager->document.marks.items[pager->mark].start;
    if (!pager_shows(pager, place))
        return;
    struct pen pen = pen_at(area, (int)(pager_row_at(pager, place) - pager_top_row(pager)));
    pen_write(&pen, STYLE_ACCENT, "%s", theme_sign(SIGN_POINTER));
}

static void draw_text(struct console *console, struct area area)
{
    const struct view *view = views[console_view(console)];
    const struct pager *pager = console_pager(console);
    pager_draw(pager, layout_padded(area), console->sought);
    if (view->points_at_mark)
        point_at_mark(pager, area);
    if (view->on_drawn && is_ready(console))
        view->on_drawn(console, pager);
}

static void draw_output(struct console *console, struct area area)
{
    pager_draw(&console->output_tail, layout_padded(area), NULL);
}

static void draw_dialog(struct console *console, struct area area)
{
    struct dialog *dialog = &console->dialog;
    pager_draw(&dialog->pager, layout_padded(area), NULL);
    dialog->read_through |= pager_shows(&dialog->pager, dialog->pager.document.text.size);
}

static void draw_panes(struct console *console)
{
    static void (*const painters[PANE_COUNT])(struct console *, struct area) = {
        [PANE_QUEUE] = queue_pane_draw, [PANE_INDEX] = draw_index,   [PANE_TEXT] = draw_text,
        [PANE_OUTPUT] = draw_output,    [PANE_DIALOG] = draw_dialog,
    };
    layout_draw_borders(&console->layout, console_focus(console));
    for (enum pane pane = 0; pane < PANE_COUNT; pane++)
        if (console->layout.panes[pane].height > 0)
            painters[pane](console, console->layout.panes[pane]);
    bars_draw_titles(console);
}

/* For what has no scrollbar: a sign in the right margin says that there is more. */
static void draw_abridged(const struct pager *pager, struct area area)
{
    pager_draw(pager, area, NULL);
    struct pen margin = pen_at((struct area){area.top, COLS - 1, 1, 1}, area.height - 1);
    if (area.height > 0 && pager->rows.count > (size_t)area.height)
        pen_write(&margin, STYLE_CAUTION, "%s", theme_sign(SIGN_MORE));
}

void screen_draw(struct console *console)
{
    screen_arrange(console);
    theme_use(STYLE_PLAIN);
    erase();
    bars_draw_header(console, pen_at((struct area){0, 0, 1, COLS}, 0));
    draw_abridged(&console->modes, modes_area(console));
    draw_panes(console);
    draw_abridged(&console->message, message_area(console));
    struct pen foot = pen_at((struct area){0, 0, LINES, COLS}, LINES - 1);
    if (console->prompt.label)
        (void)move(LINES - 1, prompt_draw(&console->prompt, &foot));
    else
        bars_draw_hints(console, foot);
    curs_set(console->prompt.label != NULL);
    refresh();

    struct subject *subject = &console->subject;
    bool is_visible = !console->page && console->layout.panes[PANE_TEXT].height > 0;
    if (subject->loaded && is_visible && !subject->shown) {
        subject->shown = true;
        guard_shown(&console->guard, clock_steady());
    }
}
