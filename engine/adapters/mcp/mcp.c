/*
 * The tools as a model reads them, and the methods. The protocol has two eras: one opens with
 * `initialize`, the other says all in every request.
 */
#include "engine/adapters/mcp/mcp.h"

#include "engine/adapters/mcp/tool_calls.h"
#include "engine/proposal/client/client.h"

const char *const mcp_tool_names[] = {
    [REQUEST_PROPOSE] = "run_script",
    [REQUEST_WAIT] = "wait_for_result",
    [REQUEST_WITHDRAW] = "withdraw",
    NULL,
};

/* Each list of parameters ends with one that has no name. Only the first is required. */
struct parameter {
    const char *name;
    const char *type;
    const char *description;
    const struct parameter *members; /* of an array's objects; without them it holds strings */
};

static const struct parameter input_members[] = {
    {"path", "string", "Relative, such as data/march.csv."},
    {"content", "string", "The file's text."},
    {"content_base64", "string", "Its bytes, in place of content."},
    {"executable", "boolean", "Whether it may be run."},
    {0},
};

static const struct parameter run_parameters[] = {
    {"code", "string", "The whole script."},
    {"language", "string", "python, bash, sh, javascript, perl or ruby."},
    {"name", "string",
     "A file name such as report.py. Keep it when you revise, so that the person sees a diff."},
    {"reason", "string", "One sentence for the person: what this does and why."},
    {"args", "array", "The script's arguments."},
    {"inputs", "array", "Files to put in the script's folder, given as content.", input_members},
    {"hosts", "array", "HOST or HOST:PORT to reach through a proxy, if the person grants it."},
    {"timeout", "number", "Seconds it may run. Going over the usual limit needs approval."},
    {"memory", "string", "A size such as 4G. Going over the usual limit needs approval."},
    {"session", "string",
     "A name of your own. If the person has turned sessions on, " SESSION_MEANING
     ". Start a server with & in one script, and query it in the next."},
    {"shell", "string",
     "A name, such as a subagent's, for a folder and variables of its own in that session."},
    {"context", "string", "The request behind this script, for the record."},
    {"id", "string", "An id of your own. Sending the same id again never runs the script twice."},
    {0},
};

static const struct parameter wait_parameters[] = {
    {"id", "string", "The id that run_script gave."},
    {"file", "string", "Read this returned file instead of the whole result."},
    {"stream", "string", "Read stdout, stderr or edit instead of the whole result."},
    {"offset", "integer", "The byte of that file or stream to start at."},
    {0},
};

static const struct parameter withdraw_parameters[] = {
    {"id", "string", "The id that run_script gave."},
    {0},
};

static json_t *object_schema(const struct parameter *parameters)
{
    json_t *properties = json_object();
    for (const struct parameter *parameter = parameters; parameter->name; parameter++) {
        json_t *items = parameter->members                     ? object_schema(parameter->members)
                        : text_equal(parameter->type, "array") ? json_pack("{ss}", "type", "string")
                                                               : NULL;
        json_object_set_new(properties, parameter->name,
                            json_pack("{ss ss so*}", "type", parameter->type, "description",
                                      parameter->description, "items", items));
    }
    return json_pack("{ss so s[s]}", "type", "object", "properties", properties, "required",
                     parameters->name);
}

static void add_particulars(struct buffer *text, const struct gate_info *info)
{
    if (info->workspace)
        buffer_format(text,
                      "The script sees the workspace %s, less its secret files. Its changes there "
                      "take effect only if they are kept.",
                      info->workspace);
    else
        buffer_add_text(text, "The script starts in an empty folder that holds only `inputs`. The "
                              "files it writes there come back as content, if they are kept.");
    OWNED_MEMORY char *languages = strings_join(&info->languages, ", ");
    buffer_format(text, " Installed: %s. Usual limits: %s, %s of memory, %s of disk.", languages,
                  duration_label(info->limits.timeout).text, size_label(info->limits.memory).text,
                  size_label(info->limits.disk).text);
    buffer_format(text, " Sessions are %s.", info->sessions ? "on" : "off");
    if (info->session_limits.timeout)
        buffer_format(text, " In one, each script has %s, and together they have %s of memory.",
                      duration_label(info->session_limits.timeout).text,
                      size_label(info->session_limits.memory).text);
    if (info->changes_gather)
        buffer_add_text(text, " Here " GATHERING_MEANING ".");
}

