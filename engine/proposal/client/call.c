/* One request of our own client, from its announcement to its last reply. */
#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>

#include "engine/base/channel.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/proposal/client/client.h"
#include "engine/proposal/spares.h"
#include "engine/proposal/wire.h"

struct call {
    struct call_events events;
    char *stem;    /* the path of its files, less their endings */
    bool is_guest; /* the gate is another user's */
    bool is_shared;
    struct buffer announcement;
    int inbox;
    int lifeline;
    int reply; /* the channel's */
    struct watch *inbox_watch;
    struct watch *lifeline_watch;
    struct channel *channel;
};

static void remove_files(const struct call *call)
{
    for (const char *const *ending = wire_endings; *ending; ending++) {
        OWNED_MEMORY char *path = text_format("%s%s", call->stem, *ending);
        unlink(path);
    }
}

void call_abandon(struct call *call)
{
    if (!call)
        return;
    watch_free(call->inbox_watch);
    watch_free(call->lifeline_watch);
    if (call->channel)
        channel_free(call->channel);
    else
        fd_close(&call->reply);
    /* Once it is announced, the files are the engine's to remove, or else the next engine's. */
    if (call->announcement.size > 0 || !call->channel)
        remove_files(call);
    fd_close(&call->inbox);
    fd_close(&call->lifeline);
    buffer_free(&call->announcement);
    free(call->stem);
    free(call);
}

static void end_call(struct call *call, const struct result *result, int files,
                     const struct error *failure)
{
    struct call_events events = call->events;
    call_abandon(call);
    events.on_end(events.context, result, files, failure);
}

static void lose_gate(struct call *call, const struct error *cause)
{
    struct error failure;
    error_format(&failure, "the gate stopped before it answered%s%s", cause ? ": " : "",
                 cause ? cause->text : "");
    failure.number = ECONNRESET;
    end_call(call, NULL, -1, &failure);
}

static void reply_free(struct reply *reply)
{
    schema_free(&reply_schema, reply);
}

static void on_reply(void *context, const json_t *message, int files)
{
    struct call *call = context;
    struct error error;
    OWNED(reply_free) struct reply reply = {0};
    if (!schema_from_json(&reply_schema, message, &reply, &error)) {
        error_prefix(&error, "cannot read the gate's answer");
        end_call(call, NULL, -1, &error);
    } else if (reply.refusal) {
        error_format(&error, "%s", reply.refusal);
        end_call(call, NULL, -1, &error);
    } else if (reply.last) {
        end_call(call, &reply.result, files, NULL);
    } else if (call->events.on_update) {
        call->events.on_update(call->events.context, &reply.result);
    }
}

static void on_reply_close(void *context, const struct error *error)
{
    lose_gate(context, error);
}

/* If the engine ever opened the reply pipe, what it wrote is still to be read, up to an end. */
static void on_engine_gone(void *context, UNUSED int events)
{
    struct call *call = context;
    watch_free(take(call->lifeline_watch));
    if (poll(&(struct pollfd){.fd = call->reply, .events = POLLIN}, 1, 0) <= 0)
        lose_gate(call, NULL);
}

/* The inbox is closed at once, since a raw script ends only when no writer is left. */
static bool announce(struct call *call)
{
    if (write(call->inbox, call->announcement.data, call->announcement.size) < 0)
        return false;
    watch_free(take(call->inbox_watch));
    fd_close(&call->inbox);
    buffer_free(&call->announcement);
    return true;
}

static void on_inbox_room(void *context, UNUSED int events)
{
    if (!announce(context) && errno != EAGAIN)
        lose_gate(context, NULL);
}

/* Another user's engine must be let in. It is the name that keeps everyone else out. */
static bool admit_engine(const struct call *call, int file, mode_t mode)
{
    return !call->is_guest || fchmod(file, mode) == 0;
}

static int create_file(const struct call *call, const char *ending, struct error *error)
{
    OWNED_MEMORY char *path = text_format("%s%s", call->stem, ending);
    OWNED_FD int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && admit_engine(call, file, 0644))
        return take_fd(&file);
    error_format_errno(error, "cannot make a file");
    return -1;
}

