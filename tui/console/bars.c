#include "tui/console/bars.h"

#include <string.h>
#include <sys/param.h>

#include "tui/console/actions.h"
#include "tui/console/phrase.h"
#include "tui/console/row_list.h"
#include "tui/console/subject.h"

enum { LEAST_TITLE = 22, LEAST_PATH = 16 }; /* columns, before what is beside them gives way */

/* What the sandbox allows the selected proposal, or else any. The caller frees it. */
static char *describe_bounds(const struct console *console)
{
    const struct story *story = &console->subject.detail.story;
    const struct limits *limits = console->subject.loaded ? &story->proposed.limits
                                                          : &console->summary.limits;
    bool is_asking = story->status == STATUS_PENDING;
    size_t hosts = is_asking ? story->proposed.hosts.count
                             : story_vote(story, QUESTION_RUN)->hosts.count;
    const char *dot = theme_sign(SIGN_DOT);
    return text_format("  %s%s %s %s %s %s  ", hosts > 0 && is_asking ? "asks for " : "",
                       hosts > 0 ? phrase_count(hosts, "host").text : "no network", dot,
                       size_label(limits->memory).text, dot, duration_label(limits->timeout).text);
}

void bars_draw_header(const struct console *console, struct pen pen)
{
    const char *dot = theme_sign(SIGN_DOT);
    size_t waiting = row_list_count(&console->queue, SECTION_WAITING);
    size_t running = row_list_count(&console->queue, SECTION_RUNNING);
    size_t unread = console->notices.count - console->notices_read;
    pen_write(&pen, STYLE_ACCENT, " signoff  ");
    pen_write_last(&pen, waiting ? STYLE_CAUTION : STYLE_FAINT, " %zu waiting ", waiting);
    if (running > 0)
        pen_write_last(&pen, STYLE_CYAN, " %zu running %s", running, dot);
    if (unread > 0)
        pen_write_last(&pen, STYLE_DANGER, " ! %s %s", phrase_count(unread, "notice").text, dot);
    OWNED_MEMORY char *bounds = describe_bounds(console);
    if (pen_room(&pen) >= columns_in(bounds) + LEAST_PATH)
        pen_write_last(&pen, STYLE_FAINT, "%s", bounds);
    const char *workspace = console->summary.workspace;
    OWNED_MEMORY char *place = phrase_path(workspace ? workspace : "no workspace");
    pen_write_path(&pen, workspace ? STYLE_BOLD : STYLE_FAINT, place);
}

void bars_build_modes(const struct summary *summary, struct document *document)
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

static void draw_tabs(const struct subject *subject, struct pen *pen)
{
    int width = 0;
    for (enum view_id view = VIEW_FIRST_TAB; view <= VIEW_LAST_TAB; view++)
        width += view_applies(view, &subject->detail) ? columns_in(views[view]->title) + 2 : 0;
    bool all_fit = width + LEAST_TITLE <= pen_room(pen);
    for (enum view_id view = VIEW_LAST_TAB; view >= VIEW_FIRST_TAB; view--)
        if (view == subject->view || (all_fit && view_applies(view, &subject->detail)))
            draw_tab(pen, view, view == subject->view);
}

static void draw_subject_title(const struct console *console, struct pen *pen)
{
    const struct detail *detail = &console->subject.detail;
    const struct proposed *proposed = &detail->story.proposed;
    draw_tabs(&console->subject, pen);
    pen_write(pen, title_style(console, PANE_TEXT), " %s ", proposed->name);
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
    if (!is_tab)
        pen_write(&pen, title_style(console, PANE_TEXT), " %s ", title);
    else if (console->subject.loaded)
        draw_subject_title(console, &pen);
    draw_position(console_pager(console), area, is_tab ? title : "");
}

static void draw_queue_title(struct console *console, struct area area)
{
    const struct rows *rows = console_listed(console);
    const struct row *row = row_list_find(rows, console->subject.id);
    struct pen pen = layout_title_pen(area);
    if (row)
        pen_write_last(&pen, STYLE_FAINT, " %td/%zu ", row - rows->items + 1, rows->count);
    const char *query = console->history_query;
    pen_write(&pen, title_style(console, PANE_QUEUE), " %s%s%s ", query ? "History" : "Queue",
              query && *query ? ": " : "", query ? query : "");
}

static void draw_index_title(struct console *console, struct area area)
{
    const struct pager *pager = console_pager(console);
    struct pen pen = layout_title_pen(area);
    pen_write(&pen, title_style(console, PANE_INDEX), " %s ",
              views[console_view(console)]->index_title);
    pen_write(&pen, STYLE_FAINT, " %zu/%zu ", pager->mark + 1, pager->document.marks.count);
}

static void draw_output_title(UNUSED struct console *console, struct area area)
{
    struct pen pen = layout_title_pen(area);
    pen_write(&pen, STYLE_BOLD, " Output ");
}

static void draw_dialog_title(struct console *console, struct area area)
{
    struct pen pen = layout_title_pen(area);
    pen_write(&pen, STYLE_CAUTION | STYLE_REVERSE, " %s ", console->dialog.title);
    if ((size_t)area.height < console->dialog.pager.rows.count)
        draw_position(&console->dialog.pager, area, "");
}

void bars_draw_titles(struct console *console)
{
    static void (*const painters[PANE_COUNT])(struct console *, struct area) = {
        [PANE_QUEUE] = draw_queue_title,   [PANE_INDEX] = draw_index_title,
        [PANE_TEXT] = draw_text_title,     [PANE_OUTPUT] = draw_output_title,
        [PANE_DIALOG] = draw_dialog_title,
    };
    for (enum pane pane = 0; pane < PANE_COUNT; pane++)
        if (console->layout.panes[pane].height > 0)
            painters[pane](console, console->layout.panes[pane]);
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
    const struct action *action = console->intent.action;
    int key = console->intent.stroke.key;
    const char *what = !action        ? dialog_choice(&console->dialog, key)->label
                       : action->hint ? action->hint
                                      : action->help;
    pen_write(pen, STYLE_CAUTION | STYLE_REVERSE, " %c %s%s ", key, what, theme_sign(SIGN_MORE));
    draw_hint(pen, "Esc", "cancel");
}

void bars_draw_hints(const struct console *console, struct pen pen)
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
    for (const struct action *action = actions; action->run; action++)
        if (action->hint && actions_find(action->keys[0], situation) == action)
            draw_hint(&pen, action->label, action->hint);
}
