#include "engine/sandbox/remote/worker_session.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/path.h"
#include "engine/sandbox/remote/exchange.h"
#include "engine/sandbox/remote/tunnel.h"

/* In the session's /tmp. */
#define CONFLICTS "signoff-conflicts"

enum { INPUT_RETRY_MS = 10 };

struct worker_run {
    LIST_ENTRY(worker_run) link;
    struct worker_session *session;
    int64_t id;
    struct run *run;
    struct buffer input; /* that the command has had no room for */
    bool input_ends;
    struct timer *retry;
};

struct worker_session {
    struct worker_session_setup setup;
    struct file_exchange *exchange;
    struct session_sandbox *sandbox; /* from the first command until it is finished */
    struct tunnels *tunnels;
    bool is_finished;
    bool has_processes;
    size_t inspections;
    LIST_HEAD(, worker_run) runs;
};

static void tell(const struct worker_session *session, enum wire_type type, struct wire_item item)
{
    wire_send(session->setup.channel, type, schema_to_json(&wire_item_schema, &item));
}

static void tell_text(const struct worker_session *session, enum wire_type type, int64_t id,
                      const char *text)
{
    tell(session, type, (struct wire_item){id, .data = {(char *)text, strlen(text)}});
}

static void tell_status(const struct worker_session *session, enum wire_type type,
                        const struct session_status *status)
{
    wire_send(session->setup.channel, type,
              schema_to_json(&session_status_schema, status ?: &(struct session_status){0}));
}

static void run_free(struct worker_run *run)
{
    LIST_REMOVE(run, link);
    buffer_free(&run->input);
    timer_free(run->retry);
    free(run);
}

