#include "tui/console/decision.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "tui/console/sessions.h"
#include "tui/console/widgets/listing.h"
#include "tui/console/widgets/row_list.h"
#include "tui/phrase.h"

enum { FLAGS_LISTED = 4, WARNINGS_LISTED = 6 };

/* As the queue has it, where a nameless command goes by its first words. */
static const char *selected_name(const struct console *console)
{
    const struct row *row = row_list_find(console_listed(console), console->selection.id);
    return row ? row->name : console->selection.detail.story.proposed.name;
}

/* Joins "changes" to the selected name, which for a draft's has that word already. */
static const char *changes_by(const struct console *console)
{
    return console->selection.detail.story.is_gathered ? "the" : "the changes by";
}

static void on_accepted(const struct console_request *sent)
{
    struct console *console = sent->console;
    if (sent->index == OPERATION_KEEP && console->summary.sandbox.workspace)
        text_replace(&console->last_kept, sent->text);
    if (sent->index == OPERATION_APPROVE)
        text_replace(&console->last_approved, sent->text);
}

static void on_refused(const struct console_request *sent, const char *why)
{
    struct selection *selection = &sent->console->selection;
    if (text_equal(sent->text, selection->id))
        selection->deciding = selection->followed = false;
    console_say(sent->console, STYLE_DANGER, "%s", why);
}

/* Sends a decision on the selected proposal. Takes the words for when it has been accepted. */
static void send_decision(struct console *console, struct control_request request, char *success)
{
    const struct story *story = &console->selection.detail.story;
    enum question question = story->status == STATUS_PENDING ? QUESTION_RUN : QUESTION_KEEP;
    request.id = console->selection.id;
    request.digest = (char *)story_digest(story, question); /* of what is on screen */
    console->selection.deciding = true;
    console->selection.followed = true;
    console->focus = PANE_QUEUE;
    console->browsing = false;
    console_send(console, &request,
                 (struct console_request){success, on_accepted, on_refused, text_copy(request.id),
                                          .index = request.operation});
}

static void approve(struct console *console, int approval)
{
    const struct detail *detail = &console->selection.detail;
    struct control_request request = {
        .operation = OPERATION_APPROVE,
        .hosts = approval & APPROVE_HOSTS ? detail->story.proposed.hosts : (struct strings){0},
        .keep = approval & APPROVE_KEEPING,
        .always = approval & APPROVE_EXACTLY,
        .prefixes = approval & APPROVE_PREFIXES ? detail->prefixes : (struct strings){0},
        .save = approval & APPROVE_SAVED,
    };
    bool stands = approval & (APPROVE_EXACTLY | APPROVE_PREFIXES);
    send_decision(console, request,
                  text_format("Approved %s%s.", selected_name(console),
                              stands ? ", from now on; P lists and revokes" : ""));
}

static void add_flag_concerns(const struct console *console, struct document *text)
{
    const struct flags *flags = selection_flags(console);
    size_t grave = 0;
    size_t unseen = 0;
    list_each (flag, flags) {
        unseen += console->selection.flags_seen[flag - flags->items] != SEEN_WHOLE;
        if (flag->severity != SEVERITY_HIGH || ++grave > FLAGS_LISTED)
            continue;
        OWNED_MEMORY char *label = text_format("Line %" PRId64, flag->line);
        document_field(text, STYLE_FAINT, label);
        listing_add_flag(text, flag, false);
    }
    if (grave > FLAGS_LISTED)
        document_say(text, STYLE_DANGER, "and %s",
                     phrase_count(grave - FLAGS_LISTED, "more HIGH flag").text);
    if (unseen > 0)
        document_say(text, STYLE_CAUTION, "You have not yet scrolled to %s.",
                     phrase_count(unseen, "flag").text);
    else if (!console->selection.text_seen)
        document_say(text, STYLE_CAUTION, "The script has not been on screen yet.");
}

static void add_prefixes(const struct detail *detail, struct document *text)
{
    list_each (prefix, &detail->prefixes)
        document_write(text, STYLE_ACCENT, "%s%s %s", prefix == detail->prefixes.items ? "" : ", ",
                       *prefix, theme_sign(SIGN_MORE));
}

static void add_scope(const struct detail *detail, int approval, struct document *text)
{
    if (approval & APPROVE_EXACTLY) {
        document_field(text, STYLE_CAUTION, "Scope");
        document_write(text, STYLE_PLAIN,
                       "These same bytes, with the same interpreter, arguments, inputs and grants, "
                       "will run without asking until you revoke this.");
    } else if (approval & APPROVE_PREFIXES) {
        document_field(text, STYLE_CAUTION, "Scope");
        add_prefixes(detail, text);
        document_write(text, STYLE_PLAIN,
                       " will run without asking, with any further arguments, %s. Substitution, "
                       "redirection, an assignment, another command or another kind of flag asks "
                       "again. It grants nothing, and changes still get their second look.",
                       approval & APPROVE_SAVED ? "until you revoke this" : "until the gate stops");
    }
}

