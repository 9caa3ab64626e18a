#include "tui/console/actions.h"

#include <limits.h>
#include <sys/param.h>

#include "tui/console/decision.h"
#include "tui/console/editor.h"
#include "tui/console/expose.h"
#include "tui/console/selection.h"
#include "tui/console/sessions.h"
#include "tui/console/widgets/row_list.h"
#include "tui/console/widgets/terminal.h"

enum { WHEEL_ROWS = 3, ALL_THE_WAY = INT_MAX / 2 };

/* The actions from here to the table change only what is in view. A direction is 1 or -1. */

static void move_text(struct console *console, int rows)
{
    struct pager *pager = console_pager(console);
    pager_scroll(pager, rows);
    pager->at_end = views[console_view(console)]->follows_end && rows > 0 &&
                    pager_shows(pager, pager->document.text.size);
}

static size_t step_within(long index, int steps, size_t count)
{
    return (size_t)MAX(MIN(index + steps, (long)count - 1), 0);
}

static void move_in_queue(struct console *console, int steps)
{
    const struct rows *rows = console_listed(console);
    const struct row *row = row_list_find(rows, console->selection.id);
    if (rows->count > 0)
        selection_select(
            console, rows->items[step_within(row ? row - rows->items : -1, steps, rows->count)].id);
}

static void move_in_index(struct console *console, int steps)
{
    struct pager *pager = console_pager(console);
    pager_go_to_mark(pager, step_within((long)pager->mark, steps, pager->document.marks.count));
}

static void move_in(struct console *console, enum pane pane, int steps)
{
    /* With only one proposal there is nothing else that j and k could mean but its text. */
    if (pane == PANE_QUEUE && (console_listed(console)->count > 1 || !console->selection.id))
        move_in_queue(console, steps);
    else if (pane == PANE_SESSIONS)
        sessions_move_to(console, step_within((long)console->sessions.current, steps,
                                              console->sessions.lines.count));
    else if (pane == PANE_INDEX || console->page == VIEW_STANDING)
        move_in_index(console, steps);
    else
        move_text(console, steps);
}

static void move_line(struct console *console, int direction)
{
    move_in(console, console_focus(console), direction);
}

static void move_end(struct console *console, int direction)
{
    move_in(console, console_focus(console), direction * ALL_THE_WAY);
}

static void move_focus(struct console *console, int direction)
{
    int pane = (int)console_focus(console) + direction;
    if (pane >= PANE_QUEUE && pane <= PANE_INDEX && console->layout.panes[pane].height > 0)
        console->focus = (enum pane)pane;
}

static void move_to_waiting(struct console *console, UNUSED int unused)
{
    console->focus = PANE_QUEUE;
    selection_select(console, row_list_next_waiting(&console->queue, 0)->id);
}

static void move_to_text(struct console *console, UNUSED int unused)
{
    if (console->selection.id)
        console->focus = PANE_TEXT;
}

static void move_page(struct console *console, int halves)
{
    move_text(console, MAX(console_pager(console)->height - 1, 2) * halves / 2);
}

static void move_text_end(struct console *console, int direction)
{
    move_text(console, direction * ALL_THE_WAY);
}

static void move_mark(struct console *console, int direction)
{
    struct pager *pager = console_pager(console);
    size_t count = pager->document.marks.count;
    if (count == 0) {
        console_say(console, STYLE_CAUTION, "There is nothing here to jump to; / searches.");
        return;
    }
    size_t start = pager->document.marks.items[pager->mark].start;
    bool is_ahead = !pager_shows(pager, start) &&
                    (pager_row_at(pager, start) > pager_top_row(pager)) == (direction > 0);
    size_t steps = is_ahead ? 0 : direction > 0 ? 1 : count - 1;
    pager_go_to_mark(pager, (pager->mark + steps) % count);
}

static enum pane pane_under_mouse(const struct console *console)
{
    for (enum pane pane = PANE_QUEUE; pane <= PANE_SESSIONS; pane++)
        if (area_holds(console->layout.panes[pane], console->stroke.row, console->stroke.column))
            return pane;
    return PANE_TEXT;
}

