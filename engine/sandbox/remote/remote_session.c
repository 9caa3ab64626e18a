/*
 * A session on a worker, from the engine's side. The folder here stays the truth: a command is sent
 * after an exchange of differences, and its end is told after another. Nothing that the worker says
 * is trusted, and any fault of its own ends the session.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/sandbox/host/forward.h"
#include "engine/sandbox/remote/exchange.h"
#include "engine/sandbox/remote/remote.h"
#include "engine/sandbox/remote/remote_process.h"
#include "engine/sandbox/remote/replica.h"
#include "engine/sandbox/remote/tunnel.h"

enum {
    /* While processes run, exchanges are at least so far apart, and take a tenth of the time. */
    EXCHANGE_PAUSE_MS = 500,
    EXCHANGE_PAUSE_FACTOR = 9,
    /* What is passed on in a second, of all that belongs to no command. */
    UNASKED_PER_SECOND = 1 << 20,
    NOTE_COST = UNASKED_PER_SECOND / 20,
};

enum run_phase {
    RUN_WAITING, /* for an exchange */
    RUN_SENT,
    RUN_ENDED, /* its outcome or failure waits for an exchange */
};

struct remote_run {
    struct run run;
    TAILQ_ENTRY(remote_run) link;
    struct remote_session *session;
    struct run_events events;
    struct wire_command sent;
    int inputs;
    enum run_phase phase;
    int64_t awaits; /* the number of that exchange */
    struct timer *deadline;
    bool cancelled;
    int64_t streamed[STREAM_COUNT];
    struct buffer early_input;
    int64_t unread_input;
    bool input_is_open;
    struct outcome outcome;
    struct error failure; /* has no text if the outcome stands */
};

struct status_request {
    session_status_handler *handler;
    void *context;
};

struct remote_session {
    struct session_sandbox sandbox;
    LIST_ENTRY(remote_session) link;
    struct remote *remote;
    struct session_events events;
    struct remote_process *process;
    struct channel *channel; /* NULL once it has failed or is closed */
    struct timer *silence;
    bool has_greeted;
    bool is_receiving; /* files, behind which all else waits */
    bool is_closed;

    TAILQ_HEAD(, remote_run) runs;
    int64_t last_id; /* of a command or a connection */
    struct forwarder *forwarder;
    struct tunnels *tunnels;

    /* Exchanges are numbered from 1. */
    struct file_exchange *exchange;
    int64_t begun;
    int64_t done;
    enum exchange_ways wanted; /* of the next, or 0 */
    int64_t began_at;
    struct timer *next_exchange;

    struct session_status status;
    bool has_news;      /* the status has yet to be told */
    int64_t idle_after; /* it will be empty after this exchange; or 0 */
    struct {
        struct status_request *items;
        size_t count;
    } inspections;
    size_t inspected; /* how many of them have been answered */
    size_t overdue;   /* answers that are no longer waited for */
    struct timer *inspection_deadline;
    bool is_impatient; /* it has passed */
    int64_t second_end;
    int64_t unasked;

    struct finish_request {
        loop_handler *handler;
        void *context;
        int64_t awaits; /* an exchange */
    } ending;
    struct timer *finish_deadline; /* for the next piece */
    int64_t last_exchange;         /* once the worker's sandbox has failed, or 0 */

    /* Events come one a turn, as each may close the session. */
    struct timer *next_event;
    struct error failure;
    bool has_told;
};

static void wake(struct remote_session *session)
{
    timer_start(session->next_event, 0);
}

/* Closing the channel ends the worker and all that it runs, if it can still hear. */
static void hang_up(struct remote_session *session, int64_t patience)
{
    exchange_stop(session->exchange);
    forwarder_free(take(session->forwarder));
    tunnels_free(take(session->tunnels));
    channel_free(take(session->channel));
    timer_stop(session->finish_deadline);
    timer_stop(session->silence);
    timer_stop(session->next_exchange);
    remote_process_stop_after(session->process, patience);
}

