#include "tui/console/actions.h"

#include "tui/console/files.h"
#include "tui/console/move.h"
#include "tui/console/screen.h"
#include "tui/console/terminal.h"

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
    unsigned situation =
        (console->sought ? WHEN_SEARCHING : 0) | (console->history_query ? WHEN_HISTORY : 0);
    if (console->page == VIEW_STANDING && console->standing.count > 0)
        situation |= WHEN_STANDING;
    if (console->page)
        return situation | WHEN_PAGE;
    situation |= console->subject.loaded ? subject_situation(console) : 0;
    situation |= console->last_kept ? WHEN_UNDOABLE : 0;
    return situation | (situation & (WHEN_PENDING | WHEN_HELD) ? 0 : WHEN_IDLE);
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

static void refuse(struct console *console, const struct keystroke *stroke)
{
    const struct action *action = actions_find(stroke->key, ~0U);
    guard_fumbled(&console->guard, stroke->time);
    if (action && action->refusal)
        console_say(console, STYLE_CAUTION, "%s",
                    console->page ? "Esc leaves this page first." : action->refusal);
}

static bool may_decide(struct console *console, const struct action *action)
{
    const struct subject *subject = &console->subject;
    if (subject->id && (!subject->shown || subject->stale || subject->deciding))
        guard_shown(&console->guard, console->stroke.time);
    const char *refusal = guard_refusal(&console->guard, &console->stroke);
    if (refusal)
        console_say(console, STYLE_CAUTION, "Ignored %s: %s.", action->label, refusal);
    return !refusal;
}

static void act(struct console *console, const struct keystroke *stroke)
{
    const struct action *action = actions_find(stroke->key, actions_situation(console));
    if (!action)
        refuse(console, stroke);
    else if (!action->decides || may_decide(console, action))
        action->run(console, action->argument);
}

void actions_take(struct console *console, const struct keystroke *stroke)
{
    console->stroke = *stroke;
    if (stroke->pasted && !console->prompt.label) {
        guard_fumbled(&console->guard, stroke->time);
        console_say(console, STYLE_CAUTION, "Ignored pasted text.");
        return;
    }
    pager_free(&console->message);
    screen_arrange(console);
    if (stroke->key == CONTROL('Z') && !stroke->pasted)
        console_suspend(console, true);
    else if (console->prompt.label)
        prompt_key(console);
    else if (console->dialog.title)
        dialog_key(console);
    else
        act(console, stroke);
}
