/* What stands in for a proposal while none is selected. */
#include "tui/console/state.h"

static void add_command(struct document *document, const char *start, const char *path,
                        const char *end)
{
    OWNED_BUFFER struct buffer quoted = {0};
    text_add_quoted(&quoted, path);
    document_line(document, LINE_CODE);
    document_write(document, STYLE_PLAIN, "  ");
    document_hang(document);
    document_write(document, STYLE_CYAN, "%s%s%s", start, quoted.data, end);
}

static void build(struct console *console, struct document *document)
{
    const struct summary *summary = &console->summary;
    if (!summary->inbox)
        return;
    document_heading(document, "Nothing is waiting");
    document_say(document, STYLE_PLAIN, "Scripts appear here as agents propose them. To try it:");
    document_line(document, LINE_PROSE);
    add_command(document, "signoff submit --dir ", summary->state_folder, " -c 'echo hello'");
    add_command(document, "cat job.py > ", summary->inbox, "");
    document_heading(document, "The sandbox");
    list_each (sentence, &summary->sandbox)
        document_item(document, STYLE_PLAIN, theme_sign(SIGN_DOT), *sentence);
}

const struct view view_welcome = {.title = "The gate is open", .build = build};
