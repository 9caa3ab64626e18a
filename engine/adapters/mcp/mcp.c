/* The protocol's two eras: one opens with `initialize`, the other says all in every request. */
#include "engine/adapters/mcp/mcp.h"

#include "engine/adapters/mcp/calls.h"
#include "engine/adapters/mcp/tools.h"

#define META(key) "io.modelcontextprotocol/" key

enum { UNSUPPORTED_VERSION = -32022, CACHE_MILLISECONDS = 60000 };

/* Newest first. From FIRST_WITH_HANDSHAKE on, they open with `initialize`. */
static const char *const versions[] = {"2026-07-28", "2025-11-25", "2025-06-18",
                                       "2025-03-26", "2024-11-05", NULL};
enum { FIRST_WITH_HANDSHAKE = 1 };

static const char instructions[] =
    "run_script runs code in a sandbox once a person has approved it. Write scripts that are short "
    "and easy to read, and say why in `reason`. After a rejection, heed the reason given.";

struct server {
    struct mcp_calls calls;
    char *client_name; /* from the handshake */
};

struct method_call {
    struct server *server;
    struct rpc_request *request;
    json_t *params;
    json_t *meta;
    bool is_stateless;
};

static json_t *server_info(void)
{
    return json_pack("{ss ss}", "name", "signoff", "version", SIGNOFF_VERSION);
}

static json_t *version_list(void)
{
    json_t *list = json_array();
    for (const char *const *version = versions; *version; version++)
        json_array_append_new(list, json_string(*version));
    return list;
}

/* What every result begins as. */
static json_t *new_result(bool is_stateless)
{
    if (!is_stateless)
        return json_object();
    return json_pack("{ss s{so}}", "resultType", "complete", "_meta", META("serverInfo"),
                     server_info());
}

static json_t *new_cacheable_result(bool is_stateless)
{
    json_t *result = new_result(is_stateless);
    if (is_stateless)
        json_object_update_new(
            result, json_pack("{si ss}", "ttlMs", CACHE_MILLISECONDS, "cacheScope", "private"));
    return result;
}

static void introduce(const struct method_call *call, json_t *result)
{
    json_object_update_new(
        result, json_pack("{s{s{}} ss}", "capabilities", "tools", "instructions", instructions));
    rpc_answer(call->request, result);
}

static void initialize(const struct method_call *call)
{
    const char *wanted = json_member_text(call->params, "protocolVersion");
    bool is_known = wanted && text_index(versions, wanted) >= FIRST_WITH_HANDSHAKE;
    text_replace(&call->server->client_name,
                 json_member_text(json_object_get(call->params, "clientInfo"), "name"));
    introduce(call, json_pack("{ss so}", "protocolVersion",
                              is_known ? wanted : versions[FIRST_WITH_HANDSHAKE], "serverInfo",
                              server_info()));
}

static void discover(const struct method_call *call)
{
    json_t *result = new_cacheable_result(true);
    json_object_set_new(result, "supportedVersions", version_list());
    introduce(call, result);
}

static void ping(const struct method_call *call)
{
    rpc_answer(call->request, new_result(call->is_stateless));
}

static void list_tools(const struct method_call *call)
{
    json_t *result = new_cacheable_result(call->is_stateless);
    json_object_set_new(result, "tools", mcp_describe_tools(call->server->calls.dir));
    rpc_answer(call->request, result);
}

static void call_tool(const struct method_call *call)
{
    const char *name = json_member_text(call->params, "name");
    int kind = name ? text_index(mcp_tool_names, name) : -1;
    if (kind < 0) {
        rpc_fail(call->request, RPC_INVALID_PARAMS,
                 "unknown tool: the tools are run_script, wait_for_result and withdraw", NULL);
        return;
    }
    const char *client = json_member_text(json_object_get(call->meta, META("clientInfo")), "name");
    struct tool_call tool_call = {
        .kind = kind,
        .arguments = json_object_get(call->params, "arguments"),
        .client_name = client ? client : call->server->client_name,
        .progress_token = json_object_get(call->meta, "progressToken"),
        .request = call->request,
        .result = new_result(call->is_stateless),
    };
    mcp_calls_start(&call->server->calls, &tool_call);
}

static const struct method {
    const char *name;
    void (*answer)(const struct method_call *call);
} methods[] = {
    {"tools/call", call_tool},  {"tools/list", list_tools},    {"ping", ping},
    {"initialize", initialize}, {"server/discover", discover},
};

/* Answers the request itself if what it says of its version will not do. */
static bool accept_version(struct method_call *call)
{
    json_t *claim = json_object_get(call->meta, META("protocolVersion"));
    if (!claim)
        return true;
    int index = json_is_string(claim) ? text_index(versions, json_string_value(claim)) : -1;
    if (index < 0) {
        rpc_fail(call->request, UNSUPPORTED_VERSION, "unsupported protocol version",
                 json_pack("{so sO}", "supported", version_list(), "requested", claim));
        return false;
    }
    call->is_stateless = index < FIRST_WITH_HANDSHAKE;
    if (!call->is_stateless ||
        json_is_object(json_object_get(call->meta, META("clientCapabilities"))))
        return true;
    rpc_fail(call->request, RPC_INVALID_PARAMS, "_meta lacks " META("clientCapabilities"), NULL);
    return false;
}

static void on_call(void *context, struct rpc_request *request, const char *name, json_t *params)
{
    struct method_call call = {context, request, params, json_object_get(params, "_meta")};
    if (!request && text_equal(name, "notifications/cancelled"))
        mcp_calls_cancel(&call.server->calls, json_object_get(params, "requestId"));
    if (!request || !accept_version(&call))
        return;
    for (const struct method *method = methods; method < methods + COUNT_OF(methods); method++) {
        if (text_equal(method->name, name)) {
            method->answer(&call);
            return;
        }
    }
    rpc_fail(request, RPC_NO_SUCH_METHOD, "no such method", NULL);
}

static void on_end(void *context)
{
    struct server *server = context;
    mcp_calls_abandon(&server->calls);
}

bool mcp_serve(const struct mcp_setup *setup, struct error *error)
{
    struct loop *loop = loop_new(error);
    if (!loop)
        return false;
    OWNED_MEMORY char *cwd = getcwd(NULL, 0);
    struct server server = {
        .calls = {.dir = setup->dir, .cwd = cwd, .patience = setup->patience, .loop = loop}};
    struct rpc_setup rpc = {setup->input, setup->output, JSON_LIMIT, on_call, on_end, &server};
    server.calls.rpc = rpc_new(loop, &rpc);
    loop_run(loop);
    rpc_free(server.calls.rpc);
    loop_free(loop);
    free(server.client_name);
    return true;
}
