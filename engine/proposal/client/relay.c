#include "engine/proposal/client/relay.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* A trickle goes out in ever larger pieces, since their number is limited. */
enum { PIECES_A_MILLISECOND = 8 };

/* One request at a time. */
struct lane {
    struct input_relay *relay;
    struct exchange *exchange;
};

struct input_relay {
    struct client *client;
    struct loop *loop;
    relay_failure_handler *on_failure;
    void *context;
    char *id;

    struct lane input;
    struct watch *stdin_watch; /* NULL while a piece is on its way: that is the backpressure */
    bool wants_input;
    bool input_is_over;
    int64_t short_pieces;
    struct timer *pause; /* NULL but for a while after a short piece */

    struct lane signal;
    bool catches_interrupts;
    bool was_interrupted;
    bool next_withdraws;
};

enum stdin_state stdin_examine(void)
{
    struct stat status;
    struct pollfd pipe = {.fd = STDIN_FILENO, .events = POLLRDHUP};
    int waiting = 0;
    if (isatty(STDIN_FILENO) || (ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0))
        return STDIN_LIVE;
    bool is_stream = fstat(STDIN_FILENO, &status) == 0 &&
                     (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
    return is_stream && poll(&pipe, 1, 0) == 0 ? STDIN_IDLE : STDIN_ENDED;
}

struct input_relay *relay_new(struct client *client, struct loop *loop,
                              relay_failure_handler *on_failure, void *context)
{
    struct input_relay *relay = NEW(struct input_relay);
    *relay = (struct input_relay){client,           loop, on_failure, context, .input = {relay},
                                  .signal = {relay}};
    return relay;
}

void relay_free(struct input_relay *relay)
{
    if (!relay)
        return;
    relay_stop(relay);
    exchange_abandon(relay->input.exchange);
    exchange_abandon(relay->signal.exchange);
    timer_free(relay->pause);
    free(relay->id);
    free(relay);
}

static void on_stdin(void *context, int events);
static void send_on(struct lane *lane, enum request_kind kind, struct buffer data);

static void watch_stdin(struct input_relay *relay)
{
    if (!relay->wants_input || relay->input_is_over || relay->input.exchange || relay->pause)
        watch_free(take(relay->stdin_watch));
    else if (!relay->stdin_watch)
        relay->stdin_watch = watch_new(relay->loop, STDIN_FILENO, POLLIN, on_stdin, relay);
}

/* A command must neither wait for input that was lost, nor take the rest for all of it. */
static void on_answer(void *context, UNUSED const struct result *result, UNUSED int files,
                      const struct error *failure)
{
    struct lane *lane = context;
    struct input_relay *relay = lane->relay;
    bool lost_input = failure && lane == &relay->input;
    lane->exchange = NULL;
    relay->input_is_over |= lost_input;
    watch_stdin(relay);
    if (!failure || failure->number == ECONNRESET)
        return;
    relay->on_failure(relay->context, failure);
    if (lost_input)
        send_on(&relay->signal, REQUEST_WITHDRAW, (struct buffer){0});
}

static void send_on(struct lane *lane, enum request_kind kind, struct buffer data)
{
    struct input_relay *relay = lane->relay;
    struct request request = {
        .kind = kind, .proposal = {.id = relay->id, .code = data}, .inputs = -1, .detached = true};
    struct exchange_events events = {.on_end = on_answer, .context = lane};
    struct error error;
    exchange_abandon(lane->exchange);
    lane->exchange = client_send(relay->client, relay->loop, &request, &events, &error);
    if (!lane->exchange)
        on_answer(lane, NULL, -1, &error);
}

static void on_pause_end(void *context)
{
    struct input_relay *relay = context;
    timer_free(take(relay->pause));
    watch_stdin(relay);
}

static void on_stdin(void *context, UNUSED int events)
{
    struct input_relay *relay = context;
    char data[INPUT_PIECE_SIZE];
    ssize_t size = read(STDIN_FILENO, data, sizeof(data));
    struct error error;
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    relay->input_is_over = size <= 0;
    relay->next_withdraws &= size <= 0;
    if (size > 0 && size < INPUT_PIECE_SIZE) {
        relay->pause = timer_new(relay->loop, on_pause_end, relay);
        timer_start(relay->pause, relay->short_pieces++ / PIECES_A_MILLISECOND);
    }
    if (size >= 0) {
        send_on(&relay->input, REQUEST_INPUT, (struct buffer){data, (size_t)size});
    } else {
        error_format_errno(&error, "cannot read standard input");
        on_answer(&relay->input, NULL, -1, &error);
    }
    watch_stdin(relay);
}

static void catch_interrupts(struct input_relay *relay, bool is_wanted);

/* Someone who types on after Ctrl-C, as at a prompt, does not mean the next one as a second. */
static void on_interrupt(void *context)
{
    struct input_relay *relay = context;
    bool withdraws = relay->next_withdraws;
    relay->was_interrupted = relay->next_withdraws = true;
    send_on(&relay->signal, withdraws ? REQUEST_WITHDRAW : REQUEST_INTERRUPT, (struct buffer){0});
    if (withdraws)
        catch_interrupts(relay, false);
}

/* A shell has its background jobs ignore SIGINT, but a blocked signal would come all the same. */
static void catch_interrupts(struct input_relay *relay, bool is_wanted)
{
    struct sigaction action;
    struct error ignored;
    sigset_t interrupt;
    if (is_wanted == relay->catches_interrupts ||
        (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == SIG_IGN))
        return;
    relay->catches_interrupts = is_wanted &&
                                loop_on_signal(relay->loop, SIGINT, on_interrupt, relay, &ignored);
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    if (!is_wanted)
        sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

void relay_follow(struct input_relay *relay, const struct progress *progress)
{
    text_replace(&relay->id, progress->id);
    relay->wants_input = progress->wants_input;
    watch_stdin(relay);
    catch_interrupts(relay, progress->wants_interrupts);
}

void relay_stop(struct input_relay *relay)
{
    relay->wants_input = false;
    watch_stdin(relay);
    catch_interrupts(relay, false);
}

bool relay_was_interrupted(const struct input_relay *relay)
{
    return relay->was_interrupted;
}
