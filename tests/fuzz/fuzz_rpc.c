/*
 * What an MCP client writes, through the JSON-RPC server. Requests are answered, failed, dropped or
 * left open in turn. The first byte sets the limit on a line.
 */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <string.h>

#include "engine/adapters/mcp/rpc.h"
#include "engine/base/file.h"

struct served {
    size_t requests;
    size_t answered;
    struct {
        struct rpc_request **items;
        size_t count;
    } open;
};

static void require(bool truth)
{
    if (!truth)
        abort();
}

static void answer(struct served *served, struct rpc_request *request)
{
    served->answered++;
    rpc_answer(request, json_object());
}

static void on_request(void *context, struct rpc_request *request, const char *method,
                       UNUSED json_t *params)
{
    struct served *served = context;
    if (!request)
        return;
    require(json_is_string(rpc_id(request)) || json_is_number(rpc_id(request)));
    size_t turn = served->requests++ % 4;
    if (turn == 0)
        answer(served, request);
    else if (turn == 1)
        *list_add(&served->open) = request;
    else if (turn == 2)
        rpc_fail(request, RPC_NO_SUCH_METHOD, method, NULL);
    else
        rpc_drop(request);
}

static void on_end(void *context)
{
    struct served *served = context;
    list_each (request, &served->open)
        answer(served, *request);
    free(take(served->open).items);
}

/* Each line is a response or a batch of them. Returns how many hold a result. */
static size_t count_results(char *lines)
{
    size_t results = 0;
    while (*lines) {
        OWNED_JSON json_t *line = json_loads(strsep(&lines, "\n"), JSON_ALLOW_NUL, NULL);
        OWNED_JSON json_t *batch = json_is_array(line) ? json_incref(line) : json_pack("[O]", line);
        require(lines && json_array_size(batch) > 0);
        for (size_t i = 0; i < json_array_size(batch); i++) {
            const json_t *response = json_array_get(batch, i);
            bool has_result = json_object_get(response, "result") != NULL;
            require(text_equal(json_member_text(response, "jsonrpc"), "2.0"));
            require(json_object_get(response, has_result ? "id" : "error") != NULL);
            results += has_result;
        }
    }
    return results;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct error error;
    struct served served = {0};
    OWNED_FD int output = fd_from_bytes("", 0, &error);
    struct loop *loop = loop_new(&error);
    struct rpc_setup setup = {.input = fd_from_bytes(data + 1, size - 1, &error),
                              .output = fcntl(output, F_DUPFD_CLOEXEC, 0),
                              .line_limit = (size_t)data[0] * 4,
                              .on_request = on_request,
                              .on_end = on_end,
                              .context = &served};
    require(loop && setup.input >= 0 && setup.output >= 0);
    struct rpc *rpc = rpc_new(loop, &setup);
    loop_run(loop);
    rpc_free(rpc);
    loop_free(loop);
    OWNED_BUFFER struct buffer written = {0};
    require(lseek(output, 0, SEEK_SET) == 0 && fd_read_all(output, SIZE_MAX, &written, &error));
    require(count_results(written.data) == served.answered);
    return 0;
}
