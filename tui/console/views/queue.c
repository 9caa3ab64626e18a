/* The list of proposals: a column under headings, or a table where it is a strip. */
#include <sys/param.h>

#include "tui/console/state.h"
#include "tui/console/widgets/row_list.h"
#include "tui/phrase.h"

enum { OUTCOME_WIDTH = 11, FLAGS_WIDTH = 10, AGENT_WIDTH = 13, TABLE_FROM = 60 };

static const char *const headings[] = {"Waiting", "Running", "Done"};

struct queue_line {
    const struct row *row; /* or else */
    const char *heading;
};

struct queue_lines {
    struct queue_line *items;
    size_t count;
};

static struct queue_lines list_entries(const struct console *console)
{
    const struct rows *rows = console_listed(console);
    struct queue_lines entries = {0};
    list_each (row, rows) {
        enum queue_section section = row_section(row);
        bool is_first = row == rows->items || row_section(row - 1) != section;
        if (console->layout.side_by_side && is_first && row > rows->items)
            list_add(&entries)->heading = "";
        if (console->layout.side_by_side && is_first)
            list_add(&entries)->heading = headings[section];
        list_add(&entries)->row = row;
    }
    return entries;
}

static bool went_well(const struct row *row)
{
    return row->status == STATUS_DONE && (row->exit_code == 0 || row->kind == ENTRY_CHANGES) &&
           (row->changes_status == CHANGES_NONE || row->changes_status == CHANGES_KEPT);
}

static void draw_badge(struct pen pen, const struct row *row)
{
    if (row->status == STATUS_PENDING)
        pen_write(&pen, theme_severity(row->severity), "%s", theme_badge(row->severity));
    else if (row_section(row) == SECTION_WAITING)
        pen_write(&pen, STYLE_MAGENTA | STYLE_BOLD, "HELD");
    else if (row->queued)
        pen_write(&pen, STYLE_FAINT, "NEXT");
    else if (row_section(row) == SECTION_RUNNING)
        pen_write(&pen, STYLE_CYAN, "RUN");
    else if (went_well(row))
        pen_write(&pen, STYLE_GREEN, "%s", theme_sign(SIGN_GOOD));
    else
        pen_write(&pen, STYLE_RED, "%s", theme_sign(SIGN_BAD));
}

/* From the right. The name runs on into those that are empty. */
static void draw_columns(struct pen *pen, const struct row *row)
{
    if (row->flag_count == 0 && !row->agent)
        return;
    struct pen flags = pen_split(pen, FLAGS_WIDTH);
    if (row->flag_count > 0)
        pen_write_last(&flags, STYLE_FAINT, "%s", phrase_count(row->flag_count, "flag").text);
    if (row->agent) {
        struct pen agent = pen_split(pen, MIN(pen_room(pen) / 3, AGENT_WIDTH));
        pen_write(&agent, STYLE_FAINT, " %s", row->agent);
    }
}

static void draw_row(struct pen *pen, const struct row *row)
{
    bool is_table = pen_room(pen) >= TABLE_FROM;
    draw_badge(pen_column(pen, 5), row);
    pen_write_last(pen, STYLE_FAINT, " %*s", is_table ? OUTCOME_WIDTH : 0,
                   phrase_outcome(row).text);
    if (is_table)
        draw_columns(pen, row);
    if (row->alert_count > 0)
        pen_write_last(pen, STYLE_DANGER, " ALERT ");
    pen_write(pen, STYLE_PLAIN, "%s", row->name);
}

static bool is_selected(const struct console *console, const struct queue_line *entry)
{
    return entry->row && text_equal(entry->row->id, console->selection.id);
}

void queue_pane_draw(struct console *console, struct area area)
{
    struct queue_lines entries = list_entries(console);
    size_t *first = &console->scroll[PANE_QUEUE];
    size_t current = 0;
    list_each (entry, &entries)
        if (is_selected(console, entry))
            current = (size_t)(entry - entries.items);
    layout_scroll_list(first, current, entries.count, area.height);
    for (int line = 0; line < area.height && *first + (size_t)line < entries.count; line++) {
        const struct queue_line *entry = &entries.items[*first + (size_t)line];
        struct pen pen = pen_at(area, line);
        if (!entry->row) {
            pen_write(&pen, STYLE_FAINT, " %s", entry->heading);
            continue;
        }
        pen_start_entry(&pen, is_selected(console, entry), console_focus(console) == PANE_QUEUE);
        draw_row(&pen, entry->row);
    }
    free(entries.items);
}

const struct row *queue_pane_row(const struct console *console, int row)
{
    struct queue_lines entries = list_entries(console);
    size_t index = console->scroll[PANE_QUEUE] + (size_t)row;
    const struct row *found = index < entries.count ? entries.items[index].row : NULL;
    free(entries.items);
    return found;
}
