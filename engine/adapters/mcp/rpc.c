#include "engine/adapters/mcp/rpc.h"

#include <errno.h>
#include <string.h>

#include "engine/base/channel.h"
#include "engine/proposal/server/json_boundary.h"
#include "engine/proposal/wire.h"

enum { READ_SIZE = 64 << 10, SALVAGE_LIMIT = 1000 };

/* The ids in a line that cannot be parsed. Without an answer, their client would wait in vain. */
struct salvage {
    struct outline outline; /* of the message in hand */
    bool is_batch;
    json_t *ids; /* NULL until the line has proved unusable */
};

struct rpc {
    struct rpc_setup setup;
    struct loop *loop;
    struct watch *input; /* NULL once it has ended */
    struct channel *output;
    struct buffer line;
    struct salvage salvage;
};

/* The answers to a batch go out together. */
struct batch {
    json_t *answers;
    size_t open;
};

struct rpc_request {
    struct rpc *rpc;
    json_t *id;
    struct batch *batch; /* or NULL */
};

/* Its maker leaves it once all its requests are made. */
static struct batch *batch_new(void)
{
    struct batch *batch = NEW(struct batch);
    *batch = (struct batch){json_array(), .open = 1};
    return batch;
}

static void leave_batch(struct rpc *rpc, struct batch *batch)
{
    if (--batch->open > 0)
        return;
    if (json_array_size(batch->answers) > 0)
        channel_send(rpc->output, take(batch->answers), -1);
    json_decref(batch->answers);
    free(batch);
}

static struct rpc_request *request_new(struct rpc *rpc, json_t *id, struct batch *batch)
{
    struct rpc_request *request = NEW(struct rpc_request);
    *request = (struct rpc_request){rpc, json_incref(id), batch};
    if (batch)
        batch->open++;
    return request;
}

const json_t *rpc_id(const struct rpc_request *request)
{
    return request->id;
}

void rpc_drop(struct rpc_request *request)
{
    if (request->batch)
        leave_batch(request->rpc, request->batch);
    json_decref(request->id);
    free(request);
}

static void respond(struct rpc_request *request, const char *key, json_t *value)
{
    json_t *message = json_pack("{ss sO* so}", "jsonrpc", "2.0", "id", request->id, key, value);
    if (request->batch)
        json_array_append_new(request->batch->answers, message);
    else
        channel_send(request->rpc->output, message, -1);
    rpc_drop(request);
}

void rpc_answer(struct rpc_request *request, json_t *result)
{
    respond(request, "result", result);
}

void rpc_fail(struct rpc_request *request, int code, const char *message, json_t *data)
{
    respond(request, "error",
            json_pack("{si so so*}", "code", code, "message", json_text(message), "data", data));
}

void rpc_notify(struct rpc *rpc, const char *method, json_t *params)
{
    channel_send(rpc->output,
                 json_pack("{ss ss so}", "jsonrpc", "2.0", "method", method, "params", params), -1);
}

static bool is_usable_id(const json_t *id)
{
    return json_is_string(id) || json_is_number(id);
}

static void take_message(struct rpc *rpc, const json_t *message, struct batch *batch)
{
    const char *method = json_member_text(message, "method");
    json_t *id = json_object_get(message, "id");
    bool id_is_usable = is_usable_id(id);
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return;
    if (!method || (id && !id_is_usable) ||
        !text_equal(json_member_text(message, "jsonrpc"), "2.0")) {
        rpc_fail(request_new(rpc, id_is_usable ? id : NULL, batch), RPC_INVALID_REQUEST,
                 "a request needs \"jsonrpc\": \"2.0\", a method, and a string or number as id",
                 NULL);
        return;
    }
    rpc->setup.on_request(rpc->setup.context, id ? request_new(rpc, id, batch) : NULL, method,
                          json_object_get(message, "params"));
}

static void take_batch(struct rpc *rpc, const json_t *messages)
{
    struct batch *batch = batch_new();
    for (size_t i = 0; i < json_array_size(messages); i++)
        take_message(rpc, json_array_get(messages, i), batch);
    leave_batch(rpc, batch);
}

static void salvage_end_message(struct salvage *salvage)
{
    OWNED_JSON json_t *id = outline_id(&salvage->outline);
    if (is_usable_id(id) && json_array_size(salvage->ids) <= SALVAGE_LIMIT)
        json_array_append(salvage->ids, id);
    salvage->outline = (struct outline){0};
}

