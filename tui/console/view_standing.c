/* The approvals that also cover later proposals. */
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "tui/console/errand.h"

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

static void build(struct console *console, struct document *document)
{
    list_each (standing, &console->standing) {
        document_line(document, LINE_PROSE);
        struct mark *mark = document_mark(document, (size_t)(standing - console->standing.items));
        add_standing(document, standing);
        mark->end = document->text.size;
    }
    if (console->standing.count == 0)
        document_say(document, STYLE_PLAIN,
                     "There are none. On a script that waits, p offers one.");
}

static void on_standing(const struct errand *errand, struct control_reply *answer, UNUSED int file)
{
    struct console *console = errand->console;
    schema_free_list(&standing_schema, &console->standing);
    console->standing = take(answer->standing);
    console->pagers[VIEW_STANDING].is_built = false;
    guard_shown(&console->guard, clock_steady());
}

static void load(struct console *console)
{
    errand_send(console, &(struct control_request){OPERATION_STANDING},
                (struct errand){.on_done = on_standing});
}

const struct view view_standing = {
    .title = "Standing approvals",
    .build = build,
    .points_at_mark = true,
    .on_open = load,
};