static void move_wheel(struct console *console, int direction)
{
    enum pane pane = pane_under_mouse(console);
    move_in(console, pane, direction * (pane == PANE_TEXT ? WHEEL_ROWS : 1));
}

static void move_click(struct console *console, UNUSED int unused)
{
    enum pane pane = pane_under_mouse(console);
    int offset = console->stroke.row - console->layout.panes[pane].top;
    const struct row *row = pane == PANE_QUEUE ? queue_pane_row(console, offset) : NULL;
    if (pane == PANE_TEXT)
        return; /* as likely as not, the click only raised the window */
    if (pane == PANE_SESSIONS) {
        sessions_move_to(console, console->scroll[pane] + (size_t)offset);
        return;
    }
    console->focus = pane;
    if (pane == PANE_INDEX)
        pager_go_to_mark(console_pager(console), console->scroll[pane] + (size_t)offset);
    if (row) {
        console->page = VIEW_NONE;
        selection_select(console, row->id);
    }
}

static void move_tab(struct console *console, int direction)
{
    struct selection *selection = &console->selection;
    int count = VIEW_LAST_TAB - VIEW_FIRST_TAB + 1;
    do {
        int tab = (int)selection->view - VIEW_FIRST_TAB;
        selection->view = (enum view_id)(VIEW_FIRST_TAB + (tab + count + direction) % count);
    } while (!view_applies(selection->view, &selection->detail));
}

static void move_to_view(struct console *console, int view)
{
    if (console->selection.loaded && view_applies((enum view_id)view, &console->selection.detail)) {
        console->selection.view = (enum view_id)view;
        console->page = VIEW_NONE;
        return;
    }
    const char *why = !console->selection.loaded ? "No proposal is selected."
                      : console->selection.detail.story.is_gathered
                          ? "These are a draft's changes; each command has an entry of its own."
                          : views[view]->absence;
    if (!guard_is_typing(&console->guard, console->stroke.time))
        console_say(console, STYLE_CAUTION, "%s", why);
}

static void move_to_page(struct console *console, int view)
{
    console->page = console->page == (enum view_id)view ? VIEW_NONE : (enum view_id)view;
    pager_free(&console->pagers[view]);
    if (console->page && views[view]->on_open) {
        console->pagers[view].is_built = true; /* blank until the engine replies */
        views[view]->on_open(console);
    }
}

static void move_zoom(struct console *console, UNUSED int unused)
{
    console->zoomed = !console->zoomed;
}

static void move_out_of_history(struct console *console)
{
    const struct rows *queue = &console->queue;
    free(take(console->history_query));
    schema_free_list(&row_schema, &console->history);
    selection_select(console, queue->count > 0 ? queue->items->id : NULL);
}

static void move_back(struct console *console, UNUSED int unused)
{
    if (console->sought)
        free(take(console->sought));
    else if (console->page)
        console->page = VIEW_NONE;
    else if (console->zoomed)
        console->zoomed = false;
    else if (console->focus != PANE_QUEUE)
        console->focus = PANE_QUEUE;
    else if (console->history_query)
        move_out_of_history(console);
    console->browsing = console->focus != PANE_QUEUE;
}

static void move_redraw(UNUSED struct console *console, UNUSED int unused)
{
    terminal_resized();
}

static void move_match(struct console *console, int direction)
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

static void move_search(struct console *console, UNUSED int unused)
{
    console_prompt(console, "Search:", "find", on_sought);
}

static void on_found(const struct console_request *sent)
{
    struct console *console = sent->console;
    if (sent->reply->rows.count == 0) {
        console_say(console, STYLE_CAUTION, "Nothing in the history holds \"%s\".", sent->text);
        return;
    }
    text_replace(&console->history_query, sent->text);
    row_list_fill(&console->history, &sent->reply->rows);
    console->page = VIEW_NONE;
    console->focus = PANE_QUEUE;
    console->zoomed = false;
    selection_select(console, console->history.items->id);
}

static bool on_query(struct console *console, const char *text)
{
    char *query = text_copy(text);
    console_send(console, &(struct control_request){OPERATION_SEARCH, .text = query},
                 (struct console_request){.on_done = on_found, .text = query});
    return true;
}

