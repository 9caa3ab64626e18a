#include "tui/console/console.h"

#include <signal.h>

#include "tui/console/editor.h"
#include "tui/console/keys.h"
#include "tui/console/screen.h"
#include "tui/console/selection.h"
#include "tui/console/sessions.h"
#include "tui/console/state.h"
#include "tui/console/widgets/row_list.h"
#include "tui/console/widgets/terminal.h"
#include "tui/phrase.h"

enum {
    LOADING_DELAY_MS = 4, /* most proposals load sooner, and so appear without a blank frame */
    RUNNING_TICK_MS = 1000,
    EVENT_DELAY_MS = 30, /* a flood of events is drawn this often */
};

static bool is_occupied(const struct console *console)
{
    return console->dialog.title || console->prompt.label || console->editor ||
           console->history_query || console->browsing;
}

static void paint(void *context)
{
    struct console *console = context;
    console->paint_due = 0;
    timer_stop(console->paint_timer);
    if (!terminal_is_ours() || console->leaving)
        return;
    terminal_set_title(row_list_count(&console->queue, SECTION_WAITING));
    screen_draw(console);
    if (!is_occupied(console))
        selection_age(console);
    if (take(console->bell_due))
        beep();
    if (row_list_count(&console->queue, SECTION_RUNNING) > 0)
        console_repaint(console, RUNNING_TICK_MS);
}

static void on_keys(void *context, int events)
{
    struct console *console = context;
    if (events & (POLLHUP | POLLERR)) {
        console_leave(console);
        return;
    }
    struct keystrokes strokes = {0};
    terminal_read(&strokes);
    list_each (stroke, &strokes)
        if (terminal_is_ours() && !console->leaving)
            keys_take(console, stroke);
    free(strokes.items);
    if (console->fetching && !console->selection.loaded)
        console_repaint(console, LOADING_DELAY_MS);
    else
        paint(console); /* before the next key, which may answer a question that this one asked */
}

static void take_summary(struct console *console, struct summary *summary)
{
    schema_free(&summary_schema, &console->summary);
    console->summary = take(*summary);
    console->modes.is_built = false;
    console->pagers[VIEW_WELCOME].is_built = false;
    console->selection.pagers[VIEW_INFO].is_built = false;
    if (console->page && views[console->page]->on_open)
        views[console->page]->on_open(console);
}

/* After a decision: the run that this console started, if it is held by now, or else the next. */
static void move_on(struct console *console, const struct row *decided)
{
    const struct row *next = row_list_find(&console->queue, console->last_approved);
    if (!next || row_section(next) != SECTION_WAITING)
        next = row_list_next_waiting(&console->queue, decided->proposed_at);
    else
        free(take(console->last_approved));
    console->selection.followed = false;
    if (!next || is_occupied(console) || (row_is_growing(next) && decided->kind == ENTRY_CHANGES))
        return; /* which would put what was just left out, ticked, under the same key */
    if (decided->kind == ENTRY_SCRIPT && decided->status != STATUS_REJECTED &&
        decided->changes_status == CHANGES_NONE && decided->alert_count == 0)
        console_say(console, decided->exit_code ? STYLE_CAUTION : STYLE_GREEN, "%s is over: %s.",
                    decided->name, phrase_outcome(decided).text);
    selection_select(console, next->id);
}

static void follow_selection(struct console *console, const struct row *row)
{
    bool is_over = row_section(row) == SECTION_DONE && row->changes_status != CHANGES_CONFLICT;
    if (console->selection.followed && is_over)
        move_on(console, row);
    if (text_equal(row->id, console->selection.id))
        selection_follow(console, row);
}

/* An arrival is selected only when there was nothing else to decide, and nothing being read. */
static void consider_arrival(struct console *console, const struct row *row, bool arrives)
{
    bool is_only = arrives;
    list_each (other, &console->queue)
        is_only &= other == row || row_section(other) != SECTION_WAITING ||
                   (row_is_growing(other) && !row_is_growing(row));
    const struct row *selected = row_list_find(&console->queue, console->selection.id);
    bool can_wait = row_is_growing(row) && selected &&
                    (selected->kind == ENTRY_CHANGES || row_section(selected) != SECTION_DONE);
    bool is_reading = is_occupied(console) || console->selection.followed || can_wait;
    if (console->history_query || (console->selection.id && (!is_only || is_reading)))
        return;
    if (arrives && console->notices_read == console->notices.count)
        pager_free(&console->message); /* which would seem to be about the arrival */
    selection_select(console, row->id);
}

static void take_row(struct console *console, struct row *fresh)
{
    const struct row *old = row_list_find(&console->queue, fresh->id);
    bool arrives = row_section(fresh) == SECTION_WAITING &&
                   (!old || row_section(old) != SECTION_WAITING);
    bool alerts = fresh->alert_count > (old ? old->alert_count : 0);
    if (row_list_find(&console->history, fresh->id)) {
        struct row copy;
        schema_copy(&row_schema, &copy, fresh);
        row_list_put(&console->history, &copy);
    }
    if (!row_is_growing(fresh))
        selection_forget(console, fresh->id);
    OWNED_MEMORY char *id = text_copy(fresh->id);
    row_list_put(&console->queue, fresh);
    const struct row *row = row_list_find(&console->queue, id);
    if (alerts)
        console_notice(console, "ALERT on %s: its observed view (b) says what it did.", row->name);
    console->bell_due |= (arrives && !row_is_growing(row)) || alerts;
    if (text_equal(id, console->selection.id))
        follow_selection(console, row);
    else
        consider_arrival(console, row, arrives);
    row_list_trim(&console->queue, console->selection.id);
}

