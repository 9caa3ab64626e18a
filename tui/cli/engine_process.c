#include "tui/cli/engine_process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/gate/control/client.h"
#include "engine/gate/gate.h"
#include "engine/proposal/address.h"
#include "tui/cli/command.h"
#include "tui/console/console.h"
#include "tui/phrase.h"
#include "tui/render.h"

/*
 * An operator's command that is run with a message as its last arguments, never through a shell.
 * One runs at a time. Of the messages that come meanwhile, only the latest is passed on.
 */
struct notify_command {
    struct loop *loop;
    struct strings command;
    struct strings next;
    bool busy;
};

/* A NULL command is one that does nothing. */
static bool notify_command_open(struct notify_command *notify, struct loop *loop,
                                const char *command, struct error *error)
{
    *notify = (struct notify_command){.loop = loop};
    return !command || process_split(command, &notify->command, error);
}

static pid_t start_next(struct notify_command *notify)
{
    OWNED_STRINGS struct strings argv = take(notify->next);
    struct error error;
    if (argv.count == 0)
        return -1;
    pid_t child = process_start(argv.items, (int[]){-1, -1, STDERR_FILENO}, true, &error);
    if (child < 0)
        print_line(stderr, "signoff: %s", error.text);
    return child;
}

static void on_finished(void *context, int status)
{
    struct notify_command *notify = context;
    struct error error;
    if (status != 0)
        print_line(stderr, "signoff: %s failed", notify->command.items[0]);
    pid_t child = start_next(notify);
    notify->busy = child > 0 && process_reap(notify->loop, child, on_finished, notify, &error);
}

static void add_rendered(struct strings *argv, const char *word)
{
    struct buffer rendered = {0};
    render_line(&rendered, word, strlen(word));
    strings_add_owned(argv, buffer_take(&rendered));
}

/* Each word goes through the renderer. `second` may be NULL. */
static void notify_command_run(struct notify_command *notify, const char *first, const char *second)
{
    if (notify->command.count == 0)
        return;
    strings_free(&notify->next);
    strings_add_all(&notify->next, &notify->command);
    add_rendered(&notify->next, first);
    if (second)
        add_rendered(&notify->next, second);
    if (!notify->busy)
        on_finished(notify, 0);
}

/* Passes on what is still waiting. */
static void notify_command_close(struct notify_command *notify)
{
    start_next(notify);
    strings_free(&notify->command);
}

struct engine_process {
    struct loop *loop;
    struct gate *gate;
    struct notify_command notifier;
    struct notify_command anchor; /* takes checkpoints elsewhere */
};

/* A reader that has stopped reading loses lines; it does not stall the engine. */
static void say(FILE *stream, const char *lead, const char *text)
{
    struct pollfd room = {.fd = fileno(stream), .events = POLLOUT};
    if (poll(&room, 1, 0) == 1 && room.revents == POLLOUT) {
        print_line(stream, "%s%s", lead, text);
        fflush(stream);
    }
}

static void on_waiting(void *context, const struct row *row)
{
    struct engine_process *engine = context;
    bool is_held = row->status == STATUS_HELD;
    struct label count = is_held ? phrase_count(row->change_count, "change")
                                 : phrase_count(row->flag_count, "flag");
    /* Our own words come first, so that no name can pass for an option. */
    OWNED_MEMORY char *text = text_format("%s %s: %s", is_held ? "Review" : "Approve", row->name,
                                          count.text);
    OWNED_MEMORY char *line = text_format("%s  %s", row->id, text);
    say(stdout, "waiting ", line);
    notify_command_run(&engine->notifier, "signoff", text);
}

static void on_checkpoint(void *context, const char *checkpoint)
{
    say(stdout, "checkpoint ", checkpoint);
    notify_command_run(&((struct engine_process *)context)->anchor, checkpoint, NULL);
}

static void on_notice(UNUSED void *context, const char *text)
{
    say(stderr, "signoff: ", text);
}

static void on_stop_signal(void *context)
{
    gate_stop(((struct engine_process *)context)->gate);
}

static bool open_engine(struct engine_process *engine, const char *state_folder,
                        const struct settings *settings, int console, struct error *error)
{
    static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};
    if (!(engine->loop = loop_new(error)))
        return false;
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        /* Under nohup a hang-up is to be ignored. */
        bool is_ignored = stop_signals[i] == SIGHUP && signal(SIGHUP, SIG_IGN) == SIG_IGN;
        if (is_ignored)
            continue;
        signal(stop_signals[i], SIG_DFL);
        if (!loop_on_signal(engine->loop, stop_signals[i], on_stop_signal, engine, error))
            return false;
    }
    if (!notify_command_open(&engine->notifier, engine->loop, settings->notify, error))
        return error_wrap(error, "--notify");
    if (!notify_command_open(&engine->anchor, engine->loop, settings->checkpoint_command, error))
        return error_wrap(error, "--checkpoint-command");
    struct gate_setup setup = {
        state_folder, settings, console, {on_waiting, on_checkpoint, on_notice, engine}};
    return (engine->gate = gate_open(engine->loop, &setup, error));
}

/*
 * Runs a gate until it is stopped, saying on stdout that it is ready and its checkpoints. `ready`
 * is written one byte once the gate is open, unless it is -1.
 */