static void move_history(struct console *console, UNUSED int unused)
{
    console_prompt(console, "Search the history:", "find", on_query);
}

static void show_help(struct console *console, UNUSED int unused)
{
    struct document help = {0};
    for (const struct key_action *action = actions; action->run; action++) {
        if (action->section)
            document_heading(&help, action->section);
        if (!action->help)
            continue;
        document_say(&help, STYLE_ACCENT, "  %-11s", action->label);
        document_hang(&help);
        document_write(&help, STYLE_PLAIN, "%s", action->help);
    }
    move_to_page(console, VIEW_HELP);
    pager_replace(&console->pagers[VIEW_HELP], &help);
}

/* clang-format off */
const struct key_action actions[] = {
    {{'a'}, "a", "approve it", decision_approve, APPROVE_ONCE, WHEN_PENDING, "approve",
     "Nothing here awaits a decision.", GUARD_DECIDING, .section = "A script that waits"},
    {{'e'}, "e", "edit it in $VISUAL or $EDITOR; the edit still needs approval", editor_open, 0,
     WHEN_PENDING, "edit", "Only a script that waits can be edited.", GUARD_ALONE},
    {{'r'}, "r", "reject it, with a reason for the agent", decision_refuse, OPERATION_REJECT,
     WHEN_PENDING, "reject", "Nothing here awaits a decision.", GUARD_ALONE, .takes_reason = true},
    {{'A'}, "A", "approve it, and keep its changes without a second look", decision_approve,
     APPROVE_KEEPING, WHEN_PENDING, NULL, "Nothing here awaits approval.", GUARD_DECIDING},
    {{'p'}, "p", "permit it from now on: exactly this, or its command prefix", decision_offer_standing, 0,
     WHEN_PENDING, "permit", "Nothing here awaits approval.", GUARD_DECIDING},
    {{'x'}, "x", "stop it, once it is running", decision_stop, 0, WHEN_RUNNING, "stop",
     "This is not running.", GUARD_ALONE},

    {{'a'}, "a", "keep the ticked changes", decision_keep, 0, WHEN_HELD, "keep",
     .guard = GUARD_DECIDING, .section = "The changes that a run made"},
    {{'r'}, "r", "discard them all, with a reason for the agent", decision_refuse, OPERATION_DISCARD,
     WHEN_HELD, "discard", .guard = GUARD_ALONE, .takes_reason = true},
    {{'R'}, "R", "show what a session has changed since", selection_show_newer, 0, WHEN_OUTDATED,
     "newer", "There is nothing newer to show here.", GUARD_ALONE},
    {{'\n'}, "Enter", "open or close a folder, a summary or a long diff", decision_open_file, 0,
     WHEN_FOLDED,
     "open"},
    {{' '}, "Space", "tick or untick a file", decision_tick_file, 0, WHEN_CHOOSING, "tick",
     .guard = GUARD_NOT_TYPED},
    {{'t'}, "t", "tick or untick all", decision_tick_all, 0, WHEN_CHOOSING, NULL,
     "No held changes are in view.", GUARD_ALONE},
    {{'w'}, "w", "write a copy of a file somewhere, to look at", decision_copy_file, 0, WHEN_FILES,
     NULL,
     "No changed files are in view.", GUARD_ALONE},
    {{'w'}, "w", "on scratch, fetch it into the workspace", decision_fetch_scratch, 0, WHEN_SCRATCH,
     "fetch", .guard = GUARD_ALONE},
    {{'u'}, "u", "undo changes that were kept", decision_undo, 0, WHEN_UNDOABLE, "undo",
     "There are no kept changes to undo here.", GUARD_DECIDING},

    {{'S'}, "S", "each with its processes, ports and live output", move_to_page, VIEW_SESSIONS,
     .section = "Sessions"},
    {{'F'}, "F", "forward the port that the lower border names to 127.0.0.1", sessions_forward, 0,
     WHEN_LISTENING, NULL, "No port here is waiting to be forwarded.", GUARD_DECIDING},
    {{'x'}, "x", "there, stop a process", sessions_stop_process, 0, WHEN_PROCESS, "stop process",
     .guard = GUARD_ALONE},
    {{'X'}, "X", "there, end the session and all that it runs", sessions_end, 0, WHEN_SESSION,
     "end session", "S shows the sessions.", GUARD_ALONE},
    {{'J'}, "J K", NULL, move_text, 1, WHEN_SESSION, "scroll"},

    {{'j', KEY_DOWN}, "j k", "down and up in the lit pane; so do the arrows", move_line, 1,
     .section = "Moving"},
    {{'a'}, "a", "from a proposal that needs nothing, to the first that waits", move_to_waiting, 0,
     WHEN_AWAY, "go to waiting"},
    {{'k', KEY_UP}, .run = move_line, -1},
    {{'l', KEY_RIGHT}, "h l", "light the previous or next pane", move_focus, 1},
    {{'h', KEY_LEFT}, .run = move_focus, -1},
    {{'\n'}, "Enter", "light the text; Enter never approves", move_to_text},
    {{KEY_NPAGE, ' ', CONTROL('F')}, "PgUp PgDn", "scroll the text by a page", move_page, 2},
    {{KEY_PPAGE, CONTROL('B')}, .run = move_page, -2},
    {{CONTROL('D')}, "^U ^D", "by half a page", move_page, 1},
    {{CONTROL('U')}, .run = move_page, -1},
    {{'J'}, "J K", "by a row; the mouse wheel works too", move_text, 1},
    {{'K'}, .run = move_text, -1},
    {{'g'}, "g G", "the start or end of the text", move_text_end, -1},
    {{'G'}, .run = move_text_end, 1},
    {{KEY_HOME}, "Home End", "the start or end of the lit pane", move_end, -1},
    {{KEY_END}, .run = move_end, 1},
    {{'/'}, "/", "search the text", move_search},
    {{'n'}, "n", NULL, move_match, 1, WHEN_SEARCHING, "next match"},
    {{'N'}, .run = move_match, -1, WHEN_SEARCHING},
    {{'n'}, "n", NULL, move_mark, 1, WHEN_FLAGS, "next flag"},
    {{'n'}, "n", NULL, move_mark, 1, WHEN_FILES | WHEN_SCRATCH, "next file"},
    {{'n'}, "n N", "the next or previous match, flag or file", move_mark, 1},
    {{'N'}, .run = move_mark, -1},
    {{KEY_WHEEL_DOWN}, .run = move_wheel, 1},
    {{KEY_WHEEL_UP}, .run = move_wheel, -1},
    {{KEY_CLICK}, .run = move_click},

    {{'\t'}, "Tab", "the next view", move_tab, 1, WHEN_SELECTED, "view", .section = "Views"},
    {{KEY_BTAB}, .run = move_tab, -1, WHEN_SELECTED},
    {{'s'}, "s", "the script", move_to_view, VIEW_SCRIPT},
    {{'d'}, "d", "its diff from the last revision, or your edit", move_to_view, VIEW_DIFF},
    {{'f'}, "f", "its flags, with their rules", move_to_view, VIEW_FLAGS},
    {{'o'}, "o", "its output", move_to_view, VIEW_OUTPUT},
    {{'b'}, "b", "its observed behaviour and usage", move_to_view, VIEW_OBSERVED},
    {{'c'}, "c", "its changes to files", move_to_view, VIEW_CHANGES},
    {{'i'}, "i", "all else about it, and what the sandbox allows", move_to_view, VIEW_INFO},
    {{'z'}, "z", "hide or show the queue", move_zoom},

    {{'H'}, "H", NULL, move_history, 0, WHEN_IDLE, "history", .section = "The gate"},
    {{'H'}, "H", "search the history", move_history},
    {{'P'}, "P", "standing approvals", move_to_page, VIEW_STANDING},
    {{'r'}, "r", "there, revoke one", decision_revoke, 0, WHEN_STANDING, "revoke",
     .guard = GUARD_DECIDING},
    {{'E'}, "E", NULL, expose_offer, 0, WHEN_LACKING, "expose", .guard = GUARD_ALONE},
    {{'E'}, "E", "let scripts read a path of this machine", expose_offer, .guard = GUARD_ALONE},
    {{'.'}, ".", "the files that are hidden from scripts", move_to_page, VIEW_HIDDEN},
    {{'!'}, "!", "notices and alerts", move_to_page, VIEW_NOTICES},
    {{'?', KEY_F(1)}, "?", "this page", show_help},
    {{KEY_ESCAPE}, "Esc", NULL, move_back, 0, WHEN_PAGE | WHEN_SEARCHING | WHEN_HISTORY, "back"},
    {{KEY_ESCAPE}, "Esc", "go back", move_back},
    {{'q'}, .run = move_back, 0, WHEN_PAGE},
    {{'q'}, "q", "quit", decision_quit, .hint = "quit", .guard = GUARD_ALONE},
    {{CONTROL('C')}, .run = decision_quit},
    {{CONTROL('L')}, .run = move_redraw},
    {{0}},
};
/* clang-format on */