static void on_watching(const struct console_request *sent)
{
    struct console *console = sent->console;
    take_summary(console, &sent->reply->summary);
    row_list_fill(&console->queue, &sent->reply->rows);
    sessions_load(console);
    if (console->queue.count > 0 && row_section(console->queue.items) != SECTION_DONE)
        selection_select(console, console->queue.items->id);
}

static void on_event(void *context, struct control_event *event)
{
    struct console *console = context;
    sessions_hear(console, event);
    switch (event->kind) {
    case CONTROL_ROW:
        take_row(console, &event->row);
        break;
    case CONTROL_OUTPUT:
        if (text_equal(event->id, console->selection.id))
            selection_add_output(console, &event->data, event->is_stderr);
        else if (console->page != VIEW_SESSIONS)
            return;
        break;
    case CONTROL_SESSION_OUTPUT:
        if (console->page != VIEW_SESSIONS)
            return;
        break;
    case CONTROL_SESSION:
    case CONTROL_SESSION_END:
        break;
    case CONTROL_SUMMARY:
        take_summary(console, &event->summary);
        break;
    case CONTROL_NOTICE:
        console_notice(console, "%s", event->text);
        break;
    }
    console_repaint(console, EVENT_DELAY_MS);
}

static void on_lost(void *context, const struct error *error)
{
    struct console *console = context;
    console->lost = *error;
    if (!console->editor) /* which has the terminal, and perhaps unsaved work */
        console_leave(console);
}

static void on_end_signal(void *console)
{
    console_leave(console);
}

/* The terminal sends these to the editor and the console alike. */
static void on_interrupt(void *context)
{
    struct console *console = context;
    if (!console->editor)
        console_leave(console);
}

static void on_stop_signal(void *console)
{
    keys_suspend(console, false);
}

static void on_resize(void *console)
{
    terminal_resized();
    console_repaint(console, 0);
}

static bool route_signals(struct console *console, struct error *error)
{
    static const struct {
        int signal;
        loop_handler *handler;
    } routes[] = {
        {SIGTERM, on_end_signal}, {SIGHUP, on_end_signal},   {SIGINT, on_interrupt},
        {SIGQUIT, on_interrupt},  {SIGTSTP, on_stop_signal}, {SIGWINCH, on_resize},
    };
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (!loop_on_signal(console->loop, routes[i].signal, routes[i].handler, console, error))
            return false;
    return true;
}

static void on_watch_refused(const struct console_request *sent, const char *why)
{
    error_format(&sent->console->lost, "%s", why);
    console_leave(sent->console);
}

static void serve_operator(struct console *console)
{
    console_send(console, &(struct control_request){OPERATION_WATCH},
                 (struct console_request){.on_done = on_watching, .on_refused = on_watch_refused});
    console->keyboard = watch_new(console->loop, STDIN_FILENO, POLLIN, on_keys, console);
    loop_run(console->loop);
    watch_free(take(console->keyboard));
    terminal_close();
    editor_abandon(console);
}

static bool quit_engine(struct console *console, struct error *error)
{
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    if (control_client_ask(console->client, &(struct control_request){OPERATION_QUIT}, &reply, NULL,
                           error)) {
        print_line(stdout, "checkpoint %s", reply.text);
        return true;
    }
    for (size_t i = console->notices_read; i < console->notices.count; i++)
        print_line(stderr, "%s", console->notices.items[i]);
    return error_set(error, "%s; whatever was waiting will be there when the gate starts again",
                     console->lost.text[0] ? console->lost.text : reply.error);
}

static void console_free(struct console *console)
{
    console->leaving = true;
    selection_select(console, NULL);
    selection_forget(console, NULL);
    control_client_free(console->client);
    dialog_close(&console->dialog);
    prompt_close(&console->prompt);
    for (enum view_id view = 0; view < VIEW_COUNT; view++)
        pager_free(&console->pagers[view]);
    pager_free(&console->modes);
    pager_free(&console->message);
    schema_free(&summary_schema, &console->summary);
    schema_free_list(&row_schema, &console->queue);
    schema_free_list(&row_schema, &console->history);
    schema_free_list(&standing_schema, &console->standing);
    session_panel_free(&console->sessions);
    free(console->asked.session);
    free(console->offered.session);
    strings_free(&console->to_expose);
    strings_free(&console->hidden);
    strings_free(&console->notices);
    free(console->history_query);
    free(console->last_approved);
    free(console->last_kept);
    free(console->reason);
    free(console->sought);
    timer_free(console->paint_timer);
    timer_free(console->intent_timer);
    loop_free(console->loop);
}

bool console_run(int socket, struct error *error)
{
    struct loop *loop = loop_new(error);
    if (!loop) {
        close(socket);
        return false;
    }
    OWNED(console_free) struct console console = {.loop = loop};
    console.client = control_client_new(
        loop, socket, &(struct control_client_events){on_event, on_lost, &console});
    console.paint_timer = timer_new(loop, paint, &console);
    console.intent_timer = timer_new(loop, keys_end_wait, &console);
    if (!route_signals(&console, error) || !terminal_open(error))
        return false;
    serve_operator(&console);
    return quit_engine(&console, error);
}
