#include "tui/console/views/view.h"

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "tui/console/state.h"
#include "tui/phrase.h"

static void add_command(struct document *document, const char *start, const char *path)
{
    OWNED_BUFFER struct buffer quoted = {0};
    OWNED_MEMORY char *brief = phrase_path(path);
    size_t home = text_starts(brief, "~/") ? 2 : 0;
    buffer_add(&quoted, brief, home);
    text_add_quoted(&quoted, brief + home);
    document_line(document, LINE_CODE);
    document_write(document, STYLE_PLAIN, "  ");
    document_hang(document);
    document_write(document, STYLE_CYAN, "%s%s", start, quoted.data);
}

/* What stands in for a proposal while none is selected. */
static void build_welcome(struct console *console, struct document *document)
{
    const struct summary *summary = &console->summary;
    if (!summary->inbox)
        return;
    document_heading(document, "Nothing is waiting");
    document_say(document, STYLE_PLAIN, "Scripts appear here as agents propose them. To try it:");
    document_line(document, LINE_PROSE);
    add_command(document, "export SIGNOFF_DIR=", summary->state_folder);
    document_say(document, STYLE_CYAN, "  signoff submit -c 'echo hello'");
    document_line(document, LINE_PROSE);
    document_say(document, STYLE_PLAIN, "or straight down the pipe:");
    document_line(document, LINE_PROSE);
    add_command(document, "cat job.py > ", summary->inbox);
    document_heading(document, "The sandbox");
    info_add_sandbox(document, summary);
}

static const struct view view_welcome = {.title = "The gate is open", .build = build_welcome};

static void add_standing(struct document *document, const struct standing *standing)
{
    if (standing->prefix)
        document_write(document, STYLE_BOLD, "%s %s", standing->prefix, theme_sign(SIGN_MORE));
    else
        document_write(document, STYLE_BOLD, "exactly %s", standing->name);
    document_write(document, STYLE_PLAIN, " for %s", user_label((uid_t)standing->proposer).text);
    if (standing->suspended) {
        document_item(document, STYLE_CAUTION, " ", "Not in force, ");
        document_write(document, STYLE_CAUTION, "as this gate has %s", standing->suspended);
    }
    document_item(document, STYLE_FAINT, " ", standing->saved ? "saved" : "until the gate stops");
    document_write(document, STYLE_FAINT, ", by %s", actor_label(&standing->actor).text);
    if (standing->digest)
        document_write(document, STYLE_FAINT, ", digest %.12s", standing->digest);
    list_each (host, &standing->hosts)
        document_write(document, STYLE_YELLOW, ", with network access to %s", *host);
    list_each (rule, &standing->rules)
        document_write(document, STYLE_YELLOW, ", even if flagged by %s", *rule);
}

/* The approvals that also cover later proposals. */
static void build_standing(struct console *console, struct document *document)
{
    list_each (standing, &console->standing) {
        document_line(document, LINE_PROSE);
        struct document_mark *mark = document_mark(document,
                                                   (size_t)(standing - console->standing.items));
        add_standing(document, standing);
        mark->end = document->text.size;
    }
    if (console->standing.count == 0)
        document_say(document, STYLE_PLAIN,
                     "There are none. On a script that waits, p offers one.");
}

static void on_standing(const struct console_request *sent)
{
    struct console *console = sent->console;
    schema_free_list(&standing_schema, &console->standing);
    console->standing = take(sent->reply->standing);
    console->pagers[VIEW_STANDING].is_built = false;
    guard_shown(&console->guard, clock_steady());
}

static void load_standing(struct console *console)
{
    console_send(console, &(struct control_request){OPERATION_STANDING},
                 (struct console_request){.on_done = on_standing});
}

static const struct view view_standing = {
    .title = "Standing approvals",
    .build = build_standing,
    .points_at_mark = true,
    .on_open = load_standing,
};

/* The files in the workspace that scripts do not see. */
static void build_hidden(struct console *console, struct document *document)
{
    if (!console->summary.sandbox.workspace)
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

static void on_hidden(const struct console_request *sent)
{
    struct console *console = sent->console;
    strings_free(&console->hidden);
    console->hidden = take(sent->reply->paths);
    console->pagers[VIEW_HIDDEN].is_built = false;
}

static void load_hidden(struct console *console)
{
    console_send(console, &(struct control_request){OPERATION_HIDDEN},
                 (struct console_request){.on_done = on_hidden});
}

static const struct view view_hidden = {
    .title = "Hidden files", .build = build_hidden, .on_open = load_hidden};

/* Alerts, refused input and trouble in the engine since the console opened, newest first. */
static void build_notices(struct console *console, struct document *document)
{
    const struct strings *notices = &console->notices;
    for (size_t index = notices->count; index-- > 0;)
        document_item(document, index >= console->notices_read ? STYLE_YELLOW : STYLE_PLAIN,
                      theme_sign(SIGN_DOT), notices->items[index]);
    if (notices->count == 0)
        document_say(document, STYLE_PLAIN, "There have been none.");
    console->notices_read = notices->count;
}

static const struct view view_notices = {.title = "Notices", .build = build_notices};

/* The action that opens it fills it, from the table of actions. */
static const struct view view_help = {.title = "Help"};

const struct view *const views[VIEW_COUNT] = {
    [VIEW_SCRIPT] = &view_script,     [VIEW_DIFF] = &view_diff,
    [VIEW_FLAGS] = &view_flags,       [VIEW_OUTPUT] = &view_output,
    [VIEW_OBSERVED] = &view_observed, [VIEW_CHANGES] = &view_changes,
    [VIEW_INFO] = &view_info,         [VIEW_WELCOME] = &view_welcome,
    [VIEW_HELP] = &view_help,         [VIEW_STANDING] = &view_standing,
    [VIEW_HIDDEN] = &view_hidden,     [VIEW_NOTICES] = &view_notices,
    [VIEW_SESSIONS] = &view_sessions,
};

bool view_applies(enum view_id view, const struct detail *detail)
{
    return !views[view]->applies || views[view]->applies(detail);
}

enum view_id view_for(const struct detail *detail)
{
    /* A diff folds what is unchanged, which is only fair if someone has read that. */
    bool base_was_seen = detail->previous_seen || detail->story.edited.version.digest;
    if (detail->story.status == STATUS_PENDING)
        return base_was_seen && view_applies(VIEW_DIFF, detail) ? VIEW_DIFF : VIEW_SCRIPT;
    if (detail->story.finished.changes.count > 0 || detail->story.is_gathered)
        return VIEW_CHANGES;
    return view_applies(VIEW_OUTPUT, detail) ? VIEW_OUTPUT : VIEW_SCRIPT;
}