static void fail(struct remote_session *session, const struct error *failure, int64_t patience)
{
    if (!session->channel)
        return;
    session->failure = *failure;
    hang_up(session, patience);
    wake(session);
}

static void fail_as_hung(void *context)
{
    struct remote_session *session = context;
    struct error failure = {.text = WORKER_LOST ": it stopped answering"};
    if (remote_process_is_gone(session->process))
        remote_explain_close(session->has_greeted, NULL, &failure);
    fail(session, &failure, 0);
}

static void on_close(void *context, const struct error *cause)
{
    struct remote_session *session = context;
    struct error failure;
    remote_explain_close(session->has_greeted, cause, &failure);
    fail(session, &failure, REMOTE_GRACE_MS);
}

/* Takes the body. */
static void request(struct remote_session *session, enum wire_type type, json_t *body)
{
    if (session->channel)
        wire_send(session->channel, type, body);
    else
        json_decref(body);
}

static void request_about(struct remote_session *session, enum wire_type type, int64_t id)
{
    request(session, type, schema_to_json(&wire_item_schema, &(struct wire_item){id}));
}

/* Exchanges. */

static void begin_exchange(struct remote_session *session)
{
    struct error error;
    if (!session->channel || !session->has_greeted || session->done < session->begun ||
        !session->wanted)
        return;
    session->begun++;
    session->began_at = clock_steady();
    timer_stop(session->next_exchange);
    if (!exchange_begin(session->exchange, take(session->wanted), &error))
        fail(session, &error, REMOTE_GRACE_MS);
}

/* Returns the number of one that begins after now. */
static int64_t want_exchange(struct remote_session *session, enum exchange_ways ways)
{
    int64_t number = session->begun + 1;
    session->wanted |= ways;
    begin_exchange(session);
    return number;
}

static void on_exchange_due(void *context)
{
    want_exchange(context, EXCHANGE_BOTH);
}

static bool is_at_work(const struct remote_session *session)
{
    return !TAILQ_EMPTY(&session->runs) || session->status.processes.count > 0;
}

static void send_input(const struct remote_run *run, const char *data, size_t size)
{
    struct wire_item item = {run->sent.id, .data = {(char *)data, size}};
    request(run->session, WIRE_INPUT, schema_to_json(&wire_item_schema, &item));
}

static void send_run(struct remote_run *run)
{
    OWNED_BUFFER struct buffer input = take(run->early_input);
    run->phase = RUN_SENT;
    wire_send_with(run->session->channel, WIRE_RUN,
                   schema_to_json(&wire_command_schema, &run->sent), take_fd(&run->inputs));
    if (input.size > 0)
        send_input(run, input.data, input.size);
    if (run->sent.command.takes_input && !run->input_is_open)
        send_input(run, NULL, 0);
}

static void on_exchanged(void *context, const struct error *failure)
{
    struct remote_session *session = context;
    struct remote_run *run;
    if (failure) {
        fail(session, failure, REMOTE_GRACE_MS);
        return;
    }
    session->done = session->begun;
    if (session->idle_after && session->idle_after <= session->done) {
        schema_free(&session_status_schema, &session->status);
        session->idle_after = 0;
        session->has_news = true;
    }
    TAILQ_FOREACH (run, &session->runs, link) {
        if (run->phase == RUN_WAITING && run->awaits <= session->done)
            send_run(run);
    }
    int64_t pause = (clock_steady() - session->began_at) * EXCHANGE_PAUSE_FACTOR;
    /* The first is the whole copy, and says nothing of the next. */
    if (is_at_work(session))
        timer_start(session->next_exchange,
                    MIN(MAX(session->done > 1 ? pause : 0, EXCHANGE_PAUSE_MS), REMOTE_SILENCE_MS));
    begin_exchange(session);
    wake(session);
}

/* Commands. */

