#include "tui/console/sessions.h"

#include <inttypes.h>
#include <string.h>

#include "engine/base/clock.h"
#include "tui/console/widgets/row_list.h"
#include "tui/phrase.h"

enum { OUTPUT_KEPT = 64 << 10, PROCESSES_LISTED = 4, SESSIONS_LISTED = 4 };

static const char *shown_session(const struct console *console)
{
    return console->sessions.cursor.session;
}

/* After a change to the panel, which showed the output of `before`. */
static void follow_panel(struct console *console, const char *before)
{
    if (!text_equal(before, shown_session(console)))
        pager_free(&console->pagers[VIEW_SESSIONS]);
    if (console->dialog.is_about_session &&
        !session_panel_line(&console->sessions, &console->asked)) {
        dialog_close(&console->dialog);
        console_say(console, STYLE_CAUTION, "It has ended, so the question has lapsed.");
    }
}

void sessions_move_to(struct console *console, size_t line)
{
    OWNED_MEMORY char *before = text_copy(shown_session(console));
    session_panel_go_to(&console->sessions, line);
    follow_panel(console, before);
}

static void add_output(struct console *console, struct watched_session *session, unsigned style,
                       const struct buffer *data)
{
    if (!session)
        return;
    output_append(&session->output, style, data, OUTPUT_KEPT);
    if (text_equal(session->row.id, shown_session(console)))
        console->pagers[VIEW_SESSIONS].is_built = false;
}

/* The first listing has what was printed before this console came. */
static void on_listed(const struct console_request *sent)
{
    struct console *console = sent->console;
    OWNED_MEMORY char *before = text_copy(shown_session(console));
    list_each (row, &sent->reply->sessions) {
        OWNED_BUFFER struct buffer output = take(row->output);
        struct watched_session *session = session_panel_put(&console->sessions, row);
        if (sent->index && output.size > 0) {
            document_free(&session->output);
            add_output(console, session, STYLE_PLAIN, &output);
        }
    }
    follow_panel(console, before);
}

void sessions_load(struct console *console)
{
    bool is_first = console->sessions_listed_at == 0;
    console->sessions_listed_at = clock_steady();
    console_send(console, &(struct control_request){OPERATION_SESSIONS},
                 (struct console_request){.on_done = on_listed, .index = is_first});
}

static bool is_running(const struct row *row)
{
    return row && row->status == STATUS_RUNNING && !row->queued;
}

/* As a terminal would show it, before its output. */
static void echo_command(struct console *console, struct watched_session *session,
                         const struct row *row)
{
    if (!session)
        return;
    const struct buffer *text = &session->output.text;
    OWNED_BUFFER struct buffer line = {0};
    buffer_format(&line, "%s%.*s\n",
                  text->size > 0 && text->data[text->size - 1] != '\n' ? "\n" : "",
                  (int)strcspn(row->name, "\n"), row->name);
    add_output(console, session, STYLE_COMMAND, &line);
}

/* A session's first command may be heard of before the session is. */
static void take_session(struct console *console, struct session_row *fresh)
{
    bool is_new = !session_panel_find(&console->sessions, fresh->id);
    struct watched_session *session = session_panel_put(&console->sessions, fresh);
    list_each (row, &console->queue)
        if (is_new && is_running(row) && session_panel_of(&console->sessions, row) == session)
            echo_command(console, session, row);
}

void sessions_hear(struct console *console, struct control_event *event)
{
    struct session_panel *panel = &console->sessions;
    OWNED_MEMORY char *before = text_copy(shown_session(console));
    unsigned style = event->is_stderr ? STYLE_RED : STYLE_PLAIN;
    switch (event->kind) {
    case CONTROL_ROW:
        if (is_running(&event->row) && !is_running(row_list_find(&console->queue, event->row.id)))
            echo_command(console, session_panel_of(panel, &event->row), &event->row);
        return;
    case CONTROL_OUTPUT:
        add_output(console, session_panel_of(panel, row_list_find(&console->queue, event->id)),
                   style, &event->data);
        return;
    case CONTROL_SESSION_OUTPUT:
        add_output(console, session_panel_find(panel, event->id), style, &event->data);
        return;
    case CONTROL_SESSION:
        take_session(console, &event->session);
        break;
    case CONTROL_SESSION_END:
        session_panel_remove(panel, event->id);
        break;
    default:
        return;
    }
    follow_panel(console, before);
}

const struct session_line *sessions_offer(const struct console *console)
{
    bool is_on_page = console->page == VIEW_SESSIONS;
    return is_on_page || !console->page ? session_panel_offer(&console->sessions, is_on_page)
                                        : NULL;
}

void sessions_note_offered(struct console *console, const struct session_line *offer)
{
    if (session_place_is(&console->offered, offer))
        return;
    session_place_set(&console->offered, offer);
    console->offered_at = clock_steady();
}

