#include "tui/console/decide.h"

#include "tui/console/errand.h"
#include "tui/console/phrase.h"
#include "tui/console/row_list.h"
#include "tui/console/subject.h"

enum { WARNINGS_LISTED = 6 };

static void on_accepted(const struct errand *errand, UNUSED struct control_reply *answer,
                        UNUSED int file)
{
    struct console *console = errand->console;
    if (errand->index == OPERATION_KEEP && console->summary.workspace)
        text_replace(&console->last_kept, errand->text);
    if (errand->index == OPERATION_APPROVE)
        text_replace(&console->last_approved, errand->text);
}

static void on_refused(const struct errand *errand, const char *why)
{
    struct subject *subject = &errand->console->subject;
    if (text_equal(errand->text, subject->id))
        subject->deciding = subject->followed = false;
    console_say(errand->console, STYLE_DANGER, "%s", why);
}

void decide_send(struct console *console, struct control_request order, char *success)
{
    order.id = console->subject.id;
    console->subject.deciding = true;
    console->subject.followed = true;
    console->focus = PANE_QUEUE;
    console->browsing = false;
    errand_send(console, &order,
                (struct errand){success, on_accepted, on_refused, text_copy(order.id),
                                .index = order.operation});
}

static void confirm(struct console *console, char *title, struct document *text,
                    struct choice choice)
{
    choice.key = 'y';
    dialog_open(console, title, text, (struct choice[]){choice, {0}});
}

static void refuse(struct console *console, int operation)
{
    OWNED_MEMORY char *reason = take(console->reason);
    decide_send(console, (struct control_request){(enum operation)operation, .text = reason},
                text_format("%s %s.",
                            operation == OPERATION_REJECT ? "Rejected" : "Discarded the changes by",
                            subject_name(console)));
}

static void confirm_refusal(struct console *console, int operation)
{
    struct document text = {0};
    document_field(&text, STYLE_FAINT, "Reason");
    document_write(&text, STYLE_PLAIN, "%s", console->reason ? console->reason : "none");
    document_say(&text, STYLE_CAUTION,
                 "This followed r with no pause, so it may be meant for another window.");
    confirm(console,
            text_format("%s %s?",
                        operation == OPERATION_REJECT ? "Reject" : "Discard the changes by",
                        subject_name(console)),
            &text, (struct choice){.label = console->prompt.verb, refuse, operation});
}

static bool on_reason(struct console *console, const char *reason, int operation)
{
    if (console->prompt.serial != console->serial || console->subject.deciding) {
        console_say(console, STYLE_CAUTION, "Nothing was %sed: it changed as you typed.",
                    console->prompt.verb);
        return true;
    }
    if (!console->subject.shown || !guard_is_settled(&console->guard, console->stroke.time)) {
        console_say(console, STYLE_CAUTION, "Ignored Enter: this had only just appeared.");
        return false;
    }
    text_replace(&console->reason, *reason ? reason : NULL);
    if (console->prompt.is_doubted) {
        confirm_refusal(console, operation);
    } else {
        guard_forget_keys(&console->guard);
        refuse(console, operation);
    }
    return true;
}

static bool on_reason_to_reject(struct console *console, const char *reason)
{
    return on_reason(console, reason, OPERATION_REJECT);
}

static bool on_reason_to_discard(struct console *console, const char *reason)
{
    return on_reason(console, reason, OPERATION_DISCARD);
}

void decide_refuse(struct console *console, int operation)
{
    bool rejects = operation == OPERATION_REJECT;
    const char *verb = rejects ? "reject" : "discard";
    prompt_open(console, text_format("Reason to %s:", verb), verb,
                rejects ? on_reason_to_reject : on_reason_to_discard);
}

static void stop(struct console *console, UNUSED int unused)
{
    errand_send(console, &(struct control_request){OPERATION_STOP, console->subject.id},
                (struct errand){text_format("Stopped %s.", subject_name(console))});
}

void decide_stop(struct console *console, UNUSED int unused)
{
    struct document text = {0};
    document_say(&text, STYLE_PLAIN, "All its processes end. What it has changed so far is held.");
    confirm(console, text_format("Stop %s?", subject_name(console)), &text,
            (struct choice){.label = "stop it", stop});
}

