/* What stands in for a proposal while none is selected. */
#include "tui/console/phrase.h"
#include "tui/console/state.h"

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

static void build(struct console *console, struct document *document)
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
    list_each (sentence, &summary->sandbox)
        document_item(document, STYLE_PLAIN, theme_sign(SIGN_DOT), *sentence);
}

const struct view view_welcome = {.title = "The gate is open", .build = build};
