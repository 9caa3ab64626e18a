#include "tui/console/screen.h"

#include <string.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "tui/console/actions.h"
#include "tui/console/selection.h"
#include "tui/console/widgets/row_list.h"
#include "tui/console/widgets/terminal.h"
#include "tui/phrase.h"

enum { POSITION_WIDTH = 28, LEAST_STATUS = 28 }; /* in the lower border */
enum { LEAST_TITLE = 22, LEAST_PATH = 16 };      /* columns, before what is beside them gives way */

/* What the sandbox allows the selected proposal, or else any. The caller frees it. */
static char *describe_bounds(const struct console *console)
{
    const struct story *story = &console->selection.detail.story;
    const struct limits *limits = console->selection.loaded && !story->is_gathered
                                      ? &story->proposed.limits
                                      : &console->summary.sandbox.limits;
    bool is_asking = story->status == STATUS_PENDING;
    size_t hosts = is_asking ? story->proposed.hosts.count
                             : story_vote(story, QUESTION_RUN)->hosts.count;
    const char *dot = theme_sign(SIGN_DOT);
    return text_format("  %s%s %s %s %s %s  ", hosts > 0 && is_asking ? "asks for " : "",
                       hosts > 0 ? phrase_count(hosts, "host").text : "no network", dot,
                       size_label(limits->memory).text, dot, duration_label(limits->timeout).text);
}

static void draw_header(const struct console *console, struct pen pen)
{
    const char *dot = theme_sign(SIGN_DOT);
    size_t waiting = row_list_count(&console->queue, SECTION_WAITING);
    size_t running = row_list_count(&console->queue, SECTION_RUNNING);
    size_t queued = 0;
    list_each (row, &console->queue)
        queued += row->queued;
    size_t unread = console->notices.count - console->notices_read;
    pen_write(&pen, STYLE_ACCENT, " signoff  ");
    pen_write_last(&pen, waiting ? STYLE_CAUTION : STYLE_FAINT, " %zu waiting ", waiting);
    if (queued > 0)
        pen_write_last(&pen, STYLE_FAINT, " %zu queued %s", queued, dot);
    if (running > queued)
        pen_write_last(&pen, STYLE_CYAN, " %zu running %s", running - queued, dot);
    if (unread > 0)
        pen_write_last(&pen, STYLE_DANGER, " ! %s %s", phrase_count(unread, "notice").text, dot);
    OWNED_MEMORY char *bounds = describe_bounds(console);
    if (pen_room(&pen) >= columns_in(bounds) + LEAST_PATH)
        pen_write_last(&pen, STYLE_FAINT, "%s", bounds);
    const char *workspace = console->summary.sandbox.workspace;
    OWNED_MEMORY char *place = phrase_path(workspace ? workspace : "no workspace");
    pen_write_path(&pen, workspace ? STYLE_BOLD : STYLE_FAINT, place);
}

/* The line under the header; empty while every setting is the default. */
static void build_modes(const struct summary *summary, struct document *document)
{
    list_each (mode, &summary->modes) {
        if (mode == summary->modes.items)
            document_line(document, LINE_PROSE);
        else
            document_write(document, STYLE_FAINT, " %s ", theme_sign(SIGN_DOT));
        document_write(document, STYLE_YELLOW, "%s", *mode);
    }
}

/* A list shows the focus by the bar on its current row; the text has no such row. */
static unsigned title_style(const struct console *console, enum pane pane)
{
    if (console_focus(console) != pane)
        return STYLE_BOLD;
    return pane == PANE_TEXT ? STYLE_ACCENT | STYLE_REVERSE : STYLE_ACCENT;
}

/* From the right. The letter that opens each view is underlined. */
static void draw_tab(struct pen *pen, enum view_id view, bool is_current)
{
    const char *title = views[view]->title;
    const char *letter = strchr(title, actions_key_of_view(view));
    unsigned style = is_current ? STYLE_BOLD : STYLE_FAINT;
    pen_write_last(pen, style, "%s%s", letter + 1, is_current ? "]" : " ");
    pen_write_last(pen, style | STYLE_UNDERLINE, "%c", *letter);
    pen_write_last(pen, style, "%s%.*s", is_current ? "[" : " ", (int)(letter - title), title);
}

static void draw_tabs(const struct selection *selection, struct pen *pen)
{
    int width = 0;
    for (enum view_id view = VIEW_FIRST_TAB; view <= VIEW_LAST_TAB; view++)
        width += view_applies(view, &selection->detail) ? columns_in(views[view]->title) + 2 : 0;
    bool all_fit = width + LEAST_TITLE <= pen_room(pen);
    for (enum view_id view = VIEW_LAST_TAB; view >= VIEW_FIRST_TAB; view--)
        if (view == selection->view || (all_fit && view_applies(view, &selection->detail)))
            draw_tab(pen, view, view == selection->view);
}