static void keep(struct console *console, UNUSED int unused)
{
    const struct change_list *changes = &console->subject.changes;
    OWNED_STRINGS struct strings paths = {0};
    change_list_paths(changes, &paths);
    size_t chosen = change_list_tally(changes, 0, changes->count).chosen;
    decide_send(
        console, (struct control_request){OPERATION_KEEP, .paths = paths},
        text_format("Kept %s by %s.", phrase_count(chosen, "change").text, subject_name(console)));
}

static size_t list_warnings(const struct change_list *changes, struct document *text)
{
    size_t count = 0;
    list_each (item, changes) {
        if (!change_is_chosen(item) || !item->change->warning || ++count > WARNINGS_LISTED)
            continue;
        document_item(text, STYLE_DANGER, "!", item->change->path);
        document_write(text, STYLE_PLAIN, ": %s", item->change->warning);
    }
    if (count > WARNINGS_LISTED)
        document_say(text, STYLE_PLAIN, "and %zu more", count - WARNINGS_LISTED);
    return count;
}

void decide_keep(struct console *console, UNUSED int unused)
{
    const struct change_list *changes = &console->subject.changes;
    struct change_tally tally = change_list_tally(changes, 0, changes->count);
    OWNED_STRINGS struct strings paths = {0};
    change_list_paths(changes, &paths);
    OWNED_DOCUMENT struct document text = {0};
    if (tally.chosen < tally.choosable && paths.count == 0)
        console_say(console, STYLE_CAUTION, "No file is ticked; r discards them all.");
    else if (list_warnings(changes, &text) > 0)
        confirm(console, text_copy("Keep these too?"), &text,
                (struct choice){.label = "keep", keep});
    else
        keep(console, 0);
}

static void undo(struct console *console, int is_selected)
{
    OWNED_MEMORY char *id = text_copy(is_selected ? console->subject.id : console->last_kept);
    if (text_equal(id, console->last_kept))
        free(take(console->last_kept));
    errand_send(console, &(struct control_request){OPERATION_UNDO, id},
                (struct errand){text_copy("Undone: the files are as they were.")});
}

void decide_undo(struct console *console, UNUSED int unused)
{
    struct error error;
    if (console->subject.loaded &&
        story_allows(&console->subject.detail.story, EVENT_UNDOING, &error)) {
        undo(console, true);
        return;
    }
    const struct row *row = row_list_find(&console->queue, console->last_kept);
    struct document text = {0};
    document_say(&text, STYLE_PLAIN, "The files that %s changed go back to how they were.",
                 row ? row->name : console->last_kept);
    confirm(console, text_copy("Undo the changes that you last kept?"), &text,
            (struct choice){.label = "undo", undo, false});
}

static void on_revoked(const struct errand *errand, UNUSED struct control_reply *answer,
                       UNUSED int file)
{
    view_standing.on_open(errand->console);
}

/* This needs no confirmation: all that it can lead to is being asked again. */
void decide_revoke(struct console *console, UNUSED int unused)
{
    const struct standing *standing = &console->standing.items[console_pager(console)->mark];
    errand_send(console, &(struct control_request){OPERATION_REVOKE, standing->id},
                (struct errand){text_format("Revoked the approval of %s.",
                                            standing->prefix ? standing->prefix : standing->name),
                                on_revoked});
}

static void quit(struct console *console, UNUSED int unused)
{
    console_leave(console);
}

void decide_quit(struct console *console, UNUSED int unused)
{
    size_t waiting = row_list_count(&console->queue, SECTION_WAITING);
    size_t running = 0; /* scripts: a gate that is stopping still finishes a keep or an undo */
    list_each (row, &console->queue)
        running += row->status == STATUS_RUNNING;
    if (!console->summary.own_engine || waiting + running == 0) {
        console_leave(console);
        return;
    }
    struct document text = {0};
    if (running > 0)
        document_say(&text, STYLE_DANGER, "%s will be stopped.",
                     phrase_count(running, "running script").text);
    if (waiting > 0)
        document_say(&text, STYLE_PLAIN, "%s will wait until signoff is started again.",
                     phrase_count(waiting, "proposal").text);
    confirm(console, text_copy("Quit, and close the gate?"), &text,
            (struct choice){.label = "quit", quit});
    console->dialog.is_about_subject = false;
}
