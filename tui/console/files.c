#include "tui/console/files.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "tui/console/state.h"

static const struct change_row *current_row(const struct console *console)
{
    return &console->selection.changes.rows.items[console->pagers[VIEW_CHANGES].mark];
}

static struct change_item *current_item(const struct console *console)
{
    return &console->selection.changes.items[current_row(console)->first];
}

bool files_current_opens(const struct console *console)
{
    const struct change_item *item = current_item(console);
    return current_row(console)->folds || item->abridged || item->open;
}

void files_open(struct console *console, UNUSED int unused)
{
    if (!current_row(console)->folds)
        current_item(console)->state = PREVIEW_WANTED;
    change_list_flip(&console->selection.changes, current_row(console));
    console->pagers[VIEW_CHANGES].is_built = false;
}

void files_toggle(struct console *console, UNUSED int unused)
{
    const struct change_row *row = current_row(console);
    struct change_list *changes = &console->selection.changes;
    if (change_list_tally(changes, row->first, row->count).choosable == 0)
        console_say(console, STYLE_CAUTION, "There is no choice to make about this one.");
    change_list_toggle(changes, row->first, row->count);
    console->pagers[VIEW_CHANGES].is_built = false;
}

void files_toggle_all(struct console *console, UNUSED int unused)
{
    change_list_toggle(&console->selection.changes, 0, console->selection.changes.count);
    console->pagers[VIEW_CHANGES].is_built = false;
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

static void on_file(const struct console_request *sent, UNUSED struct control_reply *reply,
                    int file)
{
    struct error error;
    if (write_copy(file, sent->text, &error))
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
        &(struct control_request){OPERATION_FILE, console->selection.id, .text = change->path,
                                  .side = side},
        (struct console_request){.on_done = on_file, .text = destination_of(typed, change->path)});
    return true;
}

void files_copy_out(struct console *console, UNUSED int unused)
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