static void run_free(struct remote_run *run)
{
    schema_free(&wire_command_schema, &run->sent);
    fd_close(&run->inputs);
    timer_free(run->deadline);
    buffer_free(&run->early_input);
    outcome_free(&run->outcome);
    free(run);
}

static void become_cancelled(struct remote_run *run)
{
    outcome_free(&run->outcome);
    run->outcome.report = (struct run_report){.exit_code = EXIT_SIGNALLED + SIGKILL,
                                              .stop_reason = STOP_CANCELLED};
    if (run->phase == RUN_SENT)
        strings_add(&run->outcome.notes, WORKER_UNCONFIRMED);
    run->failure = (struct error){0};
    run->phase = RUN_ENDED;
    run->awaits = 0;
}

static void cancel(struct run *base)
{
    struct remote_run *run = (struct remote_run *)base;
    struct remote_session *session = run->session;
    if (run->cancelled)
        return;
    run->cancelled = true;
    if (run->phase == RUN_WAITING) {
        become_cancelled(run);
        wake(session);
        return;
    }
    bool is_quick = run->phase == RUN_SENT && !session->is_receiving;
    request_about(session, WIRE_CANCEL, run->sent.id);
    timer_start(run->deadline, is_quick ? 2 * REMOTE_GRACE_MS : REMOTE_SILENCE_MS);
}

static bool give_input(struct run *base, const char *data, size_t size, struct error *error)
{
    struct remote_run *run = (struct remote_run *)base;
    bool is_open = run->input_is_open && run->phase != RUN_ENDED;
    errno = is_open ? EAGAIN : EPIPE;
    if (size > 0 && (!is_open || run->unread_input >= WIRE_WINDOW))
        return error_system(error, "the command does not take input now");
    run->input_is_open = is_open && size > 0;
    run->unread_input += (int64_t)size;
    if (is_open && run->phase == RUN_SENT)
        send_input(run, data, size);
    else if (size > 0)
        buffer_add(&run->early_input, data, size);
    return true;
}

static void interrupt(struct run *base)
{
    struct remote_run *run = (struct remote_run *)base;
    if (run->phase == RUN_WAITING)
        cancel(base);
    else if (run->phase == RUN_SENT)
        request_about(run->session, WIRE_INTERRUPT, run->sent.id);
}

static struct run *remote_run(struct session_sandbox *sandbox, const struct command_spec *command,
                              const struct limits *limits, int inputs,
                              const struct run_events *events, struct error *error)
{
    static const struct run_type type = {cancel, give_input, interrupt};
    struct remote_session *session = (struct remote_session *)sandbox;
    int kept = -1;
    if (!session->channel) {
        *error = session->failure;
        return NULL;
    }
    if (events->may_begin && !events->may_begin(events->context)) {
        error_format(error, "the script was not cleared to begin");
        return NULL;
    }
    if (inputs >= 0 && !wire_keep_bundle(inputs, &kept, error))
        return NULL;
    struct remote_run *run = NEW(struct remote_run);
    *run = (struct remote_run){
        .run.type = &type,
        .session = session,
        .events = *events,
        .inputs = kept,
        .deadline = timer_new(session->remote->loop, fail_as_hung, session),
        .input_is_open = command->takes_input,
        .outcome = OUTCOME_EMPTY,
    };
    schema_copy(&wire_command_schema, &run->sent,
                &(struct wire_command){++session->last_id, *command, *limits});
    TAILQ_INSERT_TAIL(&session->runs, run, link);
    run->awaits = want_exchange(session, EXCHANGE_OUT);
    return &run->run;
}

/* What the worker says. */

static bool out_of_turn(struct error *error)
{
    return error_set(error, "the worker sent a message out of turn");
}

static bool may_pass_unasked(struct remote_session *session, size_t cost)
{
    int64_t now = clock_steady();
    if (now >= session->second_end) {
        session->second_end = now + 1000;
        session->unasked = 0;
    }
    session->unasked += (int64_t)cost;
    return session->unasked <= UNASKED_PER_SECOND;
}

