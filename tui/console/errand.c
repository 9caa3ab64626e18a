#include "tui/console/errand.h"

static void on_answer(void *context, struct control_reply *answer, int file)
{
    OWNED_MEMORY struct errand *errand = context;
    struct console *console = errand->console;
    if (!answer->error && errand->success)
        console_say(console, STYLE_GREEN, "%s", errand->success);
    if (!answer->error && errand->on_done)
        errand->on_done(errand, answer, file);
    else if (answer->error && errand->on_refused)
        errand->on_refused(errand, answer->error);
    else if (answer->error)
        console_say(console, STYLE_DANGER, "%s", answer->error);
    free(errand->success);
    free(errand->text);
    console_repaint(console, 0);
}

void errand_send(struct console *console, const struct control_request *order, struct errand errand)
{
    struct errand *sent = NEW(struct errand);
    *sent = errand;
    sent->console = console;
    sent->serial = console->serial;
    control_client_send(console->link, order, on_answer, sent);
}

bool errand_is_current(const struct errand *errand)
{
    return errand->serial == errand->console->serial;
}
