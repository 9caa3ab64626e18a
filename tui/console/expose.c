#include "tui/console/expose.h"

#include <string.h>

#include "engine/base/path.h"
#include "tui/phrase.h"

#define SUGGESTION "`signoff expose "

/* Those that needed quotes are left for the operator to type. */
static struct strings suggested_paths(const struct console *console)
{
    struct strings paths = {0};
    list_each (note, &console->selection.detail.story.finished.notes) {
        const char *start = console->page ? NULL : strstr(*note, SUGGESTION);
        if (!start)
            continue;
        start += strlen(SUGGESTION);
        OWNED_MEMORY char *words = text_slice(start, strcspn(start, "`'"));
        for (char *rest = words, *word; (word = strsep(&rest, " "));)
            if (*word == '/' && !strings_contain(&paths, word) &&
                !strings_contain(&console->summary.sandbox.expose, word))
                strings_add(&paths, word);
    }
    return paths;
}

bool expose_is_suggested(const struct console *console)
{
    OWNED_STRINGS struct strings paths = suggested_paths(console);
    return paths.count > 0;
}

static void expose(struct console *console, UNUSED int unused)
{
    OWNED_MEMORY char *listed = strings_join(&console->to_expose, ", ");
    console_send(console, &(struct control_request){OPERATION_EXPOSE, .paths = console->to_expose},
                 (struct console_request){text_format("Scripts can now read %s", listed)});
}

static void ask_for_path(struct console *console, int unused);

/* Takes the paths. A script may have chosen them, so the question says where links lead. */
static void ask(struct console *console, struct strings paths)
{
    static const struct choice choices[] = {
        {'y', "expose", expose}, {'o', "another path", ask_for_path}, {0}};
    struct document text = {0};
    strings_free(&console->to_expose);
    console->to_expose = paths;
    list_each (path, &paths) {
        OWNED_MEMORY char *real = realpath(*path, NULL);
        document_item(&text, STYLE_CAUTION, theme_sign(SIGN_DOT), *path);
        if (real && !text_equal(real, *path))
            document_write(&text, STYLE_YELLOW, " %s %s", theme_sign(SIGN_ARROW), real);
    }
    document_say(&text, STYLE_PLAIN,
                 "Every script and session may read all that is there, until the gate stops. "
                 "Standing approvals are suspended.");
    console_ask(console, text_format("Expose %s?", phrase_count(paths.count, "path").text), &text,
                choices);
}

static bool on_path(struct console *console, const char *typed)
{
    struct strings paths = {0};
    if (*typed != '/' && !text_starts(typed, "~/")) {
        console_say(console, STYLE_CAUTION, "The path must start with / or ~/.");
        return false;
    }
    strings_add_owned(
        &paths, text_format("%s%s", *typed == '~' ? path_home() : "", typed + (*typed == '~')));
    ask(console, paths);
    return true;
}

static void ask_for_path(struct console *console, UNUSED int unused)
{
    console_prompt(console, "Let scripts read:", "expose", on_path);
}

void expose_offer(struct console *console, UNUSED int unused)
{
    struct strings paths = suggested_paths(console);
    if (paths.count > 0)
        ask(console, paths);
    else
        ask_for_path(console, 0);
}
