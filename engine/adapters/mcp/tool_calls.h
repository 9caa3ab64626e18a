/* Tool calls in flight, each one exchange with the gate. */
#pragma once

#include <sys/queue.h>

#include "engine/adapters/mcp/rpc.h"
#include "engine/proposal/client/client.h"

struct tool_calls {
    const char *dir;
    char *cwd;
    int64_t patience;
    struct loop *loop;
    struct rpc *rpc;
    /* The rest starts zeroed. */
    struct client *client;
    int64_t found_at;
    LIST_HEAD(, open_call) open;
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
void tool_calls_start(struct tool_calls *calls, const struct tool_call *tool);
/* These send no answer. What was proposed and is not over is withdrawn. */
void tool_calls_cancel(struct tool_calls *calls, const json_t *request_id);
void tool_calls_abandon(struct tool_calls *calls);