static void draw_selection_title(const struct console *console, struct pen *pen)
{
    const struct detail *detail = &console->selection.detail;
    const struct proposed *proposed = &detail->story.proposed;
    draw_tabs(&console->selection, pen);
    if (selection_is_outdated(console))
        pen_write_last(pen, STYLE_CAUTION, " newer changes: R shows them ");
    pen_write(pen, title_style(console, PANE_TEXT), " %s ", proposed->name);
    if (detail->story.is_gathered)
        return;
    OWNED_BUFFER struct buffer more = {0};
    buffer_format(&more, " %s%s ", language_names[proposed->language],
                  proposed->guessed ? " (a guess)" : "");
    if (detail->revision > 1)
        buffer_format(&more, "%s revision %d ", theme_sign(SIGN_DOT), (int)detail->revision);
    pen_add(pen, proposed->guessed ? STYLE_YELLOW : STYLE_PLAIN, more.data, more.size);
}

static void draw_scrollbar(const struct pager *pager, struct area area)
{
    size_t height = (size_t)area.height;
    size_t length = MAX(height * height / pager->rows.count, 1);
    size_t first = (height - length) * pager_top_row(pager) / (pager->rows.count - height);
    for (size_t row = first; row < first + length; row++) {
        struct pen pen = pen_at((struct area){area.top, area.left + area.width, 1, 1}, (int)row);
        pen_fill(&pen, STYLE_PLAIN, theme_sign(SIGN_THUMB));
    }
}

static void draw_position(const struct pager *pager, struct area area, const char *what)
{
    struct pen pen = layout_footer_pen(area);
    size_t top = pager_top_row(pager);
    size_t bottom = MIN(top + (size_t)area.height, pager->rows.count);
    if (pager->rows.count > 0)
        pen_write_last(&pen, bottom < pager->rows.count ? STYLE_BOLD : STYLE_FAINT,
                       " %s%srows %zu-%zu/%zu ", what, *what ? " " : "", top + 1, bottom,
                       pager->rows.count);
    if (pager->rows.count > (size_t)area.height)
        draw_scrollbar(pager, area);
}

static void draw_text_title(struct console *console, struct area area)
{
    const char *title = views[console_view(console)]->title;
    bool is_tab = console_view(console) <= VIEW_LAST_TAB;
    struct pen pen = layout_title_pen(area);
    if (console->page == VIEW_SESSIONS && console->sessions.cursor.session)
        pen_write(&pen, title_style(console, PANE_TEXT), " Output of %s ",
                  console->sessions.cursor.session);
    else if (!is_tab)
        pen_write(&pen, title_style(console, PANE_TEXT), " %s ", title);
    else if (console->selection.loaded)
        draw_selection_title(console, &pen);
    draw_position(console_pager(console), area, is_tab ? title : "");
}

static void draw_hint(struct pen *pen, const char *key, const char *label)
{
    if (columns_in(key) + columns_in(label) + 3 > pen_room(pen))
        return;
    pen_write(pen, STYLE_ACCENT, " %s", key);
    pen_write(pen, STYLE_PLAIN, " %s ", label);
}

static void draw_choices(const struct dialog *dialog, struct pen *pen)
{
    for (size_t i = 0; i < MOST_CHOICES && dialog->choices[i].key; i++)
        draw_hint(pen, (char[]){(char)dialog->choices[i].key, '\0'}, dialog->choices[i].label);
    draw_hint(pen, "n", "go back");
}

static void draw_intent(const struct console *console, struct pen *pen)
{
    const struct key_action *action = console->intent.action;
    int key = console->intent.stroke.key;
    const char *what = !action        ? dialog_choice(&console->dialog, key)->label
                       : action->hint ? action->hint
                                      : action->help;
    pen_write(pen, STYLE_CAUTION | STYLE_REVERSE, " %c %s%s ", key, what, theme_sign(SIGN_MORE));
    draw_hint(pen, "Esc", "cancel");
}

static void draw_hints(const struct console *console, struct pen pen)
{
    if (console->guard.due_at && (console->intent.action || console->dialog.title)) {
        draw_intent(console, &pen);
        return;
    }
    if (console->dialog.title) {
        draw_choices(&console->dialog, &pen);
        return;
    }
    if (console->layout.panes[PANE_TEXT].height == 0) {
        pen_write(&pen, STYLE_CAUTION, "Too small");
        return;
    }
    struct pen last = pen_split(&pen, columns_in(" ? help "));
    draw_hint(&last, "?", "help");
    unsigned situation = actions_situation(console);
    for (const struct key_action *action = actions; action->run; action++)
        if (action->hint && actions_find(action->keys[0], situation) == action)
            draw_hint(&pen, action->label, action->hint);
}

enum { MOST_MODE_ROWS = 3, MOST_MESSAGE_ROWS = 4 };

static bool is_ready(const struct console *console)
{
    return console_view(console) > VIEW_LAST_TAB || console->selection.loaded;
}

