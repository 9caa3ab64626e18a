#include "tui/console/widgets/terminal.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <term.h>
#include <termios.h>

#include "engine/base/clock.h"
#include "tui/console/widgets/theme.h"
#include "tui/render.h"

#define MOUSE_OFF "\033[?1006;1000l"

static const int fatal_signals[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGILL,  SIGFPE,  SIGTRAP,
                                    SIGSYS,  SIGXCPU, SIGXFSZ, SIGALRM, SIGUSR1, SIGUSR2};

/* Gives the terminal back when a signal is about to kill the console, as curses then cannot. */
static struct {
    volatile sig_atomic_t is_needed;
    struct termios modes;
    char sequence[512];
    size_t size;
    struct sigaction earlier[NSIG];
    char stack[64 << 10]; /* in case the usual one has overflowed */
} crash_restore;

static void on_fatal_signal(int number)
{
    if (crash_restore.is_needed &&
        write(STDOUT_FILENO, crash_restore.sequence, crash_restore.size) >= 0)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &crash_restore.modes);
    crash_restore.is_needed = false;
    sigaction(number, &crash_restore.earlier[number], NULL);
    (void)raise(number);
}

static int add_byte(int byte)
{
    if (crash_restore.size < sizeof crash_restore.sequence)
        crash_restore.sequence[crash_restore.size++] = (char)byte;
    return byte;
}

static void add_sequence(const char *sequence)
{
    while (*sequence)
        add_byte(*sequence++);
}

/* After newterm. `suffix` follows what the terminal's description says to send. */
static void prepare_crash_restore(const struct termios *modes, const char *suffix)
{
    static const char *const capabilities[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    crash_restore.modes = *modes;
    add_sequence(tigetstr("kmous") ? MOUSE_OFF : "");
    for (size_t i = 0; i < COUNT_OF(capabilities); i++)
        tputs(tigetstr(capabilities[i]), 1, add_byte);
    add_sequence(suffix);

    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = crash_restore.stack, .ss_size = sizeof crash_restore.stack},
                    NULL);
    struct sigaction handling = {.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction *earlier = &crash_restore.earlier[fatal_signals[i]];
        if (sigaction(fatal_signals[i], NULL, earlier) == 0 && earlier->sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &handling, NULL);
    }
}

enum {
    KEY_PASTE_START = KEY_CLICK + 1,
    KEY_PASTE_END,
    ESCAPE_DELAY_MS = 25,
    PASTE_SILENCE_MS = 2000, /* after which a paste that never ended is over */
};

#define WINDOW_TAKEN "\033[22;0t\033[?2004h"             /* save the title; bracket pastes */
#define WINDOW_RETURNED "\033[?2004l\033]2;\a\033[23;0t" /* the reverse */

static struct {
    SCREEN *screen;
    bool ours;
    bool is_window; /* it has a title and knows of pasting, or ignores both */
    bool pasting;
    int64_t last_key_at;
    size_t titled; /* the count in the title, plus one; 0 for none */
} terminal;

static void send_control(const char *sequence)
{
    if (!terminal.is_window)
        return;
    (void)fputs(sequence, stdout);
    (void)fflush(stdout);
}

static void take_over(void)
{
    terminal.ours = true;
    terminal.pasting = false;
    terminal.titled = 0;
    crash_restore.is_needed = true;
    send_control(WINDOW_TAKEN);
}

static void set_modes(void)
{
    raw();
    noecho();
    nonl();
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    typeahead(-1);
    set_escdelay(ESCAPE_DELAY_MS);
    define_key("\033[200~", KEY_PASTE_START);
    define_key("\033[201~", KEY_PASTE_END);
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
}

