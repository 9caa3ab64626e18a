#include "engine/adapters/mcp/tool_calls.h"

#include <errno.h>
#include <sys/param.h>

#include "engine/adapters/mcp/report.h"
#include "engine/base/clock.h"
#include "engine/base/hash.h"

enum { ID_DIGITS = 12, PROGRESS_STEPS = 10, LOOKUP_MILLISECONDS = 1000, OUTPUT_MILLISECONDS = 100 };

/*
 * A proposal's call outlives an answer of "not yet", since its open exchange is what makes the gate
 * withdraw the proposal when this server goes, however it goes.
 */
struct open_call {
    struct tool_calls *calls;
    enum request_kind kind;
    struct mcp_query query;
    struct exchange *exchange;
    struct result heard; /* the last update; without an id before the first */
    struct progress run; /* the last report, with all the output so far */
    size_t told_out;     /* how much of that has been sent as progress */
    size_t told_err;
    int64_t told_at;
    struct rpc_request *request; /* NULL once it is answered */
    json_t *result;
    json_t *progress_token;
    int progress;
    struct timer *timer;
    int64_t deadline;
    LIST_ENTRY(open_call) link;
};

static void open_call_free(struct open_call *call)
{
    LIST_REMOVE(call, link);
    if (call->request)
        rpc_drop(call->request);
    exchange_abandon(call->exchange);
    timer_free(call->timer);
    json_decref(call->result);
    json_decref(call->progress_token);
    result_free(&call->heard);
    schema_free(&progress_schema, &call->run);
    schema_free(&mcp_query_schema, &call->query);
    free(call);
}

/* Some clients show the model only the text and others only the structure, so both say all. */
static void answer(struct open_call *call, json_t *report, bool is_error)
{
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, report);
    json_object_update_new(call->result,
                           json_pack("{s[{ss so}] so sb}", "content", "type", "text", "text",
                                     json_stringn_nocheck(text.data, text.size),
                                     "structuredContent", report, "isError", is_error));
    rpc_answer(take(call->request), take(call->result));
}

static void answer_failure(struct open_call *call, const struct error *failure)
{
    bool may_stand = failure->number == ECONNRESET;
    answer(call, mcp_report_failure(may_stand ? call->query.id : NULL, failure->text), true);
}

static void answer_result(struct open_call *call, const struct result *result, int files)
{
    struct error error;
    json_t *report = call->query.file || call->query.stream
                         ? mcp_report_part(result, files, &call->query, &error)
                         : mcp_report(result, files, &error);
    if (report)
        answer(call, report, call->kind != REQUEST_WITHDRAW && mcp_is_setback(result, report));
    else
        answer_failure(call, &error);
}

static void add_untold(struct buffer *message, const struct buffer *output, size_t *told)
{
    size_t end = text_whole_size(buffer_text(output), output->size);
    if (end <= *told)
        return;
    mcp_add_excerpt(message, output->data + *told, end - *told);
    *told = end;
}

/* The message is the new output, if there is any. */
static void send_progress(struct open_call *call)
{
    if (!call->request || !call->progress_token)
        return;
    bool needs_person = call->heard.id && call->heard.status != STATUS_RUNNING;
    OWNED_MEMORY char *delay = needs_person ? NULL : progress_explain(&call->run);
    OWNED_BUFFER struct buffer message = {0};
    add_untold(&message, &call->run.out, &call->told_out);
    add_untold(&message, &call->run.err, &call->told_err);
    if (message.size > 0)
        call->told_at = clock_steady();
    else if (delay)
        buffer_add_text(&message, delay);
    else
        buffer_format(&message, "%s is %s", call->query.id,
                      needs_person ? "waiting for a person's review" : "running");
    rpc_notify(call->calls->rpc, "notifications/progress",
               json_pack("{sO si so}", "progressToken", call->progress_token, "progress",
                         ++call->progress, "message", json_text_sized(message.data, message.size)));
}

static void on_update(void *context, const struct result *result)
{
    struct open_call *call = context;
    result_free(&call->heard);
    schema_copy(&result_schema, &call->heard, result);
    send_progress(call);
}

static void on_progress(void *context, const struct progress *progress)
{
    struct open_call *call = context;
    struct progress *run = &call->run;
    bool is_news = progress->out.size + progress->err.size > 0 ||
                   (progress->queued && !run->queued);
    text_replace(&run->id, progress->id);
    run->queued = progress->queued;
    run->copied_files = progress->copied_files;
    run->output_paused = progress->output_paused;
    if (!call->request)
        return;
    buffer_add(&run->out, buffer_text(&progress->out), progress->out.size);
    buffer_add(&run->err, buffer_text(&progress->err), progress->err.size);
    if (is_news)
        timer_start(call->timer, MAX(0, call->told_at + OUTPUT_MILLISECONDS - clock_steady()));
}

static void on_end(void *context, const struct result *result, int files,
                   const struct error *failure)
{
    struct open_call *call = context;
    call->exchange = NULL;
    if (call->request && failure)
        answer_failure(call, failure);
    else if (call->request)
        answer_result(call, result, files);
    open_call_free(call);
}