static bool hear_end(struct remote_run *run, const json_t *message, const char *failure,
                     struct error *error)
{
    if (failure)
        error_format(&run->failure, "on the worker: %.800s", failure);
    else if (!wire_read_outcome(message, &run->sent.limits, &run->outcome, error))
        return error_wrap(error, "the worker's outcome is refused");
    run->phase = RUN_ENDED;
    run->awaits = want_exchange(run->session, EXCHANGE_BACK);
    if (run->cancelled)
        timer_start(run->deadline, REMOTE_SILENCE_MS);
    return true;
}

static bool hear_of_run(struct remote_session *session, const json_t *message,
                        const struct wire_item *item, struct error *error)
{
    struct remote_run *run = TAILQ_FIRST(&session->runs);
    enum stream stream = item->err ? STREAM_ERR : STREAM_OUT;
    while (run && (run->sent.id != item->id || run->phase != RUN_SENT))
        run = TAILQ_NEXT(run, link);
    switch (run ? wire_type_of(message) : WIRE_UNKNOWN) {
    case WIRE_OUTPUT:
        run->streamed[stream] += (int64_t)item->data.size;
        if (run->streamed[stream] <= run->sent.limits.output && run->events.on_output)
            run->events.on_output(run->events.context, stream, buffer_text(&item->data),
                                  item->data.size);
        return true;
    case WIRE_TAKEN:
        run->unread_input -= MIN(MAX(item->number, 0), run->unread_input);
        return true;
    case WIRE_OUTCOME:
        return hear_end(run, message, NULL, error);
    case WIRE_REFUSED:
        return hear_end(run, message, buffer_text(&item->data), error);
    default:
        return out_of_turn(error);
    }
}

/* A session with no process may be closed unasked, so it is not told as such with files to come. */
static bool hear_status(struct remote_session *session, const json_t *message, struct error *error)
{
    struct session_status status = {0};
    bool is_answer = wire_type_of(message) == WIRE_INSPECTED;
    if (is_answer && session->overdue > 0) {
        session->overdue--;
        is_answer = false;
    }
    if (is_answer && session->inspected == session->inspections.count)
        return out_of_turn(error);
    if (!wire_read_status(message, &status, error)) {
        schema_free(&session_status_schema, &status);
        return error_wrap(error, "the worker's list of processes is refused");
    }
    if (status.processes.count == 0 && session->status.processes.count > 0) {
        session->idle_after = session->idle_after ?: want_exchange(session, EXCHANGE_BACK);
        schema_free(&session_status_schema, &status);
    } else {
        if (status.processes.count > 0 && !is_at_work(session))
            timer_start(session->next_exchange, EXCHANGE_PAUSE_MS);
        schema_free(&session_status_schema, &session->status);
        session->status = status;
        session->idle_after = 0;
        session->has_news |= !is_answer;
    }
    session->inspected += is_answer;
    wake(session);
    return true;
}

static bool hear(struct remote_session *session, const json_t *message, int attachment,
                 const struct wire_item *item, struct error *error)
{
    const struct session_events *events = &session->events;
    OWNED_MEMORY char *note = NULL;
    switch (wire_type_of(message)) {
    case WIRE_ALIVE:
    case WIRE_SENDING:
        return true;
    case WIRE_FAILURE:
        return error_set(error, "on the worker: %.800s", json_member_text(message, "error") ?: "");
    case WIRE_ENDED:
        error_format(&session->failure, "on the worker: %.800s", buffer_text(&item->data));
        session->last_exchange = session->last_exchange ?: want_exchange(session, EXCHANGE_BACK);
        return true;
    case WIRE_CHANGES:
        return exchange_receive(session->exchange, message, attachment, false, error);
    case WIRE_DATA:
    case WIRE_PASSED:
    case WIRE_RESET:
        return tunnels_receive(session->tunnels, wire_type_of(message), item, error);
    case WIRE_STATUS:
    case WIRE_INSPECTED:
        return hear_status(session, message, error);
    case WIRE_NOTE:
        note = text_first_line(buffer_text(&item->data), WIRE_TEXT_LIMIT);
        if (may_pass_unasked(session, NOTE_COST) && events->on_note)
            events->on_note(events->context, note);
        return true;
    case WIRE_BACKGROUND:
        if (may_pass_unasked(session, item->data.size) && events->on_output)
            events->on_output(events->context, item->err ? STREAM_ERR : STREAM_OUT,
                              buffer_text(&item->data), item->data.size);
        return true;
    default:
        return hear_of_run(session, message, item, error);
    }
}

