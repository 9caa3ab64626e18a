#include "engine/sandbox/remote/exchange.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/task.h"
#include "engine/sandbox/launcher/identity.h"
#include "engine/sandbox/remote/replica.h"
#include "engine/sandbox/remote/wire.h"

enum { SLOW_TO_SEND = 256 << 10 };

struct file_exchange {
    struct exchange_setup setup;
    struct replica_step step;
    struct wire_changes heard; /* the last message */
    char *rest;                /* where this end's next piece starts */
    struct strings contested;  /* to tell the worker, with the next exchange */
    struct strings telling;    /* with this one */
    int64_t clock;             /* when this exchange began, if it goes out; or 0 */
    bool wants_back;
    int64_t brought;
    pid_t task;
    bool awaits_message;
    bool is_stopped;
    bool is_freed; /* once its task has ended */
};

static bool is_worker(const struct file_exchange *exchange)
{
    return exchange->setup.aside != NULL;
}

struct file_exchange *exchange_new(const struct exchange_setup *setup)
{
    struct file_exchange *exchange = NEW(struct file_exchange);
    *exchange = (struct file_exchange){
        .setup = *setup,
        .step = {text_copy(setup->root), text_copy(setup->aside), .before = -1, .after = -1,
                 .incoming = -1, .outgoing = -1},
        .awaits_message = setup->aside != NULL,
    };
    return exchange;
}

void exchange_stop(struct file_exchange *exchange)
{
    exchange->is_stopped = true;
    if (exchange->task && (exchange->step.incoming < 0 || is_worker(exchange)))
        kill(exchange->task, SIGKILL);
}

void exchange_free(struct file_exchange *exchange)
{
    if (!exchange)
        return;
    exchange_stop(exchange);
    exchange->is_freed = true;
    fd_discard(&exchange->step.before);
    fd_discard(&exchange->step.after);
    fd_discard(&exchange->step.outgoing);
    fd_discard(&exchange->step.incoming);
    if (exchange->task) {
        TEMP_FAILURE_RETRY(waitid(P_PID, exchange->task, &(siginfo_t){0}, WEXITED | WNOWAIT));
        return;
    }
    schema_free(&wire_changes_schema, &exchange->heard);
    strings_free(&exchange->contested);
    strings_free(&exchange->telling);
    free(exchange->rest);
    free((char *)exchange->step.root);
    free((char *)exchange->step.aside);
    free(exchange);
}

static int64_t size_of(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 ? status.st_size : 0;
}

static void send_piece(struct file_exchange *exchange)
{
    OWNED_FD int piece = take_fd(&exchange->step.outgoing);
    struct wire_changes changes = {exchange->rest != NULL, exchange->wants_back, exchange->clock,
                                   exchange->telling};
    if (is_worker(exchange) && size_of(piece) > SLOW_TO_SEND)
        wire_send(exchange->setup.channel, WIRE_SENDING, NULL);
    wire_send_with(exchange->setup.channel, WIRE_CHANGES,
                   schema_to_json(&wire_changes_schema, &changes),
                   size_of(piece) > 0 ? take_fd(&piece) : -1);
    exchange->awaits_message = true;
}

/* The worker packs once it has had the last piece, and the engine goes on until both have. */
static void go_on(struct file_exchange *exchange)
{
    bool is_done = !exchange->rest && !exchange->heard.more;
    if (is_worker(exchange) || exchange->step.outgoing >= 0 || !is_done) {
        send_piece(exchange);
        if (!is_worker(exchange) || !is_done)
            return;
    }
    exchange->step.fresh.from = exchange->heard.clock ?: exchange->step.fresh.from;
    exchange->step.last_step = is_worker(exchange) ? clock_now() : 0;
    exchange->setup.on_done(exchange->setup.context, NULL);
}

static bool advance(void *context, void *report, struct error *error)
{
    const struct file_exchange *exchange = context;
    identity_reach_own_files();
    return replica_advance(&exchange->step, report, error);
}

static void on_advanced(void *context, void *answer, const struct error *failure)
{
    struct file_exchange *exchange = context;
    struct replica_report *report = answer;
    exchange->task = 0;
    if (exchange->is_freed) {
        exchange_free(exchange);
        return;
    }
    if (exchange->is_stopped)
        return;
    if (failure) {
        exchange->setup.on_done(exchange->setup.context, failure);
        return;
    }
    fd_discard(&exchange->step.incoming);
    fd_discard(&exchange->step.before);
    exchange->step.before = take_fd(&exchange->step.after);
    if (exchange->step.outgoing >= 0)
        text_replace(&exchange->rest, report->rest);
    list_each (path, &report->conflicts) {
        if (is_worker(exchange))
            exchange->setup.on_conflict(exchange->setup.context, *path);
        else if (exchange->contested.count < WIRE_CONTESTED_LIMIT)
            strings_add(&exchange->contested, *path);
    }
    go_on(exchange);
}

static bool start_step(struct file_exchange *exchange, bool packs, struct error *error)
{
    static const struct task_type type = {&replica_report_schema, advance, on_advanced};
    struct replica_step *step = &exchange->step;
    step->resume = exchange->rest;
    step->contested = is_worker(exchange) ? &exchange->heard.contested : NULL;
    return (step->after = fd_from_bytes(NULL, 0, error)) >= 0 &&
           (!packs || (step->outgoing = fd_from_bytes(NULL, 0, error)) >= 0) &&
           (exchange->task = task_start(exchange->setup.loop, &type, exchange, error));
}

bool exchange_begin(struct file_exchange *exchange, enum exchange_ways ways, struct error *error)
{
    strings_free(&exchange->telling);
    exchange->wants_back = ways & EXCHANGE_BACK;
    exchange->brought = 0;
    if (!(ways & EXCHANGE_OUT)) {
        exchange->clock = 0;
        send_piece(exchange);
        return true;
    }
    exchange->telling = take(exchange->contested);
    exchange->clock = clock_now();
    return start_step(exchange, true, error);
}

bool exchange_receive(struct file_exchange *exchange, const json_t *message, int attachment,
                      bool is_live, struct error *error)
{
    int64_t limit = exchange->setup.limit;
    if (!take(exchange->awaits_message))
        return error_set(error, "files came out of turn");
    schema_free(&wire_changes_schema, &exchange->heard);
    exchange->heard = (struct wire_changes){0};
    if (!schema_from_json(&wire_changes_schema, message, &exchange->heard, error) ||
        (attachment >= 0 && !wire_keep_bundle(attachment, &exchange->step.incoming, error)))
        return false;
    /* Each piece but the last is full, so that there is an end to them. */
    exchange->brought += exchange->heard.more ? MAX(size_of(attachment), REPLICA_PIECE)
                                              : size_of(attachment);
    if (limit && exchange->brought > limit)
        return error_set(error, "the worker's files are over the limit of %s",
                         size_label(limit).text);
    exchange->step.is_live = is_live;
    exchange->step.fresh.to = exchange->heard.clock;
    bool packs = is_worker(exchange) ? exchange->heard.wants_back && !exchange->heard.more
                                     : exchange->rest != NULL;
    if (packs || attachment >= 0)
        return start_step(exchange, packs, error);
    go_on(exchange);
    return true;
}
