/* Searching the text in view, and the history. */
#include "tui/console/move.h"

#include "tui/console/errand.h"
#include "tui/console/row_list.h"
#include "tui/console/subject.h"

void move_match(struct console *console, int direction)
{
    if (pager_search(console_pager(console), console->sought, direction))
        return;
    console_say(console, STYLE_CAUTION, "No \"%s\" in this view; H searches the history.",
                console->sought);
    free(take(console->sought));
}

static bool on_sought(struct console *console, const char *text)
{
    text_replace(&console->sought, *text ? text : NULL);
    console_pager(console)->match = 0;
    if (console->sought)
        move_match(console, 1);
    return true;
}

void move_search(struct console *console, UNUSED int unused)
{
    prompt_open(console, text_copy("Search:"), "find", on_sought);
}

static void on_found(const struct errand *errand, struct control_reply *answer, UNUSED int file)
{
    struct console *console = errand->console;
    if (answer->rows.count == 0) {
        console_say(console, STYLE_CAUTION, "Nothing in the history holds \"%s\".", errand->text);
        return;
    }
    text_replace(&console->history_query, errand->text);
    row_list_fill(&console->history, &answer->rows);
    console->page = VIEW_NONE;
    console->focus = PANE_QUEUE;
    console->zoomed = false;
    subject_select(console, console->history.items->id);
}

static bool on_query(struct console *console, const char *text)
{
    char *query = text_copy(text);
    errand_send(console, &(struct control_request){OPERATION_SEARCH, .text = query},
                (struct errand){.on_done = on_found, .text = query});
    return true;
}

void move_history(struct console *console, UNUSED int unused)
{
    prompt_open(console, text_copy("Search the history:"), "find", on_query);
}

void move_out_of_history(struct console *console)
{
    const struct rows *queue = &console->queue;
    free(take(console->history_query));
    schema_free_list(&row_schema, &console->history);
    subject_select(console, queue->count > 0 ? queue->items->id : NULL);
}