static void salvage_read(struct salvage *salvage, const char *data, size_t size)
{
    salvage->ids = salvage->ids ?: json_array();
    for (size_t i = 0; i < size; i++) {
        if (salvage->outline.depth > 0 || data[i] == '{')
            outline_step(&salvage->outline, data[i]);
        else
            salvage->is_batch |= data[i] == '[';
        if (salvage->outline.closed)
            salvage_end_message(salvage);
    }
}

/* Fails each request in the line. If none is found, or too many, one error has no id. */
static void fail_line(struct rpc *rpc, const struct buffer *line, int code, const char *message)
{
    salvage_read(&rpc->salvage, line->data, line->size);
    salvage_end_message(&rpc->salvage);
    struct salvage salvage = take(rpc->salvage);
    OWNED_JSON json_t *ids = salvage.ids;
    if (json_array_size(ids) == 0 || json_array_size(ids) > SALVAGE_LIMIT) {
        rpc_fail(request_new(rpc, NULL, NULL), code, message, NULL);
        return;
    }
    struct batch *batch = salvage.is_batch ? batch_new() : NULL;
    for (size_t i = 0; i < json_array_size(ids); i++)
        rpc_fail(request_new(rpc, json_array_get(ids, i), batch), code, message, NULL);
    if (batch)
        leave_batch(rpc, batch);
}

static void take_line(struct rpc *rpc, const struct buffer *line)
{
    if (strspn(buffer_text(line), " \t\r") == line->size)
        return;
    struct error error;
    if (!text_check_encoding(line->data, line->size, &error) ||
        !wire_check_values(line->data, line->size, &error)) {
        fail_line(rpc, line, RPC_INVALID_REQUEST, error.text);
        return;
    }
    json_error_t cause;
    OWNED_JSON json_t *value = json_loadb(
        line->data, line->size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &cause);
    if (!value)
        fail_line(rpc, line, RPC_PARSE_ERROR, cause.text);
    else if (json_array_size(value) > 0)
        take_batch(rpc, value);
    else
        take_message(rpc, value, NULL);
}

static void end_line(struct rpc *rpc)
{
    OWNED_BUFFER struct buffer line = take(rpc->line);
    if (!rpc->salvage.ids) {
        take_line(rpc, &line);
        return;
    }
    OWNED_MEMORY char *message = text_format("the message is larger than the limit of %s",
                                             size_label((int64_t)rpc->setup.line_limit).text);
    fail_line(rpc, &line, RPC_INVALID_REQUEST, message);
}

static void take_bytes(struct rpc *rpc, const char *data, const char *end)
{
    while (data < end) {
        const char *newline = memchr(data, '\n', end - data);
        size_t size = (newline ? newline : end) - data;
        buffer_add(&rpc->line, data, size);
        /* Of a line that is too long only the ids are kept, which may come last. */
        if (rpc->line.size > rpc->setup.line_limit) {
            salvage_read(&rpc->salvage, rpc->line.data, rpc->line.size);
            buffer_free(&rpc->line);
        }
        if (newline)
            end_line(rpc);
        data += size + 1;
    }
}

static void end_input(struct rpc *rpc)
{
    if (!rpc->input)
        return;
    watch_free(take(rpc->input));
    rpc->setup.on_end(rpc->setup.context);
    channel_finish(rpc->output);
}

static void on_input(void *context, UNUSED int events)
{
    struct rpc *rpc = context;
    char chunk[READ_SIZE + 1];
    ssize_t count = read(rpc->setup.input, chunk, READ_SIZE);
    if (count > 0) {
        take_bytes(rpc, chunk, chunk + count);
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        end_line(rpc);
        end_input(rpc);
    }
}

static void on_output_close(void *context, UNUSED const struct error *error)
{
    struct rpc *rpc = context;
    end_input(rpc);
    loop_stop(rpc->loop);
}

struct rpc *rpc_new(struct loop *loop, const struct rpc_setup *setup)
{
    struct rpc *rpc = NEW(struct rpc);
    *rpc = (struct rpc){.setup = *setup, .loop = loop};
    rpc->input = watch_new(loop, setup->input, POLLIN, on_input, rpc);
    struct channel_setup output = {
        .input = -1, .output = setup->output, .on_close = on_output_close, .context = rpc};
    rpc->output = channel_new(loop, &output);
    return rpc;
}

void rpc_free(struct rpc *rpc)
{
    watch_free(rpc->input);
    fd_close(&rpc->setup.input);
    channel_free(rpc->output);
    buffer_free(&rpc->line);
    json_decref(rpc->salvage.ids);
    free(rpc);
}
