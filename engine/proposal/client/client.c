#include "engine/proposal/client/client.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>

#include "engine/base/channel.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/proposal/wire.h"

/* Fails, saying by errno why one of the gate's pipes did not open. */
static bool explain_absence(const struct client *client, struct error *error)
{
    const char *address = client->address;
    if (errno == ENXIO || errno == ENOENT)
        return error_set(error, "no gate is running at %s: " HOW_TO_START, address);
    if (errno == EACCES)
        return error_system(error,
                            "cannot reach the gate at %s (another user's gate must be started "
                            "with --gate and --group)",
                            address);
    return error_system(error, "cannot reach the gate at %s", address);
}

static char *make_absolute(const char *path)
{
    OWNED_MEMORY char *cwd = path[0] == '/' ? NULL : getcwd(NULL, 0);
    return cwd ? text_format("%s/%s", cwd, path) : text_copy(path);
}

struct client *client_open(const char *dir, const char *cwd, struct error *error)
{
    OWNED_MEMORY char *found = address_find(dir, cwd, error);
    if (!found)
        return NULL;
    struct client *client = NEW(struct client);
    client->address = make_absolute(found);
    /* The folder itself comes first: in a shared one, anybody could make a "gate" of their own. */
    client->folder = text_copy(client->address);
    OWNED_FD int liveness_fifo = liveness_fifo_open(client->folder);
    if (liveness_fifo < 0 && errno == ENOENT) {
        free(client->folder);
        client->folder = text_format("%s/" GATE_FOLDER, client->address);
        liveness_fifo = liveness_fifo_open(client->folder);
    }
    if (liveness_fifo >= 0)
        return client;
    explain_absence(client, error);
    client_close(client);
    return NULL;
}

void client_close(struct client *client)
{
    if (!client)
        return;
    free(client->address);
    free(client->folder);
    free(client);
}

bool client_read_info(const struct client *client, struct gate_info *info, struct error *error)
{
    return gate_info_read(client->folder, info, error);
}

struct exchange {
    struct exchange_events events;
    char *stem;    /* the path of its files, less their endings */
    bool is_guest; /* the gate is another user's */
    bool is_shared;
    struct buffer announcement;
    int inbox;
    int liveness_fifo;
    int reply; /* the channel's */
    struct watch *inbox_watch;
    struct watch *liveness_watch;
    struct channel *channel;
};

static void remove_files(const struct exchange *exchange)
{
    for (const char *const *ending = wire_endings; *ending; ending++) {
        OWNED_MEMORY char *path = text_format("%s%s", exchange->stem, *ending);
        unlink(path);
    }
}

void exchange_abandon(struct exchange *exchange)
{
    if (!exchange)
        return;
    watch_free(exchange->inbox_watch);
    watch_free(exchange->liveness_watch);
    if (exchange->channel)
        channel_free(exchange->channel);
    else
        fd_close(&exchange->reply);
    /* Once it is announced, the files are the engine's to remove, or else the next engine's. */
    if (exchange->announcement.size > 0 || !exchange->channel)
        remove_files(exchange);
    fd_close(&exchange->inbox);
    fd_close(&exchange->liveness_fifo);
    buffer_free(&exchange->announcement);
    free(exchange->stem);
    free(exchange);
}

static void end_exchange(struct exchange *exchange, const struct result *result, int files,
                         const struct error *failure)
{
    struct exchange_events events = exchange->events;
    exchange_abandon(exchange);
    events.on_end(events.context, result, files, failure);
}

static void lose_gate(struct exchange *exchange, const struct error *cause)
{
    struct error failure;
    error_format(&failure, "the gate stopped before it answered%s%s", cause ? ": " : "",
                 cause ? cause->text : "");
    failure.number = ECONNRESET;
    end_exchange(exchange, NULL, -1, &failure);
}

static void reply_free(struct reply *reply)
{
    schema_free(&reply_schema, reply);
}

static void progress_free(struct progress *progress)
{
    schema_free(&progress_schema, progress);
}

