#include "engine/adapters/mcp/calls.h"

#include <errno.h>
#include <sys/param.h>

#include "engine/adapters/mcp/result.h"
#include "engine/base/clock.h"
#include "engine/base/hash.h"

enum { ID_DIGITS = 12, PROGRESS_STEPS = 10, LOOKUP_MILLISECONDS = 1000 };

/*
 * A proposal's errand outlives an answer of "not yet", since its open call is what makes the gate
 * withdraw the proposal when this server goes, however it goes.
 */
struct errand {
    struct mcp_calls *calls;
    enum request_kind kind;
    struct mcp_query query;
    struct call *call;
    struct result heard;         /* the last update; without an id before the first */
    struct rpc_request *request; /* NULL once it is answered */
    json_t *result;
    json_t *progress_token;
    int progress;
    struct timer *timer;
    int64_t deadline;
    LIST_ENTRY(errand) link;
};

static void errand_free(struct errand *errand)
{
    LIST_REMOVE(errand, link);
    if (errand->request)
        rpc_drop(errand->request);
    call_abandon(errand->call);
    timer_free(errand->timer);
    json_decref(errand->result);
    json_decref(errand->progress_token);
    result_free(&errand->heard);
    schema_free(&mcp_query_schema, &errand->query);
    free(errand);
}

/* Some clients show the model only the text and others only the structure, so both say all. */
static void answer(struct errand *errand, json_t *report, bool is_error)
{
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, report);
    json_object_update_new(errand->result,
                           json_pack("{s[{ss so}] so sb}", "content", "type", "text", "text",
                                     json_stringn_nocheck(text.data, text.size),
                                     "structuredContent", report, "isError", is_error));
    rpc_answer(take(errand->request), take(errand->result));
}

static void answer_failure(struct errand *errand, const struct error *failure)
{
    bool may_stand = failure->number == ECONNRESET;
    answer(errand, mcp_report_failure(may_stand ? errand->query.id : NULL, failure->text), true);
}

static void answer_result(struct errand *errand, const struct result *result, int files)
{
    struct error error;
    json_t *report = errand->query.file || errand->query.stream
                         ? mcp_report_part(result, files, &errand->query, &error)
                         : mcp_report(result, files, &error);
    if (report)
        answer(errand, report, errand->kind != REQUEST_WITHDRAW && mcp_is_setback(result, report));
    else
        answer_failure(errand, &error);
}

static void send_progress(struct errand *errand)
{
    if (!errand->request || !errand->progress_token)
        return;
    bool needs_person = errand->heard.id && errand->heard.status != STATUS_RUNNING;
    OWNED_MEMORY char *message = text_format(
        "%s is %s", errand->query.id, needs_person ? "waiting for a person's review" : "running");
    rpc_notify(errand->calls->rpc, "notifications/progress",
               json_pack("{sO si so}", "progressToken", errand->progress_token, "progress",
                         ++errand->progress, "message", json_text(message)));
}

static void on_update(void *context, const struct result *result)
{
    struct errand *errand = context;
    result_free(&errand->heard);
    schema_copy(&result_schema, &errand->heard, result);
    send_progress(errand);
}

static void on_end(void *context, const struct result *result, int files,
                   const struct error *failure)
{
    struct errand *errand = context;
    errand->call = NULL;
    if (errand->request && failure)
        answer_failure(errand, failure);
    else if (errand->request)
        answer_result(errand, result, files);
    errand_free(errand);
}

/* The gate tells at once when a person is needed, so silence means a run. */
static void answer_not_yet(struct errand *errand)
{
    struct result running = {
        .id = errand->query.id, .status = STATUS_RUNNING, .report.exit_code = -1};
    answer_result(errand, errand->heard.id ? &errand->heard : &running, -1);
    if (errand->kind != REQUEST_PROPOSE)
        errand_free(errand);
}

static void schedule(struct errand *errand)
{
    int64_t step = errand->calls->patience / PROGRESS_STEPS + 1;
    timer_start(errand->timer, MAX(0, MIN(step, errand->deadline - clock_steady())));
}

