#include "tui/cli/host.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "engine/base/file.h"
#include "engine/gate/gate.h"
#include "tui/cli/herald.h"
#include "tui/console/console.h"
#include "tui/render.h"

struct host {
    struct loop *loop;
    struct gate *gate;
    struct herald notifier;
    struct herald anchor; /* takes checkpoints elsewhere */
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
    struct host *host = context;
    bool is_held = row->status == STATUS_HELD;
    long long count = is_held ? row->change_count : row->flag_count;
    /* Our own words come first, so that no name can pass for an option. */
    OWNED_MEMORY char *text = text_format("%s %s: %lld %s%s", is_held ? "Review" : "Approve",
                                          row->name, count, is_held ? "change" : "flag",
                                          count == 1 ? "" : "s");
    OWNED_MEMORY char *line = text_format("%s  %s", row->id, text);
    say(stdout, "waiting ", line);
    herald_tell(&host->notifier, "signoff", text);
}

static void on_checkpoint(void *context, const char *checkpoint)
{
    say(stdout, "checkpoint ", checkpoint);
    herald_tell(&((struct host *)context)->anchor, checkpoint, NULL);
}

static void on_notice(UNUSED void *context, const char *text)
{
    say(stderr, "signoff: ", text);
}

static void on_stop_signal(void *context)
{
    gate_stop(((struct host *)context)->gate);
}

static bool open_host(struct host *host, const char *state_folder, const struct settings *settings,
                      int console, struct error *error)
{
    static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};
    if (!(host->loop = loop_new(error)))
        return false;
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        /* Under nohup a hang-up is to be ignored. */
        bool is_ignored = stop_signals[i] == SIGHUP && signal(SIGHUP, SIG_IGN) == SIG_IGN;
        if (is_ignored)
            continue;
        signal(stop_signals[i], SIG_DFL);
        if (!loop_on_signal(host->loop, stop_signals[i], on_stop_signal, host, error))
            return false;
    }
    if (!herald_open(&host->notifier, host->loop, settings->notify, error))
        return error_wrap(error, "--notify");
    if (!herald_open(&host->anchor, host->loop, settings->checkpoint_command, error))
        return error_wrap(error, "--checkpoint-command");
    struct gate_setup setup = {
        state_folder, settings, console, {on_waiting, on_checkpoint, on_notice, host}};
    return (host->gate = gate_open(host->loop, &setup, error));
}

/* `ready` is written one byte once the gate is open, unless it is -1. */
static bool run_host(const char *state_folder, const struct settings *settings, int console,
                     int ready, struct error *error)
{
    static struct host host;
    signal(SIGXFSZ, SIG_IGN);
    bool is_sound = open_host(&host, state_folder, settings, console, error);
    if (is_sound) {
        say(stdout, "signoff is ready; proposals go to ", gate_inbox_path(host.gate));
        if (ready >= 0 && write(ready, "", 1) < 0)
            gate_stop(host.gate);
        loop_run(host.loop);
        is_sound = gate_close(host.gate, error);
    }
    herald_close(&host.notifier);
    herald_close(&host.anchor);
    return is_sound;
}

bool host_serve(const char *state_folder, const struct settings *settings, struct error *error)
{
    return run_host(state_folder, settings, -1, -1, error);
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
    if (run_host(state_folder, settings, console, report, &error))
        _exit(0);
    dprintf(report, "%s", error.text);
    _exit(EXIT_BROKEN);
}

/* The engine's last words, which come when it ends. */
static bool hear_failure(int report, const char *start, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    struct error unread;
    buffer_add_text(&text, start);
    fd_read_all(report, sizeof(error->text), &text, &unread);
    return text.size == 0 || error_set(error, "%s", text.data);
}

bool host_with_console(const char *state_folder, const struct settings *settings,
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
    went_well &= hear_failure(words, first, error);
    waitpid(engine, NULL, 0);
    return went_well;
}

bool host_check_terminal(struct error *error)
{
    return (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) ||
           error_set(error, "the console needs a terminal; `signoff serve` runs without one");
}
