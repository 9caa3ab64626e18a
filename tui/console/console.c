#include "tui/console/console.h"

#include <signal.h>

#include "engine/base/clock.h"
#include "tui/console/editor.h"
#include "tui/console/errand.h"
#include "tui/console/keys.h"
#include "tui/console/news.h"
#include "tui/console/phrase.h"
#include "tui/console/row_list.h"
#include "tui/console/screen.h"
#include "tui/console/shelf.h"
#include "tui/console/subject.h"
#include "tui/console/terminal.h"

enum {
    LOADING_DELAY_MS = 4, /* most proposals load sooner, and so appear without a blank frame */
    RUNNING_TICK_MS = 1000,
    NOTICES_KEPT = 200,
};

void console_repaint(struct console *console, int64_t delay)
{
    int64_t due = clock_steady() + delay;
    if (console->paint_due && console->paint_due <= due)
        return;
    console->paint_due = due;
    timer_start(console->paint_timer, delay);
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
    if (take(console->bell_due))
        beep();
    if (row_list_count(&console->queue, SECTION_RUNNING) > 0)
        console_repaint(console, RUNNING_TICK_MS);
}

void console_say(struct console *console, unsigned style, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    struct document document = {0};
    document_say(&document, style, "%s", text);
    pager_replace(&console->message, &document);
}

void console_notice(struct console *console, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    struct strings *notices = &console->notices;
    if (notices->count == NOTICES_KEPT) {
        free(notices->items[0]);
        list_remove(notices, 0);
        console->notices_read -= console->notices_read > 0;
    }
    strings_add_owned(notices, text_format("%s  %s", phrase_time(clock_now()).text, text));
    console->pagers[VIEW_NOTICES].is_built = false;
    console_say(console, STYLE_CAUTION, "%s", text);
}

void console_leave(struct console *console)
{
    console->leaving = true;
    loop_stop(console->loop);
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
    if (console->fetching && !console->subject.loaded)
        console_repaint(console, LOADING_DELAY_MS);
    else
        paint(console); /* before the next key, which may answer a question that this one asked */
}

static void watch_keyboard(struct console *console)
{
    console->keyboard = watch_new(console->loop, STDIN_FILENO, POLLIN, on_keys, console);
}

/* What is on screen after an absence is new to the eye, and live output may have been dropped. */
static void catch_up(struct console *console)
{
    console->subject.shown = false;
    subject_refresh(console);
    console_repaint(console, 0);
}

void console_step_aside(struct console *console)
{
    watch_free(take(console->keyboard));
    terminal_release();
}

void console_step_back(struct console *console)
{
    if (console->lost.text[0]) {
        console_leave(console);
        return;
    }
    terminal_reclaim();
    watch_keyboard(console);
    catch_up(console);
}

void console_suspend(struct console *console, bool whole_job)
{
    console->guard.due_at = 0; /* a key must not act on its owner's return */
    terminal_suspend(whole_job);
    catch_up(console);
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
    console_suspend(console, false);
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

static void on_watching(const struct errand *errand, struct control_reply *answer, UNUSED int file)
{
    news_begin(errand->console, answer);
}

static void on_turned_away(const struct errand *errand, const char *why)
{
    error_format(&errand->console->lost, "%s", why);
    console_leave(errand->console);
}

static void serve_operator(struct console *console)
{
    errand_send(console, &(struct control_request){OPERATION_WATCH},
                (struct errand){.on_done = on_watching, .on_refused = on_turned_away});
    watch_keyboard(console);
    loop_run(console->loop);
    watch_free(take(console->keyboard));
    terminal_close();
    editor_abandon(console);
}

static bool take_leave(struct console *console, struct error *error)
{
    OWNED_CONTROL_REPLY struct control_reply answer = {0};
    if (control_client_ask(console->link, &(struct control_request){OPERATION_QUIT}, &answer, NULL,
                           error)) {
        print_line(stdout, "checkpoint %s", answer.text);
        return true;
    }
    for (size_t i = console->notices_read; i < console->notices.count; i++)
        print_line(stderr, "%s", console->notices.items[i]);
    return error_set(error, "%s; whatever was waiting will be there when the gate starts again",
                     console->lost.text[0] ? console->lost.text : answer.error);
}

static void console_free(struct console *console)
{
    console->leaving = true;
    subject_select(console, NULL);
    shelf_drop(console, NULL);
    control_client_free(console->link);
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
    console.link = control_client_new(
        loop, socket, &(struct control_client_events){news_hear, on_lost, &console});
    console.paint_timer = timer_new(loop, paint, &console);
    console.intent_timer = timer_new(loop, keys_end_wait, &console);
    if (!route_signals(&console, error) || !terminal_open(error))
        return false;
    serve_operator(&console);
    return take_leave(&console, error);
}
