#include "tui/cli/proposer.h"

#include <errno.h>
#include <fcntl.h>

#include "engine/base/file.h"
#include "engine/workspace/inputs.h"
#include "tui/render.h"

const struct schema telling_schema = SCHEMA(telling,
    FIELD(telling, out, FIELD_STRING, .value_name = "DIR",
          .help = "where kept files go, if the gate has no workspace"),
    JSON_OPTION(telling));

struct proposer {
    const struct client *client;
    const struct request *request;
    const struct telling *telling;
    bool names_gate; /* with --dir, which a later command then needs too */
    struct loop *loop;
    char *id;           /* once the gate has given it */
    enum status status; /* the last that was heard of */
    int exit_status;
    struct error *error;
};

/* The command that asks for this result again. */
static char *wait_command(const struct proposer *proposer, const char *id)
{
    OWNED_BUFFER struct buffer command = {0};
    buffer_format(&command, "signoff wait %s", id);
    if (proposer->names_gate) {
        buffer_add_text(&command, " --dir ");
        text_add_quoted(&command, client_address(proposer->client));
    }
    return buffer_take(&command);
}

static void on_update(void *context, const struct result *result)
{
    struct proposer *proposer = context;
    bool is_news = !proposer->id || result->status != proposer->status;
    text_replace(&proposer->id, result->id);
    proposer->status = result->status;
    OWNED_MEMORY char *command = wait_command(proposer, result->id);
    /* An agent whose shell tool gives up would else send the same command a second time. */
    OWNED_MEMORY char *advice =
        proposer->request->claims
            ? text_format(". If this wait is cut short, do not propose it again; run: %s", command)
            : NULL;
    if (is_news && result->status == STATUS_PENDING)
        print_line(stderr, "signoff: %s is waiting for a person to review it%s", result->id,
                   advice ?: "");
    else if (is_news && result->status == STATUS_HELD)
        print_line(stderr,
                   "signoff: %s ran, and is waiting for a person to review its file changes%s%s",
                   result->id, result->message ? ": " : "", result->message ?: "");
}

/* A reader that has seen enough, as head(1) does, is no failure. */
static bool pass_on(FILE *stream, const struct buffer *bytes, struct error *error)
{
    if (bytes->size == 0)
        return true;
    if (!isatty(fileno(stream)))
        return fd_write_all(fileno(stream), bytes->data, bytes->size, error) ||
               error->number == EPIPE || error_wrap(error, "the script's output");
    print_block(stream, bytes->data, bytes->size);
    fflush(stream);
    return true;
}

static void explain(const struct result *result)
{
    OWNED_STRINGS struct strings sentences = {0};
    result_explain(result, &sentences);
    const struct buffer *err = &result->err;
    if (sentences.count > 0 && err->size > 0 && err->data[err->size - 1] != '\n')
        fputc('\n', stderr);
    list_each (sentence, &sentences)
        print_line(stderr, "signoff: %s", *sentence);
}

static bool tell_in_words(const struct result *result, struct error *error)
{
    if (!pass_on(stdout, &result->out, error) || !pass_on(stderr, &result->err, error))
        return false;
    explain(result);
    return pass_on(stderr, &result->edit, error);
}

static bool unpack(int files, const char *out, int64_t since, struct error *error)
{
    if (files < 0)
        return error_set(error, "the gate no longer has them");
    OWNED_FD int folder = folder_ensure(AT_FDCWD, out, 0777, error);
    OWNED_STRINGS struct strings notes = {0};
    bool delivered = folder >= 0 && inputs_deliver(files, folder, since, &notes, error);
    list_each (note, &notes)
        print_line(stderr, "signoff: %s (in %s)", *note, out);
    return delivered;
}

static bool deliver_files(const struct proposer *proposer, const struct result *result, int files,
                          struct error *error)
{
    const char *out = proposer->telling->out;
    if (!result->has_files || (out && unpack(files, out, result->sent_at, error)))
        return true;
    OWNED_MEMORY char *command = wait_command(proposer, result->id);
    if (out)
        return error_wrap(error, "cannot write the kept files (`%s --out DIR` tries again)",
                          command);
    if (!proposer->telling->json)
        print_line(stderr, "signoff: Its files were kept. Fetch them with: %s --out DIR", command);
    return true;
}