static unsigned selection_situation(const struct console *console)
{
    const struct selection *selection = &console->selection;
    const struct story *story = &selection->detail.story;
    struct error unused;
    unsigned situation = WHEN_SELECTED;
    situation |= expose_is_suggested(console) ? WHEN_LACKING : 0;
    situation |= story->status == STATUS_PENDING ? WHEN_PENDING : 0;
    situation |= story->status == STATUS_RUNNING ? WHEN_RUNNING : 0;
    situation |= story_allows(story, EVENT_KEEPING, &unused) ? WHEN_HELD : 0;
    situation |= story_allows(story, EVENT_UNDOING, &unused) ? WHEN_UNDOABLE : 0;
    if (selection->view == VIEW_CHANGES && decision_scratch_path(console))
        situation |= WHEN_SCRATCH;
    else if (selection->view == VIEW_CHANGES && selection->changes.count > 0)
        situation |= WHEN_FILES | (situation & WHEN_HELD ? WHEN_CHOOSING : 0) |
                     (decision_file_opens(console) ? WHEN_FOLDED : 0);
    else if (console->selection.pagers[selection->view].document.marks.count > 0)
        situation |= WHEN_FLAGS;
    return situation;
}

unsigned actions_situation(const struct console *console)
{
    unsigned situation = (console->sought ? WHEN_SEARCHING : 0) |
                         (console->history_query ? WHEN_HISTORY : 0);
    if (console->page == VIEW_STANDING && console->standing.count > 0)
        situation |= WHEN_STANDING;
    const struct session_line *line = session_panel_current(&console->sessions);
    if (console->page == VIEW_SESSIONS && line)
        situation |= WHEN_SESSION | (line->part.process ? WHEN_PROCESS : 0);
    situation |= sessions_offer(console) ? WHEN_LISTENING : 0;
    if (console->page)
        return situation | WHEN_PAGE;
    situation |= selection_is_outdated(console) ? WHEN_OUTDATED : 0;
    situation |= console->selection.loaded ? selection_situation(console) : 0;
    situation |= console->last_kept ? WHEN_UNDOABLE : 0;
    if (situation & (WHEN_PENDING | WHEN_HELD))
        return situation;
    bool others_wait = row_list_count(&console->queue, SECTION_WAITING) > 0;
    bool is_in_queue = console->selection.loaded && !console->history_query;
    return situation | WHEN_IDLE | (others_wait && is_in_queue ? WHEN_AWAY : 0);
}

static bool answers_to(const struct key_action *action, int key)
{
    for (size_t i = 0; i < COUNT_OF(action->keys); i++)
        if (action->keys[i] == key)
            return true;
    return false;
}

const struct key_action *actions_find(int key, unsigned situation)
{
    for (const struct key_action *action = actions; action->run; action++)
        if (answers_to(action, key) && (!action->when || action->when & situation))
            return action;
    return NULL;
}

int actions_key_of_view(enum view_id view)
{
    const struct key_action *action = actions;
    while (action->run != move_to_view || action->argument != (int)view)
        action++;
    return action->keys[0];
}
