/* A JSON-RPC 2.0 server over a pair of descriptors, one message or batch a line. */
#pragma once

#include "engine/base/json.h"
#include "engine/base/loop.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_SUCH_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
};

struct rpc;
/* A request that awaits exactly one of rpc_answer, rpc_fail and rpc_drop. */
struct rpc_request;

struct rpc_setup {
    int input; /* both are taken */
    int output;
    size_t line_limit;
    /* `request` is NULL for a notification. `params` is borrowed, and may be NULL. */
    void (*on_request)(void *context, struct rpc_request *request, const char *method,
                       json_t *params);
    /* No more requests will come: settle every open request. The loop stops once all is sent. */
    void (*on_end)(void *context);
    void *context;
};

struct rpc *rpc_new(struct loop *loop, const struct rpc_setup *setup);
void rpc_free(struct rpc *rpc);

const json_t *rpc_id(const struct rpc_request *request);
/* These take their JSON. `data` may be NULL. */
void rpc_answer(struct rpc_request *request, json_t *result);
void rpc_fail(struct rpc_request *request, int code, const char *message, json_t *data);
void rpc_drop(struct rpc_request *request);
void rpc_notify(struct rpc *rpc, const char *method, json_t *params);
