/* Alerts, refused input and trouble in the engine since the console opened, newest first. */
#include "tui/console/state.h"

static void build(struct console *console, struct document *document)
{
    const struct strings *notices = &console->notices;
    for (size_t index = notices->count; index-- > 0;)
        document_item(document, index >= console->notices_read ? STYLE_YELLOW : STYLE_PLAIN,
                      theme_sign(SIGN_DOT), notices->items[index]);
    if (notices->count == 0)
        document_say(document, STYLE_PLAIN, "There have been none.");
    console->notices_read = notices->count;
}

const struct view view_notices = {.title = "Notices", .build = build};