void decision_approve(struct console *console, int approval)
{
    const struct detail *detail = &console->selection.detail;
    bool wants_hosts = detail->story.proposed.hosts.count > 0;
    OWNED_DOCUMENT struct document text = {0};
    add_scope(detail, approval, &text);
    add_flag_concerns(console, &text);
    if (text.lines.count == 0 && !wants_hosts) {
        approve(console, approval);
        return;
    }
    info_add_heading(&text, &detail->story, true);
    const struct choice choices[] = {
        {'y', wants_hosts ? "with the hosts" : "approve", approve, approval | APPROVE_HOSTS},
        {wants_hosts ? 'w' : 0, "without", approve, approval},
        {0},
    };
    const char *more = approval & APPROVE_KEEPING ? " and keep its changes"
                       : approval                 ? " from now on"
                                                  : "";
    console_ask(console, text_format("Approve %s%s?", selected_name(console), more), &text,
                choices);
}

void decision_offer_standing(struct console *console, UNUSED int unused)
{
    static const struct choice choices[] = {
        {'1', "exactly this", decision_approve, APPROVE_EXACTLY},
        {'2', "the prefix, for now", decision_approve, APPROVE_PREFIXES},
        {'3', "the prefix, saved", decision_approve, APPROVE_PREFIXES | APPROVE_SAVED},
    };
    const struct detail *detail = &console->selection.detail;
    if (detail->prefixes.count == 0) {
        decision_approve(console, APPROVE_EXACTLY);
        return;
    }
    struct document text = {0};
    document_item(&text, STYLE_PLAIN, "1 ", "Exactly this script, until you revoke it");
    document_item(&text, STYLE_PLAIN, "2 ", "Any command like ");
    add_prefixes(detail, &text);
    document_write(&text, STYLE_PLAIN, " until the gate stops");
    document_item(&text, STYLE_PLAIN, "3 ", "The same, saved until you revoke it");
    console_ask(console, text_copy("What may run without asking?"), &text, choices);
}

static void refuse(struct console *console, int operation)
{
    OWNED_MEMORY char *reason = take(console->reason);
    send_decision(
        console, (struct control_request){(enum operation)operation, .text = reason},
        operation == OPERATION_REJECT
            ? text_format("Rejected %s.", selected_name(console))
            : text_format("Discarded %s %s.", changes_by(console), selected_name(console)));
}

static void confirm_refusal(struct console *console, int operation)
{
    struct document text = {0};
    document_field(&text, STYLE_FAINT, "Reason");
    document_write(&text, STYLE_PLAIN, "%s", console->reason ? console->reason : "none");
    document_say(&text, STYLE_CAUTION,
                 "This followed r with no pause, so it may be meant for another window.");
    console_confirm(
        console,
        operation == OPERATION_REJECT
            ? text_format("Reject %s?", selected_name(console))
            : text_format("Discard %s %s?", changes_by(console), selected_name(console)),
        &text, (struct choice){.label = console->prompt.verb, refuse, operation});
}

