#include "tui/console/keys.h"

#include <sys/param.h>

#include "engine/base/clock.h"
#include "tui/console/actions.h"
#include "tui/console/screen.h"
#include "tui/console/selection.h"
#include "tui/console/widgets/terminal.h"

static void choose(struct console *console, int key)
{
    struct choice choice = *dialog_choice(&console->dialog, key);
    dialog_close(&console->dialog);
    choice.run(console, choice.argument);
}

static const char *refusal_of(const struct console *console, const struct key_action *action)
{
    if (console->page == VIEW_SESSIONS && action->keys[0] == 'x')
        return "Point at a process first; X ends the whole session.";
    if (console->page == VIEW_SESSIONS && action->when & (WHEN_LISTENING | WHEN_SESSION))
        return action->refusal;
    return console->page ? "Esc leaves this page first." : action->refusal;
}

/* What was last said stays, as it may explain why this key had nothing to act on. */
static void refuse(struct console *console, const struct keystroke *stroke)
{
    const struct key_action *action = actions_find(stroke->key, ~0U);
    if (action && action->refusal && !guard_is_typing(&console->guard, stroke->time))
        console_say(console, STYLE_CAUTION, "%s", refusal_of(console, action));
}

static void ignore(struct console *console, int key, const char *why)
{
    console_say(console, STYLE_CAUTION, "Ignored %s: %s.",
                key == ' ' ? "Space" : (char[]){(char)key, '\0'}, why);
}

/* Is a decision about to be made on a proposal that the screen does not show as it stands? */
static bool is_in_flux(const struct console *console, const struct key_action *action)
{
    const struct selection *selection = &console->selection;
    return action->guard == GUARD_DECIDING && !console->page && selection->id &&
           (!selection->shown || selection->stale || selection->deciding);
}

/* Takes the current key past the guard. It may then have to wait, as the console's intent. */
static bool admit(struct console *console, enum guard_level level, const struct key_action *action)
{
    const struct keystroke *stroke = &console->stroke;
    const char *refusal = guard_admit(&console->guard, stroke, level);
    if (refusal)
        ignore(console, stroke->key, refusal);
    else if (console->guard.due_at)
        console->intent = (struct intent){*stroke, action, console->serial};
    return !refusal;
}

/* Would the key that waited still do what it would have done when it was pressed? */
static bool intent_stands(const struct console *console)
{
    const struct intent *intent = &console->intent;
    const struct key_action *action = intent->action;
    if (!action)
        return console->dialog.title; /* which lapses when its proposal changes */
    if (!action->when)
        return true;
    if (action->guard == GUARD_DECIDING && !guard_is_settled(&console->guard, intent->stroke.time))
        return false;
    return intent->serial == console->serial && !is_in_flux(console, action) &&
           actions_find(intent->stroke.key, actions_situation(console)) == action;
}

static void carry_out_intent(struct console *console)
{
    const struct intent *intent = &console->intent;
    screen_arrange(console);
    if (!intent_stands(console))
        ignore(console, intent->stroke.key, "what is on screen has only just appeared");
    else if (intent->action)
        intent->action->run(console, intent->action->argument);
    else
        choose(console, intent->stroke.key);
}

/* A reason that follows its key without a pause is not lost, but it may be a stray sentence. */
static void drop_intent(struct console *console, enum guard_effect effect)
{
    const struct intent *intent = &console->intent;
    if (effect == GUARD_TYPES_ON && intent->action && intent->action->takes_reason &&
        intent_stands(console)) {
        carry_out_intent(console);
        prompt_rush(&console->prompt, &intent->stroke, &console->stroke);
    } else {
        ignore(console, intent->stroke.key, "another key followed it");
    }
}

static void await_intent(struct console *console)
{
    if (console->guard.due_at)
        timer_start(console->intent_timer, MAX(console->guard.due_at - clock_steady(), 1));
}

void keys_end_wait(void *context)
{
    struct console *console = context;
    /* Keys that are still unread may have come in time, while this process was held up. */
    if (!terminal_has_keys() && guard_release(&console->guard, clock_steady())) {
        carry_out_intent(console);
        console_repaint(console, 0);
    }
    await_intent(console);
}

static void act(struct console *console, const struct keystroke *stroke, bool keeps_message)
{
    const struct key_action *action = actions_find(stroke->key, actions_situation(console));
    if (!action) {
        refuse(console, stroke);
        return;
    }
    if (!keeps_message)
        pager_free(&console->message);
    screen_arrange(console);
    console->browsing |= action->guard != GUARD_DECIDING;
    if (is_in_flux(console, action))
        guard_shown(&console->guard, stroke->time);
    if (admit(console, action->guard, action) && action->guard < GUARD_ALONE)
        action->run(console, action->argument);
}

static void key_in_dialog(struct console *console, int key)
{
    struct dialog *dialog = &console->dialog;
    int rows = key == KEY_NPAGE || key == KEY_PPAGE ? dialog->pager.height : 1;
    if (dialog_choice(dialog, key) && dialog->read_through) {
        admit(console, dialog->is_about_selection ? GUARD_DECIDING : GUARD_ALONE, NULL);
    } else if (dialog_choice(dialog, key)) {
        pager_scroll(&dialog->pager, dialog->pager.height);
        console_say(console, STYLE_CAUTION, "There is more to read first.");
    } else if (key == 'j' || key == KEY_DOWN || key == KEY_NPAGE || key == KEY_WHEEL_DOWN) {
        pager_scroll(&dialog->pager, rows);
    } else if (key == 'k' || key == KEY_UP || key == KEY_PPAGE || key == KEY_WHEEL_UP) {
        pager_scroll(&dialog->pager, -rows);
    } else if (key == 'n' || key == 'q' || key == KEY_ESCAPE || key == CONTROL('C')) {
        dialog_close(dialog);
    }
}

static void key_at_prompt(struct console *console, const struct keystroke *stroke)
{
    struct prompt *prompt = &console->prompt;
    if (prompt_key(prompt, stroke) && prompt->on_enter(console, buffer_text(&prompt->text)))
        prompt_close(prompt);
}

void keys_suspend(struct console *console, bool whole_job)
{
    console->guard.due_at = 0; /* a key must not act on its owner's return */
    terminal_suspend(whole_job);
    selection_catch_up(console);
}

static void route(struct console *console, const struct keystroke *stroke, bool keeps_message)
{
    if (console->prompt.label || (console->dialog.title && !keeps_message))
        pager_free(&console->message);
    screen_arrange(console);
    if (stroke->key == CONTROL('Z') && !stroke->pasted)
        keys_suspend(console, true);
    else if (console->prompt.label)
        key_at_prompt(console, stroke);
    else if (console->dialog.title)
        key_in_dialog(console, stroke->key);
    else
        act(console, stroke, keeps_message);
}

void keys_take(struct console *console, const struct keystroke *stroke)
{
    bool was_typing = guard_is_typing(&console->guard, stroke->time);
    enum guard_effect effect = guard_hear(&console->guard, stroke);
    console->stroke = *stroke;
    if (effect == GUARD_CANCELS || effect == GUARD_TYPES_ON)
        drop_intent(console, effect);
    /* Whoever looks up from a sentence should find why it did nothing. */
    bool keeps_message = effect != GUARD_UNRELATED || (was_typing && guard_is_text(stroke->key));
    if (stroke->pasted && !console->prompt.label)
        console_say(console, STYLE_CAUTION, "Ignored pasted text.");
    else if (effect == GUARD_UNRELATED || effect == GUARD_TYPES_ON)
        route(console, stroke, keeps_message);
    await_intent(console);
}