static bool create_reply(struct call *call, const char *folder, struct error *error)
{
    OWNED_MEMORY char *path = text_format("%s" WIRE_REPLY, call->stem);
    if (!call->is_guest && !call->is_shared)
        call->reply = spare_claim(folder, path);
    if (call->reply < 0 && mkfifo(path, REPLY_MODE_BIT | 0600) == 0)
        call->reply = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return (call->reply >= 0 && admit_engine(call, call->reply, REPLY_MODE_BIT | 0622)) ||
           error_system(error, "cannot make a pipe for the reply");
}

static bool write_inputs(const struct call *call, int inputs, struct error *error)
{
    OWNED_FD int file = create_file(call, WIRE_INPUTS, error);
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

static bool write_body(const struct call *call, struct envelope envelope, struct error *error)
{
    struct buffer code = take(envelope.proposal.code);
    OWNED_BUFFER struct buffer line = {0};
    add_envelope(&line, &envelope);
    OWNED_FD int file = create_file(call, WIRE_BODY, error);
    return file >= 0 && fd_write_all(file, line.data, line.size, error) &&
           fd_write_all(file, code.data, code.size, error);
}

static bool write_request(struct call *call, const struct request *request, struct error *error)
{
    struct envelope envelope = {
        .version = WIRE_VERSION,
        .kind = request->kind,
        .detached = request->detached,
        .wants_files = request->wants_files,
        .claims = request->claims,
        .sent_at = request->sent_at,
        .has_inputs = request->kind == REQUEST_PROPOSE && request->inputs >= 0,
        .proposal = request->proposal,
    };
    if (envelope.has_inputs && !write_inputs(call, request->inputs, error))
        return false;
    buffer_format(&call->announcement, WIRE_MARKER "%s", path_name(call->stem));
    if (request->proposal.code.size < ANNOUNCEMENT_LIMIT) {
        add_envelope(&call->announcement, &envelope);
        if (call->announcement.size <= ANNOUNCEMENT_LIMIT)
            return true;
    }
    buffer_resize(&call->announcement, MARKER_LENGTH + TOKEN_LENGTH);
    buffer_add_byte(&call->announcement, '\n');
    return write_body(call, envelope, error);
}

static bool send_call(struct call *call, const struct client *client, const struct request *request,
                      struct error *error)
{
    struct stat status;
    call->lifeline = lifeline_open(client_folder(client));
    if (call->lifeline < 0 || fstat(call->lifeline, &status) < 0)
        return client_explain_absence(client, error);
    call->is_guest = status.st_uid != geteuid();
    call->is_shared = status.st_mode & S_IWGRP;
    /* The reply pipe comes first: by its reader the engine knows that the files are in use. */
    if (!create_reply(call, client_folder(client), error) || !write_request(call, request, error))
        return error_wrap(error, "%s", client_folder(client));
    OWNED_MEMORY char *path = text_format("%s/" GATE_INBOX, client_folder(client));
    call->inbox = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (call->inbox >= 0 && (fstat(call->inbox, &status) < 0 || !S_ISFIFO(status.st_mode)))
        return error_set(error, "%s is no longer a named pipe: remove it and restart the gate",
                         path);
    return (call->inbox >= 0 && (announce(call) || errno == EAGAIN)) ||
           client_explain_absence(client, error);
}

struct call *client_call(struct client *client, struct loop *loop, const struct request *request,
                         const struct call_events *events, struct error *error)
{
    struct call *call = NEW(struct call);
    *call = (struct call){.events = *events, .inbox = -1, .lifeline = -1, .reply = -1};
    call->stem = text_format("%s/%s", client_folder(client), hash_random(TOKEN_LENGTH).hex);
    if (!send_call(call, client, request, error)) {
        call_abandon(call);
        return NULL;
    }
    if (call->inbox >= 0)
        call->inbox_watch = watch_new(loop, call->inbox, POLLOUT, on_inbox_room, call);
    call->lifeline_watch = watch_new(loop, call->lifeline, 0, on_engine_gone, call);
    struct channel_setup setup = {.input = call->reply,
                                  .output = -1,
                                  .line_limit = SIZE_MAX,
                                  .attachment_limit = INT64_MAX,
                                  .on_message = on_reply,
                                  .on_close = on_reply_close,
                                  .context = call};
    call->channel = channel_new(loop, &setup);
    return call;
}