static void build_documents(struct console *console)
{
    const struct view *view = views[console_view(console)];
    struct document document = {0};
    if (!console->modes.is_built) {
        build_modes(&console->summary, &document);
        pager_replace(&console->modes, &document);
    }
    if (!is_ready(console)) {
        if (console->selection.failure)
            document_say(&document, STYLE_DANGER, "%s", console->selection.failure);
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
    bool has_sessions = console->page == VIEW_SESSIONS;
    bool is_crowded_out = console->zoomed || has_sessions ||
                          (console->page && !console->layout.side_by_side);
    return (struct layout_wishes){
        .queue = has_queue && !is_crowded_out ? (int)MAX(console_listed(console)->count, 1) : 0,
        .sessions = has_sessions && !console->zoomed ? (int)console->sessions.lines.count : 0,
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

static void draw_queue(struct console *console, struct area area)
{
    queue_pane_draw(console, area);
    const struct rows *rows = console_listed(console);
    const struct row *row = row_list_find(rows, console->selection.id);
    struct pen pen = layout_title_pen(area);
    if (row)
        pen_write_last(&pen, STYLE_FAINT, " %td/%zu ", row - rows->items + 1, rows->count);
    const char *query = console->history_query;
    pen_write(&pen, title_style(console, PANE_QUEUE), " %s%s%s ", query ? "History" : "Queue",
              query && *query ? ": " : "", query ? query : "");
}

static void draw_sessions(struct console *console, struct area area)
{
    sessions_pane_draw(console, area);
    struct pen pen = layout_title_pen(area);
    pen_write_last(&pen, STYLE_FAINT, " %zu/%zu ", console->sessions.current + 1,
                   console->sessions.lines.count);
    pen_write(&pen, title_style(console, PANE_SESSIONS), " Sessions ");
}

static void draw_index(struct console *console, struct area area)
{
    const struct pager *pager = console_pager(console);
    size_t *first = &console->scroll[PANE_INDEX];
    size_t count = pager->document.marks.count;
    layout_scroll_list(first, pager->mark, count, area.height);
    for (size_t index = *first; index < count && index < *first + (size_t)area.height; index++) {
        struct pen entry = pen_at(area, (int)(index - *first));
        pen_start_entry(&entry, index == pager->mark, console_focus(console) == PANE_INDEX);
        views[console_view(console)]->draw_entry(console, &entry, index);
    }
    struct pen pen = layout_title_pen(area);
    pen_write(&pen, title_style(console, PANE_INDEX), " %s ",
              views[console_view(console)]->index_title);
    pen_write(&pen, STYLE_FAINT, " %zu/%zu ", pager->mark + 1, pager->document.marks.count);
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
    draw_text_title(console, area);
}

static void draw_output(struct console *console, struct area area)
{
    pager_draw(&console->output_tail, layout_padded(area), NULL);
    struct pen pen = layout_title_pen(area);
    pen_write(&pen, STYLE_BOLD, " Output ");
}

static void draw_dialog(struct console *console, struct area area)
{
    struct dialog *dialog = &console->dialog;
    pager_draw(&dialog->pager, layout_padded(area), NULL);
    dialog->read_through |= pager_shows(&dialog->pager, dialog->pager.document.text.size);
    struct pen pen = layout_title_pen(area);
    pen_write(&pen, STYLE_CAUTION | STYLE_REVERSE, " %s ", console->dialog.title);
    if ((size_t)area.height < console->dialog.pager.rows.count)
        draw_position(&console->dialog.pager, area, "");
}

static void draw_panes(struct console *console)
{
    static void (*const painters[PANE_COUNT])(struct console *, struct area) = {
        [PANE_QUEUE] = draw_queue,   [PANE_INDEX] = draw_index,   [PANE_TEXT] = draw_text,
        [PANE_OUTPUT] = draw_output, [PANE_DIALOG] = draw_dialog, [PANE_SESSIONS] = draw_sessions,
    };
    layout_draw_borders(&console->layout, console_focus(console));
    for (enum pane pane = 0; pane < PANE_COUNT; pane++)
        if (console->layout.panes[pane].height > 0)
            painters[pane](console, console->layout.panes[pane]);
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
    draw_header(console, pen_at((struct area){0, 0, 1, COLS}, 0));
    draw_abridged(&console->modes, modes_area(console));
    draw_panes(console);
    int room = MAX(COLS - 4 - POSITION_WIDTH, MIN(COLS - 4, LEAST_STATUS));
    int border = console->layout.panes[PANE_TEXT].height > 0 ? room : 0;
    sessions_status_draw(console,
                         pen_at((struct area){message_area(console).top - 1, 2, 1, border}, 0));
    draw_abridged(&console->message, message_area(console));
    struct pen foot = pen_at((struct area){0, 0, LINES, COLS}, LINES - 1);
    if (console->prompt.label)
        (void)move(LINES - 1, prompt_draw(&console->prompt, &foot));
    else
        draw_hints(console, foot);
    curs_set(console->prompt.label != NULL);
    refresh();

    struct selection *selection = &console->selection;
    bool is_visible = !console->page && console->layout.panes[PANE_TEXT].height > 0;
    if (selection->loaded && is_visible && !selection->shown) {
        selection->shown = true;
        guard_shown(&console->guard, clock_steady() + take(selection->settling));
    }
}