static void on_timer(void *context)
{
    struct errand *errand = context;
    if (clock_steady() >= errand->deadline) {
        answer_not_yet(errand);
        return;
    }
    send_progress(errand);
    schedule(errand);
}

static bool read_proposal(struct errand *errand, const struct tool_call *call,
                          struct request *request, struct error *error)
{
    struct proposal *proposal = &request->proposal;
    if (!proposal_from_json(call->arguments, proposal, &request->inputs, error))
        return false;
    /* The id is ours to give, since "not yet" must name it even if the gate has said nothing. */
    if (!proposal->id || !*proposal->id)
        text_replace(&proposal->id, hash_random(ID_DIGITS).hex);
    if (!proposal->agent)
        proposal->agent = text_copy(call->client_name);
    text_replace(&proposal->cwd, errand->calls->cwd);
    strings_free(&proposal->withheld);
    errand->query.id = text_copy(proposal->id);
    return true;
}

static bool read_arguments(struct errand *errand, const struct tool_call *call,
                           struct request *request, struct error *error)
{
    if (!json_is_object(call->arguments))
        return error_set(error, "the arguments must be an object");
    if (call->kind == REQUEST_PROPOSE)
        return read_proposal(errand, call, request, error);
    if (!schema_from_json(&mcp_query_schema, call->arguments, &errand->query, error))
        return false;
    if (text_equal(errand->query.file, ""))
        text_replace(&errand->query.file, NULL);
    request->proposal.id = text_copy(errand->query.id);
    return true;
}

static void request_release(struct request *request)
{
    proposal_free(&request->proposal);
    fd_close(&request->inputs);
}

/* A gate may start or stop at any time, but calls in quick succession need not each search. */
static bool find_gate(struct mcp_calls *calls, struct error *error)
{
    OWNED_FD int lifeline = calls->client && clock_steady() - calls->found_at < LOOKUP_MILLISECONDS
                                ? lifeline_open(client_folder(calls->client))
                                : -1;
    if (lifeline >= 0)
        return true;
    client_close(calls->client);
    calls->client = client_open(calls->dir, NULL, error);
    calls->found_at = clock_steady();
    return calls->client || error_wrap(error, "Nothing was done. Tell the user, who can mend this");
}

static bool call_gate(struct errand *errand, const struct tool_call *call, struct error *error)
{
    OWNED(request_release)
    struct request request = {.kind = call->kind, .inputs = -1, .wants_files = true};
    struct mcp_calls *calls = errand->calls;
    if (!read_arguments(errand, call, &request, error) || !find_gate(calls, error))
        return false;
    struct call_events events = {on_update, on_end, errand};
    errand->call = client_call(calls->client, calls->loop, &request, &events, error);
    return errand->call != NULL;
}

void mcp_calls_start(struct mcp_calls *calls, const struct tool_call *call)
{
    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){
        .calls = calls,
        .kind = call->kind,
        .request = call->request,
        .result = call->result,
        .progress_token = json_is_null(call->progress_token) ? NULL
                                                             : json_incref(call->progress_token),
        .timer = timer_new(calls->loop, on_timer, errand),
        .deadline = clock_steady() + calls->patience,
    };
    LIST_INSERT_HEAD(&calls->errands, errand, link);
    struct error error = {0};
    if (call_gate(errand, call, &error))
        schedule(errand);
    else
        on_end(errand, NULL, -1, &error);
}

void mcp_calls_cancel(struct mcp_calls *calls, const json_t *request_id)
{
    struct errand *errand = LIST_FIRST(&calls->errands);
    while (errand && !(errand->request && json_equal(rpc_id(errand->request), request_id)))
        errand = LIST_NEXT(errand, link);
    if (errand)
        errand_free(errand);
}

void mcp_calls_abandon(struct mcp_calls *calls)
{
    for (struct errand *errand = LIST_FIRST(&calls->errands), *next; errand; errand = next) {
        next = LIST_NEXT(errand, link);
        errand_free(errand);
    }
    client_close(take(calls->client));
}
