#include "tui/console/keys.h"

#include "tui/console/actions.h"
#include "tui/console/screen.h"
#include "tui/console/subject.h"
#include "tui/console/terminal.h"

/* What was last said stays, as it may explain why this key had nothing to act on. */
static void refuse(struct console *console, const struct keystroke *stroke)
{
    const struct action *action = actions_find(stroke->key, ~0U);
    guard_fumbled(&console->guard, stroke->time);
    if (action && action->refusal)
        console_say(console, STYLE_CAUTION, "%s",
                    console->page ? "Esc leaves this page first." : action->refusal);
}

static void ignore(struct console *console, const struct action *action, const char *why)
{
    console_say(console, STYLE_CAUTION, "Ignored %s: %s.", action->label, why);
}

static bool is_in_flux(const struct subject *subject)
{
    return subject->id && (!subject->shown || subject->stale || subject->deciding);
}

static bool is_routine(const struct console *console, int key)
{
    const struct story *story = &console->subject.detail.story;
    return key == 'a' && story->status == STATUS_PENDING && subject_flags(console)->count == 0 &&
           story->proposed.hosts.count == 0 && !story->proposed.raises_limits;
}

static void decide(struct console *console, const struct action *action)
{
    const struct keystroke *stroke = &console->stroke;
    if (is_in_flux(&console->subject))
        guard_shown(&console->guard, stroke->time);
    const char *refusal = guard_refusal(&console->guard, stroke, is_routine(console, stroke->key));
    if (refusal) {
        ignore(console, action, refusal);
    } else if (guard_is_in_doubt(&console->guard, stroke)) {
        console->doubted = (struct doubted){action, console->serial};
        timer_start(console->doubt_timer, GUARD_ECHO_MS);
    } else {
        action->run(console, action->argument);
    }
}

void keys_end_doubt(void *context)
{
    struct console *console = context;
    struct doubted doubted = take(console->doubted);
    if (!doubted.action)
        return;
    if (terminal_has_keys())
        ignore(console, doubted.action, "it looked like a held key");
    else if (doubted.serial != console->serial || is_in_flux(&console->subject))
        ignore(console, doubted.action, "this had only just appeared");
    else
        doubted.action->run(console, doubted.action->argument);
    console_repaint(console, 0);
}

static void act(struct console *console, const struct keystroke *stroke)
{
    const struct action *action = actions_find(stroke->key, actions_situation(console));
    if (!action) {
        refuse(console, stroke);
        return;
    }
    pager_free(&console->message);
    screen_arrange(console);
    console->browsing |= !action->decides;
    if (action->decides)
        decide(console, action);
    else
        action->run(console, action->argument);
}

static void route(struct console *console, const struct keystroke *stroke)
{
    bool is_asking = console->prompt.label || console->dialog.title;
    if (is_asking)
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

/* A second repeat shows that the key is held. Any other key, such as y, ends the wait. */
static void settle_doubt(struct console *console, const struct keystroke *stroke)
{
    if (console->doubted.action && stroke->key == console->stroke.key) {
        console->doubted.action = NULL;
        guard_fumbled(&console->guard, stroke->time);
    } else if (console->doubted.action) {
        keys_end_doubt(console);
        screen_draw(console);
    }
}

void keys_take(struct console *console, const struct keystroke *stroke)
{
    settle_doubt(console, stroke);
    console->stroke = *stroke;
    if (stroke->pasted && !console->prompt.label) {
        guard_fumbled(&console->guard, stroke->time);
        console_say(console, STYLE_CAUTION, "Ignored pasted text.");
    } else {
        route(console, stroke);
    }
    guard_pressed(&console->guard, stroke);
}