static void on_message(void *context, const json_t *message, int attachment)
{
    struct remote_session *session = context;
    struct wire_item item = {0};
    struct error error;
    bool is_valid;
    enum wire_type type = wire_type_of(message);
    if (take(session->is_receiving) && type != WIRE_CHANGES) {
        out_of_turn(&error);
        fail(session, &error, REMOTE_GRACE_MS);
        return;
    }
    session->is_receiving = type == WIRE_SENDING;
    int64_t patience = session->is_receiving ? REMOTE_RETURN_MS : REMOTE_SILENCE_MS;
    timer_start(session->silence, patience);
    if (session->ending.handler && (type == WIRE_SENDING || type == WIRE_CHANGES))
        timer_start(session->finish_deadline, patience);
    if (session->has_greeted) {
        /* An outcome has an `err` of its own. */
        item.id = json_integer_value(json_object_get(message, "id"));
        is_valid = (type == WIRE_OUTCOME ||
                    schema_from_json(&wire_item_schema, message, &item, &error)) &&
                   hear(session, message, attachment, &item, &error);
    } else if ((is_valid = session->has_greeted = wire_check_hello(message, "worker", &error))) {
        begin_exchange(session);
    }
    schema_free(&wire_item_schema, &item);
    if (!is_valid)
        fail(session, &error, REMOTE_GRACE_MS);
}

/* What the owner is told. */

static void session_free(struct remote_session *session)
{
    LIST_REMOVE(session, link);
    remote_process_free(session->process);
    timer_free(session->silence);
    timer_free(session->next_exchange);
    timer_free(session->inspection_deadline);
    timer_free(session->finish_deadline);
    timer_free(session->next_event);
    schema_free(&session_status_schema, &session->status);
    free(session->inspections.items);
    free(session);
}

static void end_run(struct remote_session *session, struct remote_run *run,
                    const struct error *failure)
{
    TAILQ_REMOVE(&session->runs, run, link);
    run->events.on_end(run->events.context, failure ? NULL : &run->outcome, failure);
    run_free(run);
}

static void answer_inspection(struct remote_session *session, const struct session_status *status)
{
    struct status_request oldest = session->inspections.items[0];
    list_remove(&session->inspections, 0);
    session->inspected -= session->inspected > 0;
    oldest.handler(oldest.context, status);
}

/* Once the runner has exited, so that its last words are known. */
static void tell_failure(struct remote_session *session)
{
    struct remote_run *run = TAILQ_FIRST(&session->runs);
    struct error failure = session->failure;
    remote_process_explain(session->process, &failure);
    exchange_free(take(session->exchange));
    if (run && run->cancelled)
        become_cancelled(run);
    wake(session);
    if (run) {
        end_run(session, run, run->cancelled ? NULL : &failure);
    } else if (session->inspections.count > 0) {
        answer_inspection(session, NULL);
    } else if (session->has_told) {
        timer_stop(session->next_event);
    } else {
        session->has_told = true;
        if (session->events.on_failure)
            session->events.on_failure(session->events.context, &failure);
    }
}

