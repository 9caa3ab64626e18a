#include "tui/console/state.h"

#include "engine/base/clock.h"
#include "tui/phrase.h"

enum { NOTICES_KEPT = 200 };

void console_repaint(struct console *console, int64_t delay)
{
    int64_t due = clock_steady() + delay;
    if (console->paint_due && console->paint_due <= due)
        return;
    console->paint_due = due;
    timer_start(console->paint_timer, delay);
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

void dialog_close(struct dialog *dialog)
{
    free(dialog->title);
    pager_free(&dialog->pager);
    *dialog = (struct dialog){0};
}

void console_ask(struct console *console, char *title, struct document *text,
                 const struct choice *choices)
{
    struct dialog *dialog = &console->dialog;
    dialog_close(dialog);
    dialog->title = title;
    dialog->is_about_selection = true;
    pager_replace(&dialog->pager, text);
    for (size_t i = 0; i < MOST_CHOICES && choices[i].key; i++)
        dialog->choices[i] = choices[i];
}

void console_confirm(struct console *console, char *title, struct document *text,
                     struct choice choice)
{
    choice.key = 'y';
    console_ask(console, title, text, (struct choice[]){choice, {0}});
}

const struct choice *dialog_choice(const struct dialog *dialog, int key)
{
    for (size_t i = 0; i < MOST_CHOICES; i++)
        if (dialog->choices[i].key == key)
            return &dialog->choices[i];
    return NULL;
}

void console_prompt(struct console *console, const char *label, const char *verb,
                    prompt_handler *on_enter)
{
    prompt_close(&console->prompt);
    console->prompt = (struct prompt){label, verb, on_enter, console->serial};
}

static void on_reply(void *context, struct control_reply *reply, int file)
{
    OWNED_MEMORY struct console_request *sent = context;
    struct console *console = sent->console;
    sent->reply = reply;
    sent->file = file;
    if (!reply->error && sent->success)
        console_say(console, STYLE_GREEN, "%s", sent->success);
    if (!reply->error && sent->on_done)
        sent->on_done(sent);
    else if (reply->error && sent->on_refused)
        sent->on_refused(sent, reply->error);
    else if (reply->error)
        console_say(console, STYLE_DANGER, "%s", reply->error);
    free(sent->success);
    free(sent->text);
    console_repaint(console, 0);
}

void console_send(struct console *console, const struct control_request *request,
                  struct console_request handling)
{
    struct console_request *sent = NEW(struct console_request);
    *sent = handling;
    sent->console = console;
    sent->serial = console->serial;
    control_client_send(console->client, request, on_reply, sent);
}