static void on_reply(void *context, const json_t *message, int files)
{
    struct exchange *exchange = context;
    const json_t *report = json_object_get(message, WIRE_PROGRESS);
    struct error error;
    OWNED(reply_free) struct reply reply = {0};
    OWNED(progress_free) struct progress progress = {0};
    if (report ? !schema_from_json(&progress_schema, report, &progress, &error)
               : !schema_from_json(&reply_schema, message, &reply, &error)) {
        error_prefix(&error, "cannot read the gate's answer");
        end_exchange(exchange, NULL, -1, &error);
    } else if (report) {
        if (exchange->events.on_progress)
            exchange->events.on_progress(exchange->events.context, &progress);
    } else if (reply.refusal) {
        error_format(&error, "%s", reply.refusal);
        end_exchange(exchange, NULL, -1, &error);
    } else if (reply.last) {
        end_exchange(exchange, &reply.result, files, NULL);
    } else if (exchange->events.on_update) {
        exchange->events.on_update(exchange->events.context, &reply.result);
    }
}

static void on_reply_close(void *context, const struct error *error)
{
    lose_gate(context, error);
}

/* If the engine ever opened the reply pipe, what it wrote is still to be read, up to an end. */
static void on_engine_gone(void *context, UNUSED int events)
{
    struct exchange *exchange = context;
    watch_free(take(exchange->liveness_watch));
    if (poll(&(struct pollfd){.fd = exchange->reply, .events = POLLIN}, 1, 0) <= 0)
        lose_gate(exchange, NULL);
}

/* The inbox is closed at once, since a raw script ends only when no writer is left. */
static bool announce(struct exchange *exchange)
{
    if (write(exchange->inbox, exchange->announcement.data, exchange->announcement.size) < 0)
        return false;
    watch_free(take(exchange->inbox_watch));
    fd_close(&exchange->inbox);
    buffer_free(&exchange->announcement);
    return true;
}

static void on_inbox_room(void *context, UNUSED int events)
{
    if (!announce(context) && errno != EAGAIN)
        lose_gate(context, NULL);
}

/* Another user's engine must be let in. It is the name that keeps everyone else out. */
static bool admit_engine(const struct exchange *exchange, int file, mode_t mode)
{
    return !exchange->is_guest || fchmod(file, mode) == 0;
}

static int create_file(const struct exchange *exchange, const char *ending, struct error *error)
{
    OWNED_MEMORY char *path = text_format("%s%s", exchange->stem, ending);
    OWNED_FD int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && admit_engine(exchange, file, 0644))
        return take_fd(&file);
    error_format_errno(error, "cannot make a file");
    return -1;
}

static bool create_reply(struct exchange *exchange, const char *folder, struct error *error)
{
    OWNED_MEMORY char *path = text_format("%s" WIRE_REPLY, exchange->stem);
    if (!exchange->is_guest && !exchange->is_shared)
        exchange->reply = spare_claim(folder, path);
    if (exchange->reply < 0 && mkfifo(path, REPLY_MODE_BIT | 0600) == 0)
        exchange->reply = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return (exchange->reply >= 0 &&
            admit_engine(exchange, exchange->reply, REPLY_MODE_BIT | 0622)) ||
           error_system(error, "cannot make a pipe for the reply");
}

static bool write_inputs(const struct exchange *exchange, int inputs, struct error *error)
{
    OWNED_FD int file = create_file(exchange, WIRE_INPUTS, error);
    if (file < 0)
        return false;
    off_t offset = 0;
    ssize_t count;
    while ((count = sendfile(file, inputs, &offset, INPUTS_LIMIT)) > 0)
        continue;
    return count == 0 || error_system(error, "cannot write the inputs");
}

static void add_envelope(struct buffer *out, const struct envelope *envelope)
{
    OWNED_JSON json_t *object = schema_to_json(&envelope_schema, envelope);
    json_write(out, object);
    buffer_add_byte(out, '\n');
}