static void tell_next(void *context)
{
    struct remote_session *session = context;
    if (!session->channel && remote_process_is_gone(session->process)) {
        (session->is_closed ? session_free : tell_failure)(session);
        return;
    }
    if (!session->channel)
        return;
    struct remote_run *run = TAILQ_FIRST(&session->runs);
    while (run && (run->phase != RUN_ENDED || run->awaits > session->done))
        run = TAILQ_NEXT(run, link);
    list_each (port, &session->status.ports)
        port->forwarded_to = forwarder_host_port(session->forwarder, (int)port->port);
    wake(session);
    if (take(session->has_news)) {
        if (session->events.on_status)
            session->events.on_status(session->events.context, &session->status);
    } else if (run) {
        end_run(session, run, *run->failure.text ? &run->failure : NULL);
    } else if (session->inspected > 0 && (!session->idle_after || session->is_impatient)) {
        answer_inspection(session, &session->status);
    } else if (session->ending.handler && session->ending.awaits <= session->done) {
        timer_stop(session->finish_deadline);
        take(session->ending.handler)(session->ending.context);
    } else if (session->last_exchange && session->last_exchange <= session->done) {
        hang_up(session, REMOTE_GRACE_MS);
    } else {
        timer_stop(session->next_event);
        if (!is_at_work(session))
            timer_stop(session->next_exchange);
    }
}

/* What it wrote last may still be in the pipe, which something it started may keep open. */
static void on_runner_exit(void *context)
{
    struct remote_session *session = context;
    if (session->channel)
        timer_start(session->silence, REMOTE_GRACE_MS);
    wake(session);
}

/* A worker in a queue, or behind a large file, holds up no listing: its last word stands. */
static void stop_awaiting_status(void *context)
{
    struct remote_session *session = context;
    session->overdue += session->inspections.count - session->inspected;
    session->inspected = session->inspections.count;
    session->is_impatient = true;
    wake(session);
}

static void remote_inspect(struct session_sandbox *sandbox, session_status_handler *handler,
                           void *context)
{
    struct remote_session *session = (struct remote_session *)sandbox;
    *list_add(&session->inspections) = (struct status_request){handler, context};
    request(session, WIRE_INSPECT, NULL);
    session->is_impatient &= session->inspections.count > 1;
    if (session->inspections.count - session->inspected == 1)
        timer_start(session->inspection_deadline, session->has_greeted ? REMOTE_GRACE_MS : 0);
    wake(session);
}

static void remote_stop_process(struct session_sandbox *sandbox, int64_t pid)
{
    request_about((struct remote_session *)sandbox, WIRE_STOP, pid);
}

static void on_connection(void *context, int port, int socket)
{
    struct remote_session *session = context;
    struct wire_item item = {++session->last_id, port};
    if (tunnels_add(session->tunnels, item.id, socket))
        request(session, WIRE_DIAL, schema_to_json(&wire_item_schema, &item));
}

static int remote_forward(struct session_sandbox *sandbox, int port, int host_port,
                          struct error *error)
{
    const struct remote_session *session = (struct remote_session *)sandbox;
    if (session->channel)
        return forwarder_listen(session->forwarder, port, host_port, error);
    *error = session->failure;
    return -1;
}

static bool remote_finish(struct session_sandbox *sandbox, loop_handler *handler, void *context)
{
    struct remote_session *session = (struct remote_session *)sandbox;
    if (!session->channel || session->done == 0)
        return false;
    request(session, WIRE_FINISH, NULL);
    session->ending = (struct finish_request){handler, context,
                                              want_exchange(session, EXCHANGE_BACK)};
    timer_start(session->finish_deadline, REMOTE_SILENCE_MS);
    return true;
}

