#include "tui/console/editor.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/base/process.h"
#include "tui/console/selection.h"
#include "tui/console/widgets/terminal.h"

struct editor {
    pid_t process;
    char *folder; /* private, and holding only the file */
    char *path;
    char *id;
    char *digest;
    struct hash unedited;
};

static void remove_folder(const char *folder)
{
    struct error ignored;
    (void)folder_remove(AT_FDCWD, folder, &ignored);
}

static void editor_release(struct editor **place)
{
    OWNED_MEMORY struct editor *editor = *place;
    if (!editor)
        return;
    if (editor->folder)
        remove_folder(editor->folder);
    free(editor->folder);
    free(editor->path);
    free(editor->id);
    free(editor->digest);
}

#define OWNED_EDITOR OWNED(editor_release)

static void on_edit_taken(const struct console_request *sent)
{
    remove_folder(sent->text);
    sent->console->selection.deciding = false;
}

static void on_edit_refused(const struct console_request *sent, const char *why)
{
    sent->console->selection.deciding = false;
    console_notice(sent->console, "Your edit was not taken, and is still in %s: %s", sent->text,
                   why);
}

static void send_edit(struct console *console, struct editor *editor)
{
    OWNED_BUFFER struct buffer code = {0};
    struct error error;
    if (!file_read(AT_FDCWD, editor->path, SCRIPT_LIMIT, &code, &error)) {
        on_edit_refused(&(struct console_request){.console = console, .text = editor->folder},
                        error.text);
        free(take(editor->folder));
    } else if (text_equal(hash_bytes(code.data, code.size).hex, editor->unedited.hex)) {
        console_say(console, STYLE_PLAIN, "The script is unchanged.");
    } else {
        console->selection.deciding = true;
        console_send(
            console,
            &(struct control_request){OPERATION_EDIT, editor->id, editor->digest, .code = code},
            (struct console_request){
                text_copy("Edited and scanned again. It still needs approval."), on_edit_taken,
                on_edit_refused, take(editor->folder)});
    }
}

static void take_terminal_back(struct console *console)
{
    if (console->lost.text[0]) {
        console_leave(console);
        return;
    }
    terminal_reclaim();
    watch_change(console->keyboard, POLLIN);
    selection_catch_up(console);
}

static void on_editor_exit(void *context, int status)
{
    struct console *console = context;
    OWNED_EDITOR struct editor *editor = take(console->editor);
    if (!editor)
        return;
    if (status == 0)
        send_edit(console, editor);
    else
        console_say(console, STYLE_DANGER, "The editor failed (%s %d), so the script is unchanged.",
                    WIFEXITED(status) ? "exit status" : "signal",
                    WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    take_terminal_back(console);
}

static const char *variable_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

/* The name is ours, since editors act on names such as .exrc and +command. */
static bool write_script(struct editor *editor, const struct detail *detail, struct error *error)
{
    OWNED_MEMORY char *folder = text_format("%s/signoff-edit-XXXXXX",
                                            variable_or("TMPDIR", "/tmp"));
    if (!mkdtemp(folder))
        return error_system(error, "cannot make a folder in %s", variable_or("TMPDIR", "/tmp"));
    editor->folder = take(folder);
    editor->path = text_format("%s/script%s", editor->folder,
                               language_extension(detail->story.proposed.language));
    OWNED_FD int file = open(editor->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return error_system(error, "cannot write %s", editor->path);
    return fd_write_all(file, detail->script.data, detail->script.size, error);
}

static bool start(struct console *console, struct editor *editor, struct error *error)
{
    OWNED_STRINGS struct strings command = {0};
    if (!process_split(variable_or("VISUAL", variable_or("EDITOR", "vi")), &command, error) ||
        !write_script(editor, &console->selection.detail, error))
        return false;
    strings_add(&command, editor->path);
    watch_change(console->keyboard, 0); /* the keys are the editor's; the engine is still heard */
    terminal_release();
    editor->process = process_start(command.items, (int[]){0, 1, 2}, false, error);
    if (editor->process > 0 &&
        process_reap(console->loop, editor->process, on_editor_exit, console, error))
        return true;
    take_terminal_back(console);
    return error_wrap(error, "check $VISUAL and $EDITOR");
}

void editor_open(struct console *console, UNUSED int unused)
{
    const struct detail *detail = &console->selection.detail;
    OWNED_EDITOR struct editor *editor = NEW(struct editor);
    editor->id = text_copy(console->selection.id);
    editor->digest = text_copy(story_digest(&detail->story, QUESTION_RUN));
    editor->unedited = hash_bytes(detail->script.data, detail->script.size);
    struct error error;
    if (start(console, editor, &error))
        console->editor = take(editor);
    else
        console_say(console, STYLE_DANGER, "No editor: %s", error.text);
}

void editor_abandon(struct console *console)
{
    OWNED_EDITOR struct editor *editor = take(console->editor);
    if (!editor)
        return;
    kill(editor->process, SIGHUP);
    free(take(editor->folder));
    print_line(stderr, "signoff: what you had saved of your edit is in %s", editor->path);
}