static void on_forwarded(const struct console_request *sent)
{
    console_say(sent->console, STYLE_GREEN, "Port %zu of %s is at 127.0.0.1:%" PRId64, sent->index,
                sent->text, sent->reply->count);
}

/* A script decides what listens, so it must not be able to slip another port under the key. */
void sessions_forward(struct console *console, UNUSED int unused)
{
    const struct session_place *place = &console->offered;
    if (!place->session || !session_place_is(place, sessions_offer(console)) ||
        console->intent.stroke.time - console->offered_at < GUARD_SETTLE_MS) {
        console_say(console, STYLE_CAUTION, "Ignored F: that port had only just appeared.");
        return;
    }
    struct label port = phrase("%" PRId64, place->port);
    console_send(console,
                 &(struct control_request){OPERATION_FORWARD, place->session, .text = port.text},
                 (struct console_request){.on_done = on_forwarded,
                                          .text = text_copy(place->session),
                                          .index = (size_t)place->port});
}

/* The question is about this line, wherever the cursor goes, and lapses with it. */
static void confirm(struct console *console, const struct session_line *line, char *title,
                    struct document *text, struct choice choice)
{
    session_place_set(&console->asked, line);
    console_confirm(console, title, text, choice);
    console->dialog.is_about_selection = false;
    console->dialog.is_about_session = true;
}

static void stop_process(struct console *console, UNUSED int unused)
{
    const struct session_place *place = &console->asked;
    console_send(
        console, &(struct control_request){OPERATION_KILL, place->session, .pid = place->pid},
        (struct console_request){text_format("Told process %" PRId64 " to stop.", place->pid)});
}

void sessions_stop_process(struct console *console, UNUSED int unused)
{
    const struct session_line *line = session_panel_current(&console->sessions);
    const struct session_process *process = line->part.process;
    struct document text = {0};
    document_field(&text, STYLE_FAINT, "Command");
    document_write(&text, STYLE_PLAIN, "%s", process->command_line ?: "");
    document_say(&text, STYLE_PLAIN, "It gets SIGTERM, and SIGKILL if you stop it again.");
    confirm(console, &(struct session_line){line->session, {process}},
            text_format("Stop process %" PRId64 " of %s?", process->pid, line->session->row.id),
            &text, (struct choice){.label = "stop it", stop_process});
}

static void end(struct console *console, UNUSED int unused)
{
    char *id = console->asked.session;
    console_send(console, &(struct control_request){OPERATION_END, id},
                 (struct console_request){text_format("Ended the session %s.", id)});
}

static void add_processes(struct document *text, const struct session_status *status, size_t most)
{
    enum { BYTES_SHOWN = 70 };
    for (size_t i = 0; i < status->processes.count && i < most; i++) {
        const char *command = status->processes.items[i].command_line ?: "";
        size_t size = 0;
        while (command[size] && size < BYTES_SHOWN)
            size += render_glyph(command + size, strlen(command + size)).size;
        document_item(text, STYLE_FAINT, "  ", "");
        document_write(text, STYLE_PLAIN, "%.*s%s", (int)size, command,
                       command[size] ? theme_sign(SIGN_MORE) : "");
    }
    if (status->processes.count > most)
        document_write(text, STYLE_FAINT, " and %zu more", status->processes.count - most);
}

void sessions_end(struct console *console, UNUSED int unused)
{
    struct watched_session *session = session_panel_current(&console->sessions)->session;
    const struct session_row *row = &session->row;
    struct document text = {0};
    if (row->status.processes.count > 0)
        document_say(&text, STYLE_DANGER, "All that it runs will be stopped:");
    add_processes(&text, &row->status, PROCESSES_LISTED);
    document_say(&text, STYLE_PLAIN, "Its HOME, /tmp and forwarded ports go.");
    if (row->unkept > 0)
        document_write(&text, STYLE_PLAIN, " Its changes still wait for you.");
    confirm(console, &(struct session_line){session}, text_format("End the session %s?", row->id),
            &text, (struct choice){.label = "end it", end});
}

void sessions_add_farewell(const struct console *console, struct document *text)
{
    size_t busy = 0;
    size_t listed = 0;
    list_each (session, &console->sessions) {
        const struct session_status *status = &session->row.status;
        busy += status->processes.count > 0;
        if (status->processes.count == 0 || listed == SESSIONS_LISTED)
            continue;
        listed++;
        document_say(text, STYLE_DANGER, "The session %s will end, and with it:", session->row.id);
        add_processes(text, status, PROCESSES_LISTED / 2);
    }
    if (busy > listed)
        document_say(text, STYLE_DANGER, "So will %s with processes.",
                     phrase_count(busy - listed, "more session").text);
    if (console->sessions.count > busy)
        document_say(text, STYLE_PLAIN, "%s will end, with HOME and /tmp.",
                     phrase_count(console->sessions.count - busy, "idle session").text);
}