static bool on_reason(struct console *console, const char *reason)
{
    int operation = console->prompt.argument;
    if (console->prompt.serial != console->serial || console->selection.deciding) {
        console_say(console, STYLE_CAUTION, "Nothing was %sed: it changed as you typed.",
                    console->prompt.verb);
        return true;
    }
    if (!console->selection.shown || !guard_is_settled(&console->guard, console->stroke.time)) {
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

void decision_refuse(struct console *console, int operation)
{
    if (operation == OPERATION_REJECT)
        console_prompt(console, "Reason to reject:", "reject", on_reason);
    else
        console_prompt(console, "Reason to discard:", "discard", on_reason);
    console->prompt.argument = operation;
}

static void stop(struct console *console, UNUSED int unused)
{
    console_send(console, &(struct control_request){OPERATION_STOP, console->selection.id},
                 (struct console_request){text_format("Stopped %s.", selected_name(console))});
}

void decision_stop(struct console *console, UNUSED int unused)
{
    struct document text = {0};
    document_say(&text, STYLE_PLAIN, "All its processes end. What it has changed so far is held.");
    console_confirm(console, text_format("Stop %s?", selected_name(console)), &text,
                    (struct choice){.label = "stop it", stop});
}

static void keep(struct console *console, UNUSED int unused)
{
    const struct change_list *changes = &console->selection.changes;
    OWNED_STRINGS struct strings paths = {0};
    change_list_paths(changes, &paths);
    size_t chosen = change_list_tally(changes, 0, changes->count).chosen;
    send_decision(console, (struct control_request){OPERATION_KEEP, .paths = paths},
                  console->selection.detail.story.is_gathered
                      ? text_format("Kept %zu of the %s.", chosen, selected_name(console))
                      : text_format("Kept %s by %s.", phrase_count(chosen, "change").text,
                                    selected_name(console)));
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

void decision_keep(struct console *console, UNUSED int unused)
{
    const struct change_list *changes = &console->selection.changes;
    struct change_tally tally = change_list_tally(changes, 0, changes->count);
    OWNED_STRINGS struct strings paths = {0};
    change_list_paths(changes, &paths);
    OWNED_DOCUMENT struct document text = {0};
    if (tally.chosen < tally.choosable && paths.count == 0)
        console_say(console, STYLE_CAUTION, "No file is ticked; r discards them all.");
    else if (list_warnings(changes, &text) > 0)
        console_confirm(console, text_copy("Keep these too?"), &text,
                        (struct choice){.label = "keep", keep});
    else
        keep(console, 0);
}

static void undo(struct console *console, int is_selected)
{
    OWNED_MEMORY char *id = text_copy(is_selected ? console->selection.id : console->last_kept);
    if (text_equal(id, console->last_kept))
        free(take(console->last_kept));
    console_send(console, &(struct control_request){OPERATION_UNDO, id},
                 (struct console_request){text_copy("Undone: the files are as they were.")});
}

void decision_undo(struct console *console, UNUSED int unused)
{
    struct error error;
    if (console->selection.loaded &&
        story_allows(&console->selection.detail.story, EVENT_UNDOING, &error)) {
        undo(console, true);
        return;
    }
    const struct row *row = row_list_find(&console->queue, console->last_kept);
    struct document text = {0};
    document_say(&text, STYLE_PLAIN, "The files that %s changed go back to how they were.",
                 row ? row->name : console->last_kept);
    console_confirm(console, text_copy("Undo the changes that you last kept?"), &text,
                    (struct choice){.label = "undo", undo, false});
}

static void on_revoked(const struct console_request *sent)
{
    views[VIEW_STANDING]->on_open(sent->console);
}

/* This needs no confirmation: all that it can lead to is being asked again. */
void decision_revoke(struct console *console, UNUSED int unused)
{
    const struct standing *standing = &console->standing.items[console_pager(console)->mark];
    console_send(
        console, &(struct control_request){OPERATION_REVOKE, standing->id},
        (struct console_request){text_format("Revoked the approval of %s.",
                                             standing->prefix ? standing->prefix : standing->name),
                                 on_revoked});
}

static void quit(struct console *console, UNUSED int unused)
{
    console_leave(console);
}

void decision_quit(struct console *console, UNUSED int unused)
{
    size_t waiting = row_list_count(&console->queue, SECTION_WAITING);
    size_t running = 0; /* scripts: a gate that is stopping still finishes a keep or an undo */
    size_t growing = 0;
    list_each (row, &console->queue) {
        running += row->status == STATUS_RUNNING;
        growing += row_is_growing(row);
    }
    if (!console->summary.own_engine || waiting + running + console->sessions.count == 0) {
        console_leave(console);
        return;
    }
    struct document text = {0};
    if (running > 0)
        document_say(&text, STYLE_DANGER, "%s will be stopped.",
                     phrase_count(running, "running script").text);
    sessions_add_farewell(console, &text);
    if (growing > 0)
        document_say(&text, STYLE_PLAIN, "Changes that are not yet kept will still be there.");
    if (waiting > growing)
        document_say(&text, STYLE_PLAIN, "%s will wait until signoff is started again.",
                     phrase_count(waiting - growing, "proposal").text);
    console_confirm(console, text_copy("Quit, and close the gate?"), &text,
                    (struct choice){.label = "quit", quit});
    console->dialog.is_about_selection = false;
}

char *decision_scratch_path(const struct console *console)
{
    const struct selection *selection = &console->selection;
    const struct strings *scratch = &selection->detail.story.finished.scratch;
    size_t mark = selection->pagers[VIEW_CHANGES].mark;
    size_t rows = selection->changes.rows.count;
    return mark >= rows && mark - rows < scratch->count ? scratch->items[mark - rows] : NULL;
}

/* The digest guards against the path's having become one of the changes meanwhile. */
static void fetch_scratch(struct console *console, UNUSED int unused)
{
    char *path = decision_scratch_path(console);
    console_send(console,
                 &(struct control_request){OPERATION_KEEP, console->selection.id,
                                           console->selection.detail.story.changes_digest,
                                           .paths = {&path, 1}},
                 (struct console_request){text_format("Fetched %s into the workspace.", path)});
}

void decision_fetch_scratch(struct console *console, UNUSED int unused)
{
    struct document text = {0};
    document_say(&text, STYLE_PLAIN,
                 "It goes into the workspace as it is now in the draft, unread. The fetch gets an "
                 "entry of its own, where u undoes it.");
    console_confirm(console, text_format("Fetch %s?", decision_scratch_path(console)), &text,
                    (struct choice){.label = "fetch it", fetch_scratch});
}

static const struct change_row *current_row(const struct console *console)
{
    return &console->selection.changes.rows.items[console->selection.pagers[VIEW_CHANGES].mark];
}

static struct change_item *current_item(const struct console *console)
{
    return &console->selection.changes.items[current_row(console)->first];
}

bool decision_file_opens(const struct console *console)
{
    const struct change_item *item = current_item(console);
    return current_row(console)->folds || item->abridged || item->open;
}

void decision_open_file(struct console *console, UNUSED int unused)
{
    if (!current_row(console)->folds)
        current_item(console)->state = PREVIEW_WANTED;
    change_list_flip(&console->selection.changes, current_row(console));
    console->selection.pagers[VIEW_CHANGES].is_built = false;
}

void decision_tick_file(struct console *console, UNUSED int unused)
{
    const struct change_row *row = current_row(console);
    struct change_list *changes = &console->selection.changes;
    if (change_list_tally(changes, row->first, row->count).choosable == 0)
        console_say(console, STYLE_CAUTION, "There is no choice to make about this one.");
    change_list_toggle(changes, row->first, row->count);
    console->selection.pagers[VIEW_CHANGES].is_built = false;
}

void decision_tick_all(struct console *console, UNUSED int unused)
{
    change_list_toggle(&console->selection.changes, 0, console->selection.changes.count);
    console->selection.pagers[VIEW_CHANGES].is_built = false;
}

/* Never over an existing file, and never as a program. */
static bool write_copy(int file, const char *path, struct error *error)
{
    OWNED_FD int copy = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return error_system(error, "cannot write %s", path);
    if (fd_copy(file, copy, INT64_MAX, error) >= 0)
        return true;
    unlink(path);
    return error_wrap(error, "cannot write %s", path);
}

static void on_file(const struct console_request *sent)
{
    struct error error;
    if (write_copy(sent->file, sent->text, &error))
        console_say(sent->console, STYLE_GREEN, "Wrote a copy to %s", sent->text);
    else
        console_say(sent->console, STYLE_DANGER, "%s", error.text);
}

/* The script chose the name, and the operator may well paste it into a shell. */
static char *harmless_name(const char *path)
{
    char *name = text_format("held-%s", path_name(path));
    for (char *byte = name; *byte; byte++)
        if (!isascii(*byte) || (!isalnum(*byte) && !strchr(".-", *byte)))
            *byte = '_';
    return name;
}

static char *destination_of(const char *typed, const char *path)
{
    OWNED_MEMORY char *place = text_starts(typed, "~/")
                                   ? text_format("%s%s", path_home(), typed + 1)
                                   : text_copy(typed);
    OWNED_MEMORY char *name = harmless_name(path);
    struct stat status;
    if (stat(place, &status) == 0 && S_ISDIR(status.st_mode))
        return text_format("%s%s%s", place, text_ends(place, "/") ? "" : "/", name);
    return take(place);
}

static bool on_destination(struct console *console, const char *typed)
{
    if (console->prompt.serial != console->serial) {
        console_say(console, STYLE_CAUTION, "Nothing was copied: it changed as you typed.");
        return true;
    }
    const struct change *change = current_item(console)->change;
    enum side side = change->after.type == FILE_REGULAR ? SIDE_AFTER : SIDE_BEFORE;
    console_send(
        console,
        &(struct control_request){OPERATION_FILE, console->selection.id,
                                  console->selection.detail.story.changes_digest,
                                  .text = change->path, .side = side},
        (struct console_request){.on_done = on_file, .text = destination_of(typed, change->path)});
    return true;
}

void decision_copy_file(struct console *console, UNUSED int unused)
{
    const struct change *change = current_item(console)->change;
    if (current_row(console)->folds ||
        (change->after.type != FILE_REGULAR && change->before.type != FILE_REGULAR)) {
        console_say(console, STYLE_CAUTION, "Only a regular file can be copied out.");
        return;
    }
    OWNED_MEMORY char *suggestion = destination_of("/tmp", change->path);
    console_prompt(console, "Write a copy to:", "write", on_destination);
    prompt_insert(&console->prompt, suggestion, strlen(suggestion));
}