static bool run_engine(const char *state_folder, const struct settings *settings, int console,
                       int ready, struct error *error)
{
    static struct engine_process engine;
    signal(SIGXFSZ, SIG_IGN);
    bool is_sound = open_engine(&engine, state_folder, settings, console, error);
    if (is_sound) {
        say(stdout, "signoff is ready; proposals go to ", gate_inbox_path(engine.gate));
        if (ready >= 0 && write(ready, "", 1) < 0)
            gate_stop(engine.gate);
        loop_run(engine.loop);
        is_sound = gate_close(engine.gate, error);
    }
    notify_command_close(&engine.notifier);
    notify_command_close(&engine.anchor);
    return is_sound;
}

/* The engine leaves the terminal's session, so that Ctrl-Z and an editor's Ctrl-C pass it by. */
__attribute__((noreturn)) static void
become_engine(const char *state_folder, const struct settings *settings, int console, int report)
{
    struct error error;
    OWNED_FD int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    setsid();
    for (int fd = 0; fd < 3; fd++)
        dup2(nothing, fd);
    if (run_engine(state_folder, settings, console, report, &error))
        _exit(0);
    dprintf(report, "%s", error.text);
    _exit(EXIT_BROKEN);
}

/* Waits for the engine to end, and fails with the error that it reported, if any. */
static bool read_failure(int report, const char *start, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    struct error unread;
    buffer_add_text(&text, start);
    fd_read_all(report, sizeof(error->text), &text, &unread);
    return text.size == 0 || error_set(error, "%s", text.data);
}

bool engine_process_with_console(const char *state_folder, const struct settings *settings,
                                 void (*on_ready)(const char *state_folder), struct error *error)
{
    int sockets[2];
    int report[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0 ||
        pipe2(report, O_CLOEXEC) < 0)
        return error_system(error, "cannot start the engine");
    fflush(NULL);
    pid_t engine = fork();
    if (engine < 0)
        return error_system(error, "cannot start the engine");
    fd_close(&sockets[engine != 0]);
    fd_close(&report[engine != 0]);
    if (engine == 0)
        become_engine(state_folder, settings, sockets[1], report[1]);

    OWNED_FD int words = report[0];
    OWNED_FD int socket = sockets[0];
    char first[2] = {0};
    bool is_ready = read(words, first, 1) == 1 && !*first;
    if (is_ready && on_ready)
        on_ready(state_folder);
    bool went_well = is_ready ? console_run(take_fd(&socket), error)
                              : error_set(error, "the engine ended as it started");
    went_well &= read_failure(words, first, error);
    waitpid(engine, NULL, 0);
    return went_well;
}

bool engine_process_check_terminal(struct error *error)
{
    return (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) ||
           error_set(error, "the console needs a terminal; `signoff serve` runs without one");
}

static int run_serve(const struct invocation *invocation, struct error *error)
{
    OWNED_SETTINGS struct settings settings = {0};
    if (!settings_load(invocation->given, &settings, error))
        return -1;
    OWNED_MEMORY char *state_folder = address_for_gate(invocation->dir, settings.workspace);
    return run_engine(state_folder, &settings, -1, -1, error) ? 0 : -1;
}

const struct command command_serve = {
    .name = "serve",
    .summary = "Run the gate without a console",
    .details =
        "Decide with `signoff list`, `show`, `approve` and `reject`, or attach consoles with\n"
        "`signoff`. Checkpoints of the log are printed as it goes.",
    .options = &settings_schema,
    .run = run_serve,
};

/* A running gate keeps its own settings, so any others would be silently without effect. */
static bool check_attaching(const json_t *given, const char *state_folder, struct error *error)
{
    size_t harmless = !!json_object_get(given, "workspace") + !!json_object_get(given, "config");
    return json_object_size(given) == harmless ||
           error_set(error,
                     "a gate is already running in %s with its own settings; attach without gate "
                     "options, or restart it with them",
                     state_folder);
}

/* With no word on where, a `serve` for the current folder comes first. */
static int connect_nearby(const struct invocation *invocation, struct error *error)
{
    if (json_object_size(invocation->given) > 0)
        return -1;
    OWNED_MEMORY char *state_folder = address_find(invocation->dir, NULL, error);
    return state_folder ? state_folder_connect(state_folder, error) : -1;
}

static bool open_console(const struct invocation *invocation, struct error *error)
{
    OWNED_SETTINGS struct settings settings = {0};
    if (!engine_process_check_terminal(error) ||
        !settings_load(invocation->given, &settings, error))
        return false;
    OWNED_MEMORY char *state_folder = address_for_gate(invocation->dir, settings.workspace);
    OWNED_FD int socket = connect_nearby(invocation, error);
    if (socket < 0 && (socket = state_folder_connect(state_folder, error)) < 0)
        return error->number == ECONNREFUSED &&
               engine_process_with_console(state_folder, &settings, NULL, error);
    return check_attaching(invocation->given, state_folder, error) &&
           console_run(take_fd(&socket), error);
}

static int run_console(const struct invocation *invocation, struct error *error)
{
    return open_console(invocation, error) ? 0 : -1;
}

const struct command command_console = {
    .name = "",
    .summary = "Review scripts that agents propose, and run the approved ones in a sandbox",
    .details = "With no command, this opens the console: attached to `signoff serve` if that is\n"
               "running, else with a gate of its own. `signoff demo` gives a tour.",
    .options = &settings_schema,
    .run = run_console,
};