/* The gate tells at once when a person is needed, so silence means a run. */
static void answer_not_yet(struct open_call *call)
{
    struct result now = {.id = call->query.id, .status = STATUS_RUNNING, .report.exit_code = -1};
    OWNED_MEMORY char *delay = progress_explain(&call->run);
    if (call->heard.id)
        now = call->heard;
    if (now.status == STATUS_RUNNING) {
        now.queued = call->run.queued;
        now.out = call->run.out;
        now.err = call->run.err;
        now.notes = (struct strings){&delay, delay && !now.queued};
    }
    answer_result(call, &now, -1);
    if (call->kind != REQUEST_PROPOSE)
        open_call_free(call);
}

static void schedule(struct open_call *call)
{
    int64_t step = call->calls->patience / PROGRESS_STEPS + 1;
    timer_start(call->timer, MAX(0, MIN(step, call->deadline - clock_steady())));
}

static void on_timer(void *context)
{
    struct open_call *call = context;
    if (clock_steady() >= call->deadline) {
        answer_not_yet(call);
        return;
    }
    send_progress(call);
    schedule(call);
}

static bool read_proposal(struct open_call *call, const struct tool_call *tool,
                          struct request *request, struct error *error)
{
    struct proposal *proposal = &request->proposal;
    if (!proposal_from_json(tool->arguments, proposal, &request->inputs, error))
        return false;
    /* The id is ours to give, since "not yet" must name it even if the gate has said nothing. */
    if (!proposal->id || !*proposal->id)
        text_replace(&proposal->id, hash_random(ID_DIGITS).hex);
    if (!proposal->agent)
        proposal->agent = text_copy(tool->client_name);
    text_replace(&proposal->cwd, call->calls->cwd);
    strings_free(&proposal->withheld);
    proposal->takes_input = false; /* no tool sends any */
    call->query.id = text_copy(proposal->id);
    return true;
}

static bool read_arguments(struct open_call *call, const struct tool_call *tool,
                           struct request *request, struct error *error)
{
    if (!json_is_object(tool->arguments))
        return error_set(error, "the arguments must be an object");
    if (tool->kind == REQUEST_PROPOSE)
        return read_proposal(call, tool, request, error);
    if (!schema_from_json(&mcp_query_schema, tool->arguments, &call->query, error))
        return false;
    if (text_equal(call->query.file, ""))
        text_replace(&call->query.file, NULL);
    request->proposal.id = text_copy(call->query.id);
    return true;
}

/* A gate may start or stop at any time, but calls in quick succession need not each search. */
static bool find_gate(struct tool_calls *calls, struct error *error)
{
    OWNED_FD int liveness_fifo = calls->client &&
                                         clock_steady() - calls->found_at < LOOKUP_MILLISECONDS
                                     ? liveness_fifo_open(calls->client->folder)
                                     : -1;
    if (liveness_fifo >= 0)
        return true;
    client_close(calls->client);
    calls->client = client_open(calls->dir, NULL, error);
    calls->found_at = clock_steady();
    return calls->client || error_wrap(error, "Nothing was done. Tell the user, who can mend this");
}

static bool ask_gate(struct open_call *call, const struct tool_call *tool, struct error *error)
{
    OWNED(request_free)
    struct request request = {.kind = tool->kind, .inputs = -1, .wants_files = true};
    struct tool_calls *calls = call->calls;
    if (!read_arguments(call, tool, &request, error) || !find_gate(calls, error))
        return false;
    struct exchange_events events = {on_update, on_end, call, on_progress};
    call->exchange = client_send(calls->client, calls->loop, &request, &events, error);
    return call->exchange != NULL;
}

void tool_calls_start(struct tool_calls *calls, const struct tool_call *tool)
{
    struct open_call *call = NEW(struct open_call);
    *call = (struct open_call){
        .calls = calls,
        .kind = tool->kind,
        .request = tool->request,
        .result = tool->result,
        .progress_token = json_is_null(tool->progress_token) ? NULL
                                                             : json_incref(tool->progress_token),
        .timer = timer_new(calls->loop, on_timer, call),
        .deadline = clock_steady() + calls->patience,
    };
    LIST_INSERT_HEAD(&calls->open, call, link);
    struct error error = {0};
    if (ask_gate(call, tool, &error))
        schedule(call);
    else
        on_end(call, NULL, -1, &error);
}

void tool_calls_cancel(struct tool_calls *calls, const json_t *request_id)
{
    struct open_call *call = LIST_FIRST(&calls->open);
    while (call && !(call->request && json_equal(rpc_id(call->request), request_id)))
        call = LIST_NEXT(call, link);
    if (call)
        open_call_free(call);
}

void tool_calls_abandon(struct tool_calls *calls)
{
    for (struct open_call *call = LIST_FIRST(&calls->open), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        open_call_free(call);
    }
    client_close(take(calls->client));
}