static bool write_body(const struct exchange *exchange, struct envelope envelope,
                       struct error *error)
{
    struct buffer code = take(envelope.proposal.code);
    OWNED_BUFFER struct buffer line = {0};
    add_envelope(&line, &envelope);
    OWNED_FD int file = create_file(exchange, WIRE_BODY, error);
    return file >= 0 && fd_write_all(file, line.data, line.size, error) &&
           fd_write_all(file, code.data, code.size, error);
}

static bool write_request(struct exchange *exchange, const struct request *request,
                          struct error *error)
{
    struct envelope envelope = {
        .version = WIRE_VERSION,
        .kind = request->kind,
        .detached = request->detached,
        .wants_files = request->wants_files,
        .claims = request->claims,
        .wants_progress = exchange->events.on_progress != NULL,
        .relays = request->relays,
        .stdin_state = request->stdin_state,
        .sent_at = request->sent_at,
        .has_inputs = request->kind == REQUEST_PROPOSE && request->inputs >= 0,
        .proposal = request->proposal,
    };
    if (envelope.has_inputs && !write_inputs(exchange, request->inputs, error))
        return false;
    buffer_format(&exchange->announcement, WIRE_MARKER "%s", path_name(exchange->stem));
    if (request->proposal.code.size < ANNOUNCEMENT_LIMIT) {
        add_envelope(&exchange->announcement, &envelope);
        if (exchange->announcement.size <= ANNOUNCEMENT_LIMIT)
            return true;
    }
    buffer_resize(&exchange->announcement, MARKER_LENGTH + TOKEN_LENGTH);
    buffer_add_byte(&exchange->announcement, '\n');
    return write_body(exchange, envelope, error);
}

static bool send_request(struct exchange *exchange, const struct client *client,
                         const struct request *request, struct error *error)
{
    struct stat status;
    exchange->liveness_fifo = liveness_fifo_open(client->folder);
    if (exchange->liveness_fifo < 0 || fstat(exchange->liveness_fifo, &status) < 0)
        return explain_absence(client, error);
    exchange->is_guest = status.st_uid != geteuid();
    exchange->is_shared = status.st_mode & S_IWGRP;
    /* The reply pipe comes first: by its reader the engine knows that the files are in use. */
    if (!create_reply(exchange, client->folder, error) || !write_request(exchange, request, error))
        return error_wrap(error, "%s", client->folder);
    OWNED_MEMORY char *path = text_format("%s/" GATE_INBOX, client->folder);
    exchange->inbox = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (exchange->inbox >= 0 && (fstat(exchange->inbox, &status) < 0 || !S_ISFIFO(status.st_mode)))
        return error_set(error, "%s is no longer a named pipe: remove it and restart the gate",
                         path);
    return (exchange->inbox >= 0 && (announce(exchange) || errno == EAGAIN)) ||
           explain_absence(client, error);
}

struct exchange *client_send(struct client *client, struct loop *loop,
                             const struct request *request, const struct exchange_events *events,
                             struct error *error)
{
    struct exchange *exchange = NEW(struct exchange);
    *exchange = (struct exchange){.events = *events, .inbox = -1, .liveness_fifo = -1, .reply = -1};
    exchange->stem = text_format("%s/%s", client->folder, hash_random(TOKEN_LENGTH).hex);
    if (!send_request(exchange, client, request, error)) {
        exchange_abandon(exchange);
        return NULL;
    }
    if (exchange->inbox >= 0)
        exchange->inbox_watch = watch_new(loop, exchange->inbox, POLLOUT, on_inbox_room, exchange);
    exchange->liveness_watch = watch_new(loop, exchange->liveness_fifo, 0, on_engine_gone,
                                         exchange);
    struct channel_setup setup = {.input = exchange->reply,
                                  .output = -1,
                                  .line_limit = SIZE_MAX,
                                  .attachment_limit = INT64_MAX,
                                  .on_message = on_reply,
                                  .on_close = on_reply_close,
                                  .context = exchange};
    exchange->channel = channel_new(loop, &setup);
    return exchange;
}