static void remote_close(struct session_sandbox *sandbox)
{
    struct remote_session *session = (struct remote_session *)sandbox;
    /* A runner that waits in a queue would not notice its input closing. */
    if (session->channel)
        hang_up(session, session->has_greeted ? REMOTE_GRACE_MS : 0);
    exchange_free(take(session->exchange));
    for (struct remote_run *run = TAILQ_FIRST(&session->runs), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        run_free(run);
    }
    TAILQ_INIT(&session->runs);
    session->is_closed = true;
    LIST_INSERT_HEAD(&session->remote->closed, session, link);
    wake(session);
}

void remote_sessions_free(struct remote *remote)
{
    for (struct remote_session *session = LIST_FIRST(&remote->closed), *next; session;
         session = next) {
        next = LIST_NEXT(session, link);
        session_free(session);
    }
}

/* No script writes to these here: they hold only what the gate put there, such as Git's settings.
 */
static int pack_furnishings(const struct session_spec *spec, struct error *error)
{
    OWNED_FD int home = open(spec->home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_FD int tmp = open(spec->tmp, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_FD int bundle = fd_from_bytes(NULL, 0, error);
    struct bundle_writer writer = {bundle, WIRE_FOLDER_LIMIT};
    bool is_packed = bundle >= 0 &&
                     bundle_add_tree(&writer, home, WIRE_HOME_FOLDER, NULL, NULL, error) &&
                     bundle_add_tree(&writer, tmp, WIRE_TMP_FOLDER, NULL, NULL, error);
    return is_packed ? take_fd(&bundle) : -1;
}

struct session_sandbox *remote_session_open(struct runner *runner, const struct session_spec *spec,
                                            const struct session_events *events,
                                            struct error *error)
{
    static const struct session_type type = {
        .run = remote_run,
        .inspect = remote_inspect,
        .stop_process = remote_stop_process,
        .forward = remote_forward,
        .finish = remote_finish,
        .close = remote_close,
    };
    struct remote *remote = (struct remote *)runner;
    struct loop *loop = remote->loop;
    OWNED_FD int furnishings = pack_furnishings(spec, error);
    if (furnishings < 0)
        return NULL;
    OWNED_MEMORY struct remote_session *session = NEW(struct remote_session);
    struct channel_setup setup = {
        .line_limit = MAX(remote_line_limit(&remote->plan.limits),
                          remote_line_limit(&spec->limits)),
        .attachment_limit = REPLICA_BUNDLE_LIMIT,
        .on_message = on_message,
        .on_close = on_close,
        .context = session,
    };
    struct remote_process *process = remote_process_start(loop, remote->command.items,
                                                          on_runner_exit, &setup, error);
    if (!process) {
        error_prefix(error, "--runner");
        return NULL;
    }
    *session = (struct remote_session){
        .sandbox.type = &type,
        .remote = remote,
        .events = *events,
        .process = process,
        .channel = channel_new(loop, &setup),
        .silence = timer_new(loop, fail_as_hung, session),
        .next_exchange = timer_new(loop, on_exchange_due, session),
        .forwarder = forwarder_new_giving(loop, on_connection, session),
        .inspection_deadline = timer_new(loop, stop_awaiting_status, session),
        .finish_deadline = timer_new(loop, fail_as_hung, session),
        .next_event = timer_new(loop, tell_next, session),
    };
    TAILQ_INIT(&session->runs);
    session->tunnels = tunnels_new(loop, session->channel);
    session->exchange = exchange_new(&(struct exchange_setup){
        .loop = loop,
        .channel = session->channel,
        .root = spec->root,
        .limit = (spec->limits.disk ?: REPLICA_TOTAL_LIMIT) + REMOTE_BUNDLE_ROOM,
        .on_done = on_exchanged,
        .context = session,
    });
    struct wire_session opening = {remote->plan, *spec};
    opening.plan.spool = NULL;
    wire_send_hello(session->channel);
    wire_send_with(session->channel, WIRE_OPEN, schema_to_json(&wire_session_schema, &opening),
                   take_fd(&furnishings));
    return &take(session)->sandbox;
}
