#include "tui/console/actions.h"

#include "tui/console/files.h"
#include "tui/console/move.h"
#include "tui/console/row_list.h"

static unsigned subject_situation(const struct console *console)
{
    const struct subject *subject = &console->subject;
    const struct story *story = &subject->detail.story;
    struct error unused;
    unsigned situation = WHEN_SUBJECT;
    situation |= story->status == STATUS_PENDING ? WHEN_PENDING : 0;
    situation |= story->status == STATUS_RUNNING ? WHEN_RUNNING : 0;
    situation |= story_allows(story, EVENT_KEEPING, &unused) ? WHEN_HELD : 0;
    situation |= story_allows(story, EVENT_UNDOING, &unused) ? WHEN_UNDOABLE : 0;
    if (subject->view == VIEW_CHANGES)
        situation |= WHEN_FILES | (situation & WHEN_HELD ? WHEN_CHOOSING : 0) |
                     (files_current_opens(console) ? WHEN_FOLDED : 0);
    else if (console->pagers[subject->view].document.marks.count > 0)
        situation |= WHEN_FLAGS;
    return situation;
}

unsigned actions_situation(const struct console *console)
{
    unsigned situation = (console->sought ? WHEN_SEARCHING : 0) |
                         (console->history_query ? WHEN_HISTORY : 0);
    if (console->page == VIEW_STANDING && console->standing.count > 0)
        situation |= WHEN_STANDING;
    if (console->page)
        return situation | WHEN_PAGE;
    situation |= console->subject.loaded ? subject_situation(console) : 0;
    situation |= console->last_kept ? WHEN_UNDOABLE : 0;
    if (situation & (WHEN_PENDING | WHEN_HELD))
        return situation;
    bool others_wait = row_list_count(&console->queue, SECTION_WAITING) > 0;
    bool is_in_queue = console->subject.loaded && !console->history_query;
    return situation | WHEN_IDLE | (others_wait && is_in_queue ? WHEN_AWAY : 0);
}

static bool answers_to(const struct action *action, int key)
{
    for (size_t i = 0; i < COUNT_OF(action->keys); i++)
        if (action->keys[i] == key)
            return true;
    return false;
}

const struct action *actions_find(int key, unsigned situation)
{
    for (const struct action *action = actions; action->run; action++)
        if (answers_to(action, key) && (!action->when || action->when & situation))
            return action;
    return NULL;
}

int actions_key_of_view(enum view_id view)
{
    const struct action *action = actions;
    while (action->run != move_to_view || action->argument != (int)view)
        action++;
    return action->keys[0];
}
