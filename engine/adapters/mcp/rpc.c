#include "engine/adapters/mcp/rpc.h"

#include <string.h>

#include "engine/base/channel.h"
#include "engine/proposal/wire.h"

enum { SALVAGE_LIMIT = 1000 };

/* The ids in a line that cannot be parsed. Without an answer, their client would wait in vain. */
struct salvage {
    struct json_scan scan; /* of the message in hand */
    bool is_batch;
    json_t *ids; /* NULL until the line has proved unusable */
};

struct rpc {
    struct rpc_setup setup;
    struct loop *loop;
    struct channel *input; /* NULL once it has ended */
    struct channel *output;
    struct salvage salvage;
};

/* The answers to a batch go out together. */
struct rpc_batch {
    json_t *answers;
    size_t open;
};

struct rpc_request {
    struct rpc *rpc;
    json_t *id;
    struct rpc_batch *batch; /* or NULL */
};

/* Its maker leaves it once all its requests are made. */
static struct rpc_batch *batch_new(void)
{
    struct rpc_batch *batch = NEW(struct rpc_batch);
    *batch = (struct rpc_batch){json_array(), .open = 1};
    return batch;
}

static void leave_batch(struct rpc *rpc, struct rpc_batch *batch)
{
    if (--batch->open > 0)
        return;
    if (json_array_size(batch->answers) > 0)
        channel_send(rpc->output, take(batch->answers), -1);
    json_decref(batch->answers);
    free(batch);
}

static struct rpc_request *request_new(struct rpc *rpc, json_t *id, struct rpc_batch *batch)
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

static void take_message(struct rpc *rpc, const json_t *message, struct rpc_batch *batch)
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
    struct rpc_batch *batch = batch_new();
    for (size_t i = 0; i < json_array_size(messages); i++)
        take_message(rpc, json_array_get(messages, i), batch);
    leave_batch(rpc, batch);
}

static void salvage_end_message(struct salvage *salvage)
{
    OWNED_JSON json_t *id = json_scan_id(&salvage->scan);
    if (is_usable_id(id) && json_array_size(salvage->ids) <= SALVAGE_LIMIT)
        json_array_append(salvage->ids, id);
    salvage->scan = (struct json_scan){0};
}

static void salvage_read(struct salvage *salvage, const char *data, size_t size)
{
    salvage->ids = salvage->ids ?: json_array();
    for (size_t i = 0; i < size; i++) {
        if (salvage->scan.depth > 0 || data[i] == '{')
            json_scan_step(&salvage->scan, data[i]);
        else
            salvage->is_batch |= data[i] == '[';
        if (salvage->scan.closed)
            salvage_end_message(salvage);
    }
}

/* Fails each request in the line. If none is found, or too many, one error has no id. */
static void fail_line(struct rpc *rpc, const char *line, size_t size, int code, const char *message)
{
    salvage_read(&rpc->salvage, line, size);
    salvage_end_message(&rpc->salvage);
    struct salvage salvage = take(rpc->salvage);
    OWNED_JSON json_t *ids = salvage.ids;
    if (json_array_size(ids) == 0 || json_array_size(ids) > SALVAGE_LIMIT) {
        rpc_fail(request_new(rpc, NULL, NULL), code, message, NULL);
        return;
    }
    struct rpc_batch *batch = salvage.is_batch ? batch_new() : NULL;
    for (size_t i = 0; i < json_array_size(ids); i++)
        rpc_fail(request_new(rpc, json_array_get(ids, i), batch), code, message, NULL);
    if (batch)
        leave_batch(rpc, batch);
}

static void take_line(struct rpc *rpc, const char *line, size_t size)
{
    if (strspn(line, " \t\r") >= size)
        return;
    struct error error;
    if (!text_check_encoding(line, size, &error) || !wire_check_values(line, size, &error)) {
        fail_line(rpc, line, size, RPC_INVALID_REQUEST, error.text);
        return;
    }
    json_error_t cause;
    OWNED_JSON json_t *value = json_loadb(
        line, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &cause);
    if (!value)
        fail_line(rpc, line, size, RPC_PARSE_ERROR, cause.text);
    else if (json_array_size(value) > 0)
        take_batch(rpc, value);
    else
        take_message(rpc, value, NULL);
}

/* Of a line that is too long only the ids are kept, which may come last. */
static void on_line(void *context, const char *line, size_t size, bool ends)
{
    struct rpc *rpc = context;
    if (!ends) {
        salvage_read(&rpc->salvage, line, size);
    } else if (rpc->salvage.ids || size > rpc->setup.line_limit) {
        OWNED_MEMORY char *message = text_format("the message is larger than the limit of %s",
                                                 size_label((int64_t)rpc->setup.line_limit).text);
        fail_line(rpc, line, size, RPC_INVALID_REQUEST, message);
    } else {
        take_line(rpc, line, size);
    }
}

static void on_input_close(void *context, UNUSED const struct error *error)
{
    struct rpc *rpc = context;
    channel_free(take(rpc->input));
    rpc->setup.on_end(rpc->setup.context);
    channel_finish(rpc->output);
}

static void on_output_close(void *context, const struct error *error)
{
    struct rpc *rpc = context;
    if (rpc->input)
        on_input_close(rpc, error);
    loop_stop(rpc->loop);
}

/* Input has a channel of its own, so that answers still go out after its end. */
struct rpc *rpc_new(struct loop *loop, const struct rpc_setup *setup)
{
    struct rpc *rpc = NEW(struct rpc);
    struct channel_setup input = {.input = setup->input,
                                  .output = -1,
                                  .line_limit = setup->line_limit,
                                  .on_line = on_line,
                                  .on_close = on_input_close,
                                  .context = rpc};
    struct channel_setup output = {
        .input = -1, .output = setup->output, .on_close = on_output_close, .context = rpc};
    *rpc = (struct rpc){*setup, loop, channel_new(loop, &input), channel_new(loop, &output)};
    return rpc;
}

void rpc_free(struct rpc *rpc)
{
    channel_free(rpc->input);
    channel_free(rpc->output);
    json_decref(rpc->salvage.ids);
    free(rpc);
}
