/* The files in the workspace that scripts do not see. */
#include "tui/console/errand.h"

static void build(struct console *console, struct document *document)
{
    if (!console->summary.workspace)
        document_say(document, STYLE_PLAIN,
                     "There is no workspace: scripts see only their inputs.");
    else if (console->hidden.count == 0)
        document_say(document, STYLE_PLAIN, "Nothing in the workspace is hidden.");
    else
        document_say(document, STYLE_FAINT,
                     "Scripts cannot see these; --hide and --show adjust that.");
    list_each (path, &console->hidden)
        document_item(document, STYLE_PLAIN, " ", *path);
}

static void on_hidden(const struct errand *errand, struct control_reply *answer, UNUSED int file)
{
    struct console *console = errand->console;
    strings_free(&console->hidden);
    console->hidden = take(answer->paths);
    console->pagers[VIEW_HIDDEN].is_built = false;
}

static void load(struct console *console)
{
    errand_send(console, &(struct control_request){OPERATION_HIDDEN},
                (struct errand){.on_done = on_hidden});
}

const struct view view_hidden = {.title = "Hidden files", .build = build, .on_open = load};