static void close_sandbox(struct worker_session *session)
{
    if (session->sandbox)
        session_close(take(session->sandbox));
    for (struct worker_run *run = LIST_FIRST(&session->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        run_free(run);
    }
    session->has_processes = false;
}

/* Nothing writes to the folder after this, so the next exchange takes all that is left. */
static void finish(struct worker_session *session)
{
    struct worker_run *run;
    LIST_FOREACH (run, &session->runs, link)
        tell_text(session, WIRE_REFUSED, run->id, "the session has ended");
    close_sandbox(session);
    session->is_finished = true;
    for (; session->inspections > 0; session->inspections--)
        tell_status(session, WIRE_INSPECTED, NULL);
}

static void on_background_output(void *context, enum stream stream, const char *data, size_t size)
{
    const struct worker_session *session = context;
    if (channel_backlog(session->setup.channel) < WIRE_WINDOW)
        tell(session, WIRE_BACKGROUND,
             (struct wire_item){.err = stream == STREAM_ERR, .data = {(char *)data, size}});
}

static void on_status(void *context, const struct session_status *status)
{
    struct worker_session *session = context;
    session->has_processes = status->processes.count > 0;
    tell_status(session, WIRE_STATUS, status);
}

static void on_inspected(void *context, const struct session_status *status)
{
    struct worker_session *session = context;
    session->inspections--;
    tell_status(session, WIRE_INSPECTED, status);
}

static void on_note(void *session, const char *note)
{
    tell_text(session, WIRE_NOTE, 0, note);
}

static void on_sandbox_failure(void *context, const struct error *failure)
{
    struct worker_session *session = context;
    tell_text(session, WIRE_ENDED, 0, failure->text);
    finish(session);
}

static void on_conflict(void *session, const char *path)
{
    OWNED_MEMORY char *note = text_format(
        "%.300s was changed in the session and outside it at once. The change from outside stands, "
        "and the session's version is under /tmp/" CONFLICTS ".",
        path);
    on_note(session, note);
}

static void on_exchanged(void *context, const struct error *failure)
{
    const struct worker_session *session = context;
    if (failure)
        session->setup.on_failure(session->setup.context, failure);
}

static void on_output(void *context, enum stream stream, const char *data, size_t size)
{
    const struct worker_run *run = context;
    tell(run->session, WIRE_OUTPUT,
         (struct wire_item){run->id, .err = stream == STREAM_ERR, .data = {(char *)data, size}});
}

static void on_end(void *context, struct outcome *outcome, const struct error *failure)
{
    struct worker_run *run = context;
    struct worker_session *session = run->session;
    if (failure) {
        tell_text(session, WIRE_REFUSED, run->id, failure->text);
    } else {
        json_t *body = schema_to_json(&outcome_schema, outcome);
        json_object_set_new(body, "id", json_integer(run->id));
        wire_send(session->setup.channel, WIRE_OUTCOME, body);
    }
    run_free(run);
    if (session->setup.spec->is_one_off)
        finish(session);
}

static void pass_input(void *context)
{
    struct worker_run *run = context;
    struct error error;
    if (run->input.size > 0) {
        if (!run_input(run->run, run->input.data, run->input.size, &error) &&
            error.number == EAGAIN) {
            timer_start(run->retry, INPUT_RETRY_MS);
            return;
        }
        tell(run->session, WIRE_TAKEN, (struct wire_item){run->id, (int64_t)run->input.size});
        buffer_free(&run->input);
    }
    if (take(run->input_ends))
        run_input(run->run, NULL, 0, &error);
}

/* Only now is the copy there, with the folder that commands start in. */
static bool open_sandbox(struct worker_session *session, struct error *error)
{
    struct session_events events = {on_background_output, on_status, on_note, on_sandbox_failure,
                                    session};
    if (session->is_finished)
        return error_set(error, "the session has ended");
    if (!session->sandbox)
        session->sandbox = session_open(session->setup.runner, session->setup.spec, &events, error);
    return session->sandbox != NULL;
}

static bool start_run(struct worker_session *session, const json_t *message, int inputs,
                      struct error *error)
{
    struct wire_command given = {0};
    bool is_valid = schema_from_json(&wire_command_schema, message, &given, error);
    struct worker_run *run = NEW(struct worker_run);
    *run = (struct worker_run){.session = session,
                               .id = given.id,
                               .retry = timer_new(session->setup.loop, pass_input, run)};
    LIST_INSERT_HEAD(&session->runs, run, link);
    if (is_valid && open_sandbox(session, error))
        run->run = session_run(session->sandbox, &given.command, &given.limits, inputs,
                               &(struct run_events){on_output, on_end, run}, error);
    if (!run->run)
        on_end(run, NULL, error);
    schema_free(&wire_command_schema, &given);
    return is_valid;
}

/* No port is opened on this machine, where other users could reach it. */
static void dial(const struct worker_session *session, int64_t id, int port)
{
    int pair[2];
    if (!session->sandbox || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        tell(session, WIRE_RESET, (struct wire_item){id});
        return;
    }
    OWNED_FD int far = pair[1];
    if (tunnels_add(session->tunnels, id, pair[0]))
        session_connect(session->sandbox, port, take_fd(&far));
}

/* The engine may not yet have heard that a command has ended. */
static bool obey(struct worker_session *session, enum wire_type type, const struct wire_item *item,
                 struct error *error)
{
    struct worker_run *run = LIST_FIRST(&session->runs);
    while (run && run->id != item->id)
        run = LIST_NEXT(run, link);
    switch (type) {
    case WIRE_CANCEL:
    case WIRE_INTERRUPT:
        if (run)
            (type == WIRE_CANCEL ? run_cancel : run_interrupt)(run->run);
        return true;
    case WIRE_INPUT:
        if (run) {
            buffer_add(&run->input, buffer_text(&item->data), item->data.size);
            run->input_ends = item->data.size == 0;
            pass_input(run);
        }
        return true;
    case WIRE_INSPECT:
        session->inspections++;
        if (session->sandbox)
            session_inspect(session->sandbox, on_inspected, session);
        else
            on_inspected(session, NULL);
        return true;
    case WIRE_STOP:
        if (session->sandbox)
            session_stop_process(session->sandbox, item->id);
        return true;
    case WIRE_DIAL:
        dial(session, item->id, (int)item->number);
        return true;
    case WIRE_DATA:
    case WIRE_PASSED:
    case WIRE_RESET:
        return tunnels_receive(session->tunnels, type, item, error);
    case WIRE_FINISH:
        finish(session);
        return true;
    default:
        return error_set(error, "the engine sent a message out of turn");
    }
}

bool worker_session_receive(struct worker_session *session, const json_t *message, int attachment,
                            struct error *error)
{
    enum wire_type type = wire_type_of(message);
    if (type == WIRE_CHANGES)
        return exchange_receive(session->exchange, message, attachment,
                                session->has_processes || !LIST_EMPTY(&session->runs), error);
    if (type == WIRE_RUN)
        return start_run(session, message, attachment, error);
    struct wire_item item = {0};
    bool is_valid = schema_from_json(&wire_item_schema, message, &item, error) &&
                    obey(session, type, &item, error);
    schema_free(&wire_item_schema, &item);
    return is_valid;
}

static bool make_folder(const struct spool *spool, const char *name, char **path,
                        struct error *error)
{
    free(*path);
    *path = spool_add(spool, name, error);
    return *path != NULL;
}

struct worker_session *worker_session_open(const struct worker_session_setup *setup,
                                           int furnishings, struct error *error)
{
    struct session_spec *spec = setup->spec;
    if (!make_folder(setup->spool, "draft", &spec->root, error) ||
        !make_folder(setup->spool, WIRE_HOME_FOLDER, &spec->home, error) ||
        !make_folder(setup->spool, WIRE_TMP_FOLDER, &spec->tmp, error) ||
        !bundle_unpack(furnishings, setup->spool->folder, error))
        return NULL;
    OWNED_MEMORY char *aside = path_join(spec->tmp, CONFLICTS);
    struct worker_session *session = NEW(struct worker_session);
    session->setup = *setup;
    session->tunnels = tunnels_new(setup->loop, setup->channel);
    session->exchange = exchange_new(&(struct exchange_setup){
        .loop = setup->loop,
        .channel = setup->channel,
        .root = spec->root,
        .aside = aside,
        .on_done = on_exchanged,
        .on_conflict = on_conflict,
        .context = session,
    });
    return session;
}

void worker_session_free(struct worker_session *session)
{
    if (!session)
        return;
    close_sandbox(session);
    tunnels_free(session->tunnels);
    exchange_free(session->exchange);
    free(session);
}