static void add_gate(struct buffer *text, const char *dir)
{
    struct error ignored;
    OWNED_GATE_INFO struct gate_info info = {0};
    struct client *client = client_open(dir, NULL, &ignored);
    if (client && client_read_info(client, &info, &ignored))
        add_particulars(text, &info);
    else
        buffer_add_text(text, "If the person has shared a workspace, the script sees it and kept "
                              "changes land there. Otherwise it starts in an empty folder that "
                              "holds only `inputs`, and kept files come back as content.");
    client_close(client);
}

static json_t *tool(enum request_kind kind, const char *description,
                    const struct parameter *parameters)
{
    return json_pack("{ss so so s{sb}}", "name", mcp_tool_names[kind], "description",
                     json_text(description), "inputSchema", object_schema(parameters),
                     "annotations", "readOnlyHint", kind == REQUEST_WAIT);
}

/* The list for tools/list, with the particulars of the gate at `dir` if it is running. */
static json_t *describe_tools(const char *dir)
{
    OWNED_BUFFER struct buffer run = {0};
    buffer_add_text(
        &run,
        "Propose a script. A person approves, edits or rejects it; if approved it runs "
        "in a Linux sandbox, and the person may then keep or discard its file "
        "changes. The sandbox has the machine's system programs and libraries, "
        "read-only. It has no network (so no installing packages, unless you ask for "
        "`hosts`), no home folder, no credentials, no root and no standard input. "
        "Unless it is in a `session`, the sandbox is fresh and no process outlives the script. ");
    add_gate(&run, dir);
    buffer_add_text(&run, " Read `summary` first. If the status is pending, running or held, call "
                          "wait_for_result with the id; do not propose it again.");
    return json_pack(
        "[ooo]", tool(REQUEST_PROPOSE, run.data, run_parameters),
        tool(REQUEST_WAIT,
             "Wait for a script that run_script left pending, running or held, or fetch a result "
             "again. A person may be away: while it is not over, call again. Also reads long "
             "output and returned files in parts.",
             wait_parameters),
        tool(REQUEST_WITHDRAW,
             "Take back a script that you proposed: a pending one never runs, and a running one "
             "is stopped.",
             withdraw_parameters));
}

#define META(key) "io.modelcontextprotocol/" key

enum { UNSUPPORTED_VERSION = -32022, CACHE_MILLISECONDS = 60000 };

/* Newest first. From FIRST_WITH_HANDSHAKE on, they open with `initialize`. */
static const char *const versions[] = {"2026-07-28", "2025-11-25", "2025-06-18",
                                       "2025-03-26", "2024-11-05", NULL};
enum { FIRST_WITH_HANDSHAKE = 1 };

static const char instructions[] =
    "run_script runs code in a sandbox once a person has approved it. Write scripts that are short "
    "and easy to read, and say why in `reason`. After a rejection, heed the reason given.";

struct mcp_server {
    struct tool_calls calls;
    char *client_name; /* from the handshake */
};