bool terminal_open(struct error *error)
{
    struct termios found;
    if (tcgetattr(STDIN_FILENO, &found) < 0)
        return error_system(error, "the console needs a terminal");
    const char *type = getenv("TERM") ? getenv("TERM") : "";
    (void)render_is_unicode();
    terminal.screen = newterm(NULL, stdout, stdin);
    if (!terminal.screen || !tigetstr("cup")) {
        terminal_close();
        return error_set(error, "cannot draw on a terminal of type \"%s\"; try TERM=xterm", type);
    }
    (void)atexit(terminal_close);
    terminal.is_window = !text_starts(type, "linux") && !text_starts(type, "vt");
    prepare_crash_restore(&found, terminal.is_window ? WINDOW_RETURNED : "");
    set_modes();
    theme_start();
    take_over();
    return true;
}

void terminal_close(void)
{
    if (!terminal.screen)
        return;
    terminal_release();
    if (!isendwin())
        endwin();
    delscreen(take(terminal.screen));
}

void terminal_release(void)
{
    if (!take(terminal.ours))
        return;
    flushinp(); /* keys meant for the console must not reach the shell */
    endwin();
    send_control(WINDOW_RETURNED);
    crash_restore.is_needed = false;
}

void terminal_reclaim(void)
{
    reset_prog_mode();
    flushinp();
    take_over();
    terminal_resized();
}

bool terminal_is_ours(void)
{
    return terminal.ours;
}

void terminal_suspend(bool whole_job)
{
    bool was_ours = terminal.ours;
    terminal_release();
    struct sigaction handling;
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &handling);
    sigset_t stop;
    sigset_t blocked;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, &blocked);
    kill(whole_job ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    sigaction(SIGTSTP, &handling, NULL);
    if (was_ours)
        terminal_reclaim();
}

void terminal_resized(void)
{
    struct winsize size;
    if (!terminal.ours)
        return;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
        resize_term(size.ws_row, size.ws_col);
    clearok(curscr, TRUE);
}

/* The key is 0 for what the console has no use for. */
static struct keystroke read_mouse(void)
{
    MEVENT event;
    if (getmouse(&event) != OK)
        return (struct keystroke){0};
    int key = event.bstate & BUTTON4_PRESSED   ? KEY_WHEEL_UP
              : event.bstate & BUTTON5_PRESSED ? KEY_WHEEL_DOWN
              : event.bstate & BUTTON1_PRESSED ? KEY_CLICK
                                               : 0;
    return (struct keystroke){.key = key, .row = event.y, .column = event.x};
}

static struct keystroke interpret(int key)
{
    switch (key) {
    case KEY_MOUSE:
        return read_mouse();
    case KEY_PASTE_START:
    case KEY_PASTE_END:
        terminal.pasting = key == KEY_PASTE_START;
        return (struct keystroke){0};
    case KEY_RESIZE:
        return (struct keystroke){0};
    case '\r':
    case KEY_ENTER:
        return (struct keystroke){.key = '\n'};
    case '\b':
    case 0x7F:
        return (struct keystroke){.key = KEY_BACKSPACE};
    default:
        return (struct keystroke){.key = key};
    }
}

void terminal_read(struct keystrokes *strokes)
{
    int64_t now = clock_steady();
    if (now - terminal.last_key_at > PASTE_SILENCE_MS)
        terminal.pasting = false;
    terminal.last_key_at = now;
    size_t arrived = 0;
    for (int key = getch(); key != ERR; key = getch(), arrived++) {
        struct keystroke stroke = interpret(key);
        stroke.time = now;
        stroke.pasted = terminal.pasting;
        if (stroke.key)
            *list_add(strokes) = stroke;
    }
    list_each (stroke, strokes)
        stroke->others = arrived - 1;
}

bool terminal_has_keys(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}

void terminal_set_title(size_t waiting)
{
    if (terminal.titled == waiting + 1)
        return;
    terminal.titled = waiting + 1;
    OWNED_MEMORY char *counted = text_format("\033]2;signoff: %zu waiting\a", waiting);
    send_control(waiting > 0 ? counted : "\033]2;signoff\a");
}