static int tell_outcome(const struct proposer *proposer, const struct result *result, int files,
                        struct error *error)
{
    bool told = proposer->telling->json || tell_in_words(result, error);
    bool delivered = deliver_files(proposer, result, files, error);
    return told && delivered ? result_exit_status(result) : -1;
}

static int tell_receipt(const struct proposer *proposer, const struct result *result)
{
    if (!proposer->telling->json) {
        print_line(stdout, "%s", result->id);
        if (status_is_final(result->status))
            explain(result);
    }
    return result->status == STATUS_ERROR ? EXIT_BROKEN : 0;
}

static int tell_withdrawal(const struct proposer *proposer, const struct result *result,
                           struct error *error)
{
    bool was_cancelled = result->report.stop_reason == STOP_CANCELLED;
    if (result->status != STATUS_WITHDRAWN && !was_cancelled) {
        error_format(error, "it is too late to withdraw %s: its status is %s", result->id,
                     status_names[result->status]);
        return -1;
    }
    if (!proposer->telling->json)
        print_line(stdout, "%s %s", was_cancelled ? "cancelled" : "withdrew", result->id);
    return 0;
}

static int tell(const struct proposer *proposer, const struct result *result, int files,
                struct error *error)
{
    if (proposer->telling->json)
        print_json(schema_to_json(&result_schema, result));
    if (proposer->request->kind == REQUEST_WITHDRAW)
        return tell_withdrawal(proposer, result, error);
    if (proposer->request->detached)
        return tell_receipt(proposer, result);
    return tell_outcome(proposer, result, files, error);
}

static void tell_failure(const struct proposer *proposer, const struct error *failure)
{
    char *id = proposer->id ? proposer->id : proposer->request->proposal.id;
    *proposer->error = *failure;
    if (failure->number == ECONNRESET && id) {
        OWNED_MEMORY char *command = wait_command(proposer, id);
        error_format(proposer->error, "%s; once it is back, `%s` tells how this stands",
                     failure->text, command);
    }
    struct result result = {
        .id = id, .status = STATUS_ERROR, .message = proposer->error->text, .report.exit_code = -1};
    if (proposer->telling->json)
        print_json(schema_to_json(&result_schema, &result));
}

static void on_end(void *context, const struct result *result, int files,
                   const struct error *failure)
{
    struct proposer *proposer = context;
    loop_stop(proposer->loop);
    if (failure)
        tell_failure(proposer, failure);
    else
        proposer->exit_status = tell(proposer, result, files, proposer->error);
}

/* A signal ends this process as it would any other, and the gate sees the reply pipe close. */
int proposer_call(const struct invocation *invocation, struct client *client,
                  struct request request, const struct telling *telling, struct error *error)
{
    struct proposer proposer = {.client = client,
                                .request = &request,
                                .telling = telling,
                                .names_gate = invocation->dir != NULL,
                                .loop = loop_new(error),
                                .exit_status = -1,
                                .error = error};
    struct exchange_events events = {on_update, on_end, &proposer};
    request.wants_files = telling->out != NULL;
    if (proposer.loop && client_send(client, proposer.loop, &request, &events, error))
        loop_run(proposer.loop);
    loop_free(proposer.loop);
    free(proposer.id);
    return proposer.exit_status;
}

int proposer_call_about(const struct invocation *invocation, enum request_kind kind,
                        const struct telling *telling, struct error *error)
{
    struct request request = {.kind = kind,
                              .proposal.id = invocation->operands.items[0],
                              .inputs = -1,
                              .claims = kind == REQUEST_WAIT};
    struct client *client = client_open(invocation->dir, NULL, error);
    int status = client ? proposer_call(invocation, client, request, telling, error) : -1;
    client_close(client);
    return status;
}
