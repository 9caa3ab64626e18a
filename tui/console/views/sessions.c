/* The sessions: a pane of their processes and ports, one's live output, and a line of status. */
#include <inttypes.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "tui/console/sessions.h"
#include "tui/phrase.h"

enum { PID_WIDTH = 7, USAGE_FROM = 50, LEAST_NAME = 12, MEASURE_EVERY_MS = 2000 };

static void draw_session(struct pen *pen, const struct session_row *session)
{
    OWNED_MEMORY char *state = phrase_session(session);
    if (pen_room(pen) > columns_in(state) + LEAST_NAME)
        pen_write_last(pen, session->commands > 0 ? STYLE_CYAN : STYLE_FAINT, " %s", state);
    pen_write(pen, STYLE_BOLD, "%s", session->id);
    if (session->agent)
        pen_write(pen, STYLE_FAINT, "  %s", session->agent);
}

static void draw_process(struct pen *pen, const struct session_process *process, int depth)
{
    if (pen_room(pen) >= USAGE_FROM)
        pen_write_last(pen, STYLE_FAINT, " %6s %8s", size_label(process->memory).text,
                       phrase_duration(process->cpu_ms).text);
    pen_write(pen, STYLE_FAINT, "%*" PRId64 " ", PID_WIDTH, process->pid);
    pen_column(pen, 2 * depth);
    pen_write(pen, STYLE_PLAIN, "%s", process->command_line ?: "");
}

/* It has no pid in the margin, so no command line can pass for it. */
static void draw_port(struct pen *pen, const struct session_port *port, int depth)
{
    pen_column(pen, PID_WIDTH + 1 + 2 * depth);
    pen_write(pen, STYLE_YELLOW, "port %" PRId64, port->port);
    if (port->forwarded_to)
        pen_write(pen, STYLE_GREEN, " %s 127.0.0.1:%" PRId64, theme_sign(SIGN_ARROW),
                  port->forwarded_to);
    else
        pen_write(pen, STYLE_FAINT, ", not forwarded");
}

void sessions_pane_draw(struct console *console, struct area area)
{
    const struct session_panel *panel = &console->sessions;
    size_t *first = &console->scroll[PANE_SESSIONS];
    layout_scroll_list(first, panel->current, panel->lines.count, area.height);
    for (size_t index = *first; index < MIN(panel->lines.count, *first + (size_t)area.height);
         index++) {
        const struct session_line *line = &panel->lines.items[index];
        struct pen pen = pen_at(area, (int)(index - *first));
        pen_start_entry(&pen, index == panel->current, console_focus(console) == PANE_SESSIONS);
        if (line->part.port)
            draw_port(&pen, line->part.port, line->part.depth);
        else if (line->part.process)
            draw_process(&pen, line->part.process, line->part.depth);
        else
            draw_session(&pen, &line->session->row);
    }
}

static const struct row *being_copied(const struct rows *queue)
{
    list_each (row, queue)
        if (row->copied_files > 0)
            return row;
    return NULL;
}

void sessions_status_draw(struct console *console, struct pen pen)
{
    enum { LEAST_FOR_OFFER = 22 }; /* columns that hold the whole number of the port */
    const struct session_panel *panel = &console->sessions;
    const struct row *copied = being_copied(&console->queue);
    bool is_shown = !console->dialog.title && pen_room(&pen) >= LEAST_FOR_OFFER;
    const struct session_line *offer = is_shown ? sessions_offer(console) : NULL;
    sessions_note_offered(console, offer);
    if (!is_shown)
        return;
    if (copied && !offer) {
        pen_write(&pen, STYLE_CYAN, " copying the project: %s ",
                  phrase_count(copied->copied_files, "file").text);
        return;
    }
    if (offer) {
        pen_write(&pen, STYLE_ACCENT, " F");
        pen_write(&pen, STYLE_YELLOW, " forward port %" PRId64 " of %s ", offer->part.port->port,
                  offer->session->row.id);
    }
    struct label count = phrase_count(panel->count, "session");
    if (panel->count > 0 && console->page != VIEW_SESSIONS &&
        pen_room(&pen) > columns_in(count.text) + 4) {
        pen_write(&pen, STYLE_ACCENT, " S");
        pen_write(&pen, STYLE_PLAIN, " %s ", count.text);
    }
}

static void build(struct console *console, struct document *document)
{
    const struct session_line *line = session_panel_current(&console->sessions);
    struct pager *pager = &console->pagers[VIEW_SESSIONS];
    pager->at_end |= pager->document.lines.count == 0;
    if (line && line->session->output.text.size > 0)
        output_add_lines(document, &line->session->output, 0, true);
    else if (line)
        document_say(document, STYLE_FAINT, "No output yet.");
    else if (console->summary.sandbox.sessions)
        document_say(document, STYLE_PLAIN, "There are none. One begins with its first command.");
    else
        document_say(document, STYLE_PLAIN, "This gate has none; --sessions turns them on.");
}

/* The engine says when processes come and go, but what they use must be asked for. */
static void keep_measuring(struct console *console, UNUSED const struct pager *pager)
{
    if (console->sessions.lines.count == console->sessions.count)
        return;
    if (clock_steady() - console->sessions_listed_at >= MEASURE_EVERY_MS)
        sessions_load(console);
    console_repaint(console, MEASURE_EVERY_MS);
}

const struct view view_sessions = {
    .title = "Sessions", .build = build, .follows_end = true, .on_drawn = keep_measuring};
