/* The keys, from the table of actions. */
#include "tui/console/actions.h"

static void build(UNUSED struct console *console, struct document *document)
{
    for (const struct action *action = actions; action->run; action++) {
        if (action->section)
            document_heading(document, action->section);
        if (!action->help)
            continue;
        document_say(document, STYLE_ACCENT, "  %-11s", action->label);
        document_hang(document);
        document_write(document, STYLE_PLAIN, "%s", action->help);
    }
}

const struct view view_help = {.title = "Help", .build = build};
