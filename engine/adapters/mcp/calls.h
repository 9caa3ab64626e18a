/* Tool calls in flight, each one call to the gate. */
#pragma once

#include <sys/queue.h>

#include "engine/adapters/mcp/rpc.h"
#include "engine/proposal/client/client.h"

struct mcp_calls {
    const char *dir;
    char *cwd;
    int64_t patience;
    struct loop *loop;
    struct rpc *rpc;
    /* The rest starts zeroed. */
    struct client *client;
    int64_t found_at;
    LIST_HEAD(, errand) errands;
};

struct tool_call {
    enum request_kind kind;
    const json_t *arguments;
    const char *client_name; /* or NULL */
    json_t *progress_token;  /* or NULL */
    struct rpc_request *request;
    json_t *result; /* what the answer is added to */
};

/* Takes the request and the result, and answers within the patience. */
void mcp_calls_start(struct mcp_calls *calls, const struct tool_call *call);
/* These send no answer. What was proposed and is not over is withdrawn. */
void mcp_calls_cancel(struct mcp_calls *calls, const json_t *request_id);
void mcp_calls_abandon(struct mcp_calls *calls);