struct mcp_message {
    struct mcp_server *server;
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

static void introduce(const struct mcp_message *message, json_t *result)
{
    json_object_update_new(
        result, json_pack("{s{s{}} ss}", "capabilities", "tools", "instructions", instructions));
    rpc_answer(message->request, result);
}

static void initialize(const struct mcp_message *message)
{
    const char *wanted = json_member_text(message->params, "protocolVersion");
    bool is_known = wanted && text_index(versions, wanted) >= FIRST_WITH_HANDSHAKE;
    text_replace(&message->server->client_name,
                 json_member_text(json_object_get(message->params, "clientInfo"), "name"));
    introduce(message, json_pack("{ss so}", "protocolVersion",
                                 is_known ? wanted : versions[FIRST_WITH_HANDSHAKE], "serverInfo",
                                 server_info()));
}

static void discover(const struct mcp_message *message)
{
    json_t *result = new_cacheable_result(true);
    json_object_set_new(result, "supportedVersions", version_list());
    introduce(message, result);
}

static void ping(const struct mcp_message *message)
{
    rpc_answer(message->request, new_result(message->is_stateless));
}

static void list_tools(const struct mcp_message *message)
{
    json_t *result = new_cacheable_result(message->is_stateless);
    json_object_set_new(result, "tools", describe_tools(message->server->calls.dir));
    rpc_answer(message->request, result);
}

static void call_tool(const struct mcp_message *message)
{
    const char *name = json_member_text(message->params, "name");
    int kind = name ? text_index(mcp_tool_names, name) : -1;
    if (kind < 0) {
        rpc_fail(message->request, RPC_INVALID_PARAMS,
                 "unknown tool: the tools are run_script, wait_for_result and withdraw", NULL);
        return;
    }
    const char *client = json_member_text(json_object_get(message->meta, META("clientInfo")),
                                          "name");
    struct tool_call tool_call = {
        .kind = kind,
        .arguments = json_object_get(message->params, "arguments"),
        .client_name = client ? client : message->server->client_name,
        .progress_token = json_object_get(message->meta, "progressToken"),
        .request = message->request,
        .result = new_result(message->is_stateless),
    };
    tool_calls_start(&message->server->calls, &tool_call);
}

static const struct method {
    const char *name;
    void (*answer)(const struct mcp_message *message);
} methods[] = {
    {"tools/call", call_tool},  {"tools/list", list_tools},    {"ping", ping},
    {"initialize", initialize}, {"server/discover", discover},
};

/* Answers the request itself if what it says of its version will not do. */
static bool accept_version(struct mcp_message *message)
{
    json_t *claim = json_object_get(message->meta, META("protocolVersion"));
    if (!claim)
        return true;
    int index = json_is_string(claim) ? text_index(versions, json_string_value(claim)) : -1;
    if (index < 0) {
        rpc_fail(message->request, UNSUPPORTED_VERSION, "unsupported protocol version",
                 json_pack("{so sO}", "supported", version_list(), "requested", claim));
        return false;
    }
    message->is_stateless = index < FIRST_WITH_HANDSHAKE;
    if (!message->is_stateless ||
        json_is_object(json_object_get(message->meta, META("clientCapabilities"))))
        return true;
    rpc_fail(message->request, RPC_INVALID_PARAMS, "_meta lacks " META("clientCapabilities"), NULL);
    return false;
}

static void on_request(void *context, struct rpc_request *request, const char *name, json_t *params)
{
    struct mcp_message message = {context, request, params, json_object_get(params, "_meta")};
    if (!request && text_equal(name, "notifications/cancelled"))
        tool_calls_cancel(&message.server->calls, json_object_get(params, "requestId"));
    if (!request || !accept_version(&message))
        return;
    for (const struct method *method = methods; method < methods + COUNT_OF(methods); method++) {
        if (text_equal(method->name, name)) {
            method->answer(&message);
            return;
        }
    }
    rpc_fail(request, RPC_NO_SUCH_METHOD, "no such method", NULL);
}

static void on_end(void *context)
{
    struct mcp_server *server = context;
    tool_calls_abandon(&server->calls);
}

bool mcp_serve(const struct mcp_setup *setup, struct error *error)
{
    struct loop *loop = loop_new(error);
    if (!loop)
        return false;
    OWNED_MEMORY char *cwd = getcwd(NULL, 0);
    struct mcp_server server = {
        .calls = {.dir = setup->dir, .cwd = cwd, .patience = setup->patience, .loop = loop}};
    struct rpc_setup rpc = {setup->input, setup->output, JSON_LIMIT, on_request, on_end, &server};
    server.calls.rpc = rpc_new(loop, &rpc);
    loop_run(loop);
    rpc_free(server.calls.rpc);
    loop_free(loop);
    free(server.client_name);
    return true;
}
