#include "tui/console/rescue.h"

#include <curses.h>
#include <signal.h>
#include <term.h>
#include <unistd.h>

#include "engine/base/memory.h"

#define MOUSE_OFF "\033[?1006;1000l"

static const int fatal_signals[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGILL,  SIGFPE,  SIGTRAP,
                                    SIGSYS,  SIGXCPU, SIGXFSZ, SIGALRM, SIGUSR1, SIGUSR2};

static struct {
    volatile sig_atomic_t is_needed;
    struct termios modes;
    char words[512];
    size_t size;
    struct sigaction earlier[NSIG];
    char stack[64 << 10]; /* in case the usual one has overflowed */
} rescue;

static void on_fatal_signal(int number)
{
    if (rescue.is_needed && write(STDOUT_FILENO, rescue.words, rescue.size) >= 0)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &rescue.modes);
    rescue.is_needed = false;
    sigaction(number, &rescue.earlier[number], NULL);
    (void)raise(number);
}

static int add_byte(int byte)
{
    if (rescue.size < sizeof rescue.words)
        rescue.words[rescue.size++] = (char)byte;
    return byte;
}

static void add_words(const char *words)
{
    while (*words)
        add_byte(*words++);
}

void rescue_prepare(const struct termios *modes, const char *last_words)
{
    static const char *const capabilities[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    rescue.modes = *modes;
    add_words(tigetstr("kmous") ? MOUSE_OFF : "");
    for (size_t i = 0; i < COUNT_OF(capabilities); i++)
        tputs(tigetstr(capabilities[i]), 1, add_byte);
    add_words(last_words);

    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = rescue.stack, .ss_size = sizeof rescue.stack}, NULL);
    struct sigaction handling = {.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction *earlier = &rescue.earlier[fatal_signals[i]];
        if (sigaction(fatal_signals[i], NULL, earlier) == 0 && earlier->sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &handling, NULL);
    }
}

void rescue_set_needed(bool is_needed)
{
    rescue.is_needed = is_needed;
}
