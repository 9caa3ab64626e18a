/* The proposer's subcommands. Each is one call to the gate, through the named pipe. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/proposal/client/relay.h"
#include "engine/workspace/inputs.h"
#include "tui/cli/command.h"
#include "tui/cli/transcript.h"
#include "tui/render.h"

struct output_options {
    char *out; /* where kept files go, or NULL */
    bool json;
    bool relays; /* wait's --stdin */
};

#define JSON_OPTION                                                                                \
    FIELD(output_options, json, FIELD_BOOL, .help = "print the result as one line of JSON")

#define EXIT_STATUS_HELP                                                                           \
    "The exit status is the script's own, or 124 if it timed out, 125 if signoff itself failed,\n" \
    "and 126 if it did not run (rejected, withdrawn or expired)."

static const struct schema output_schema = SCHEMA(output_options,
    FIELD(output_options, out, FIELD_STRING, .value_name = "DIR",
          .help = "where kept files go, if the gate has no workspace"),
    JSON_OPTION);
static const struct schema wait_schema = SCHEMA(output_options,
    FIELD_NAMED("stdin", output_options, relays, FIELD_BOOL,
                .help = "pass on input and Ctrl-C; leaving then counts as Ctrl-C"),
    {.name = "output", .type = FIELD_INLINE, .schema = &output_schema});
static const struct schema json_schema = SCHEMA(output_options, JSON_OPTION);

struct proposer {
    const struct client *client;
    const struct request *request;
    const struct output_options *output;
    bool names_gate; /* with --dir, which a later command then needs too */
    struct loop *loop;
    struct input_relay *relay;
    struct transcript *transcript;
    bool on_draft;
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
        text_add_quoted(&command, proposer->client->address);
    }
    return buffer_take(&command);
}

static void on_update(void *context, const struct result *result)
{
    struct proposer *proposer = context;
    bool is_new = !proposer->id || result->status != proposer->status;
    text_replace(&proposer->id, result->id);
    proposer->status = result->status;
    OWNED_MEMORY char *command = wait_command(proposer, result->id);
    /* An agent whose shell tool gives up would else send the same command a second time. */
    OWNED_MEMORY char *advice =
        proposer->request->claims
            ? text_format(". If this wait is cut short, do not propose it again; run: %s", command)
            : NULL;
    if (is_new && result->status == STATUS_PENDING)
        print_line(stderr, "signoff: %s is waiting for a person to review it%s", result->id,
                   advice ?: "");
    if (!is_new || result->status != STATUS_HELD)
        return;
    relay_stop(proposer->relay);
    if (proposer->on_draft && !proposer->output->json)
        transcript_complete(proposer->transcript, result);
    transcript_remark(proposer->transcript,
                      "%s ran, and is waiting for a person to review its file changes%s%s",
                      result->id, result->message ? ": " : "", result->message ?: "");
}

static void on_progress(void *context, const struct progress *progress)
{
    struct proposer *proposer = context;
    if (!proposer->id || proposer->status == STATUS_PENDING)
        proposer->status = STATUS_RUNNING;
    text_replace(&proposer->id, progress->id);
    proposer->on_draft = progress->on_draft;
    relay_follow(proposer->relay, progress);
    if (!proposer->output->json)
        transcript_follow(proposer->transcript, progress);
}

static void on_relay_failure(void *context, const struct error *failure)
{
    const struct proposer *proposer = context;
    transcript_remark(proposer->transcript, "not passed on: %s", failure->text);
}

static void explain(const struct proposer *proposer, const struct result *result)
{
    OWNED_STRINGS struct strings sentences = {0};
    result_explain(result, &sentences);
    list_each (sentence, &sentences)
        transcript_remark(proposer->transcript, "%s", *sentence);
}

static bool tell_in_words(const struct proposer *proposer, const struct result *result,
                          struct error *error)
{
    transcript_complete(proposer->transcript, result);
    if (!transcript_check(proposer->transcript, error))
        return false;
    explain(proposer, result);
    return print_bytes(stderr, &result->edit, error);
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
    const char *out = proposer->output->out;
    if (!result->has_files || (out && unpack(files, out, result->sent_at, error)))
        return true;
    OWNED_MEMORY char *command = wait_command(proposer, result->id);
    if (out)
        return error_wrap(error, "cannot write the kept files (`%s --out DIR` tries again)",
                          command);
    if (!proposer->output->json)
        print_line(stderr, "signoff: Its files were kept. Fetch them with: %s --out DIR", command);
    return true;
}

static int tell_outcome(const struct proposer *proposer, const struct result *result, int files,
                        struct error *error)
{
    bool told = proposer->output->json || tell_in_words(proposer, result, error);
    bool delivered = deliver_files(proposer, result, files, error);
    return told && delivered ? result_exit_status(result) : -1;
}

static int tell_receipt(const struct proposer *proposer, const struct result *result)
{
    if (!proposer->output->json) {
        print_line(stdout, "%s", result->id);
        if (status_is_final(result->status))
            explain(proposer, result);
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
    if (!proposer->output->json)
        print_line(stdout, "%s %s", was_cancelled ? "cancelled" : "withdrew", result->id);
    return 0;
}

static int tell(const struct proposer *proposer, const struct result *result, int files,
                struct error *error)
{
    if (proposer->output->json)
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
    if (proposer->output->json)
        print_json(schema_to_json(&result_schema, &result));
}

static void on_end(void *context, const struct result *result, int files,
                   const struct error *failure)
{
    struct proposer *proposer = context;
    loop_stop(proposer->loop);
    relay_stop(proposer->relay);
    if (failure) {
        transcript_break_off(proposer->transcript);
        tell_failure(proposer, failure);
        return;
    }
    proposer->exit_status = tell(proposer, result, files, proposer->error);
    /* A shell goes on with its script unless the command died of the Ctrl-C. */
    if (relay_was_interrupted(proposer->relay) &&
        (proposer->exit_status == EXIT_SIGNALLED + SIGINT ||
         result->report.stop_reason == STOP_CANCELLED)) {
        (void)fflush(stdout);
        (void)raise(SIGINT);
    }
}

/* A signal that is not passed on ends this process, and the gate sees the reply pipe close. */
static int proposer_call(const struct invocation *invocation, struct client *client,
                         struct request request, const struct output_options *output,
                         struct error *error)
{
    struct proposer proposer = {.client = client,
                                .request = &request,
                                .output = output,
                                .names_gate = invocation->dir != NULL,
                                .loop = loop_new(error),
                                .exit_status = -1,
                                .error = error};
    if (!proposer.loop)
        return -1;
    bool follows = !request.detached && request.kind != REQUEST_WITHDRAW;
    struct exchange_events events = {on_update, on_end, &proposer, follows ? on_progress : NULL};
    proposer.relay = relay_new(client, proposer.loop, on_relay_failure, &proposer);
    proposer.transcript = transcript_new(proposer.loop);
    request.wants_files = output->out != NULL;
    if (client_send(client, proposer.loop, &request, &events, error))
        loop_run(proposer.loop);
    relay_free(proposer.relay);
    transcript_free(proposer.transcript);
    loop_free(proposer.loop);
    free(proposer.id);
    return proposer.exit_status;
}

/* The same for a request that is no more than its kind and the id in the command's operand. */
static int call_about_id(const struct invocation *invocation, struct error *error)
{
    enum request_kind kind = invocation->command->argument;
    const struct output_options *options = invocation->options;
    struct request request = {.kind = kind,
                              .proposal.id = invocation->operands.items[0],
                              .inputs = -1,
                              .claims = kind == REQUEST_WAIT,
                              .relays = options->relays,
                              .stdin_state = stdin_examine()};
    struct client *client = client_open(invocation->dir, NULL, error);
    int status = client ? proposer_call(invocation, client, request, options, error) : -1;
    client_close(client);
    return status;
}

enum { READ_LIMIT = SCRIPT_LIMIT + (1 << 20) };

struct submit_options {
    struct proposal proposal;
    struct strings input;
    bool no_wait;
    struct output_options output;
};

#define PROPOSAL_OPTION(key, member, ...)                                                          \
    FIELD_NAMED(key, submit_options, proposal.member, __VA_ARGS__)

static const struct schema submit_schema = SCHEMA(submit_options,
    PROPOSAL_OPTION("code", code, FIELD_BYTES, .letter = 'c', .value_name = "CODE",
                    .help = "the script itself, in place of FILE"),
    PROPOSAL_OPTION("lang", language, FIELD_STRING, .value_name = "L",
                    .help = "python, bash, sh, javascript, perl or ruby"),
    PROPOSAL_OPTION("name", name, FIELD_STRING, .value_name = "N",
                    .help = "the script's name; a revision is compared by it"),
    PROPOSAL_OPTION("reason", reason, FIELD_STRING, .value_name = "T",
                    .help = "why it should run, for the operator"),
    PROPOSAL_OPTION("agent", agent, FIELD_STRING, .value_name = "A", .help = "who is proposing"),
    PROPOSAL_OPTION("context", context, FIELD_BYTES, .value_name = "T",
                    .help = "the prompt behind it, for the record"),
    PROPOSAL_OPTION("id", id, FIELD_STRING, .value_name = "ID",
                    .help = "an id of your own; sending it again never runs twice"),
    FIELD(submit_options, input, FIELD_STRINGS, .value_name = "FILE",
          .help = "a file or folder to send along (repeatable)"),
    PROPOSAL_OPTION("host", hosts, FIELD_STRINGS, .value_name = "H[:PORT]",
                    .help = "ask to reach this host (repeatable)"),
    PROPOSAL_OPTION("timeout", timeout, FIELD_DURATION, .value_name = "S",
                    .help = "ask for this time limit, in seconds"),
    PROPOSAL_OPTION("memory", memory, FIELD_SIZE, .value_name = "SIZE",
                    .help = "ask for this memory limit"),
    PROPOSAL_OPTION("session", session, FIELD_STRING, .value_name = "S",
                    .help = "run in the sandbox of earlier runs with this name"),
    PROPOSAL_OPTION("shell", shell, FIELD_STRING, .value_name = "NAME",
                    .help = "have a folder and variables of this name's own in the session"),
    PROPOSAL_OPTION("stdin", takes_input, FIELD_BOOL,
                    .help = "pass standard input on to the script; it is logged"),
    FIELD(submit_options, no_wait, FIELD_BOOL,
          .help = "print the id and leave; see `signoff wait`"),
    FIELD(submit_options, output, FIELD_INLINE, .schema = &output_schema));

static const char *script_path(const struct invocation *invocation)
{
    return invocation->operands.count > 0 ? invocation->operands.items[0] : NULL;
}

static bool check_usage(const struct invocation *invocation, struct error *error)
{
    const struct submit_options *options = invocation->options;
    bool has_code = json_object_get(invocation->given, "code") != NULL;
    const char *path = script_path(invocation);
    if (has_code && path)
        return error_set(error, "give either FILE or -c; the script's arguments go after --");
    if (!has_code && !path && isatty(STDIN_FILENO))
        return error_set(error, "give a script: a FILE, -c CODE, or - to type it here");
    if (options->proposal.takes_input && !has_code &&
        (!path || text_equal(path, "-") || text_equal(path, "/dev/stdin")))
        return error_set(error, "with --stdin, the script itself must be a FILE or -c CODE");
    if (options->proposal.takes_input && options->no_wait)
        return error_set(error, "--stdin must stay to pass the input on, so drop --no-wait");
    if (options->no_wait && options->output.out)
        return error_set(error, "with --no-wait, give --out to `signoff wait` instead");
    return true;
}

static bool read_script(const struct invocation *invocation, struct proposal *proposal,
                        struct error *error)
{
    const char *path = script_path(invocation);
    if (json_object_get(invocation->given, "code"))
        return true;
    if (!path || text_equal(path, "-"))
        return fd_read_all(STDIN_FILENO, READ_LIMIT, &proposal->code, error) ||
               error_wrap(error, "the script");
    /* The name of a pipe, as in <(command), says nothing. */
    if (!proposal->name && !path_below("/dev/fd", path) && !text_equal(path, "/dev/stdin"))
        proposal->name = text_copy(path_name(path));
    return file_read(AT_FDCWD, path, READ_LIMIT, &proposal->code, error);
}

static void warn_unless_sessions(const struct client *client)
{
    OWNED_GATE_INFO struct gate_info info = {0};
    struct error ignored;
    if (client_read_info(client, &info, &ignored) && !info.sessions)
        fputs("signoff: this gate runs without --sessions, so nothing carries over\n", stderr);
}

/* It is exact only where files may come back, as that takes a moment. */
static int64_t sending_time(const struct submit_options *options, const struct client *client)
{
    OWNED_GATE_INFO struct gate_info info = {0};
    struct error ignored;
    bool may_fetch = options->output.out || options->no_wait || options->input.count > 0;
    return may_fetch && client_read_info(client, &info, &ignored) && !info.workspace ? clock_fence()
                                                                                     : clock_now();
}

static int propose(const struct invocation *invocation, struct client *client, struct error *error)
{
    struct submit_options *options = invocation->options;
    /* Enough of a script that is too large goes out for the gate to refuse it, on the record. */
    if (!read_script(invocation, &options->proposal, error) &&
        options->proposal.code.size <= SCRIPT_LIMIT)
        return -1;
    int64_t sent_at = sending_time(options, client);
    OWNED_MEMORY char *cwd = getcwd(NULL, 0);
    OWNED_STRINGS struct strings withheld = {0};
    OWNED_FD int inputs = -1;
    if (options->input.count > 0 &&
        (inputs = inputs_pack(&options->input, INPUTS_LIMIT, &withheld, error)) < 0)
        return -1;
    struct request request = {.proposal = options->proposal,
                              .inputs = inputs,
                              .detached = options->no_wait,
                              .sent_at = sent_at};
    request.proposal.cwd = cwd;
    if (request.proposal.session && !options->output.json)
        warn_unless_sessions(client);
    request.proposal.args = invocation->rest;
    request.proposal.withheld = withheld;
    return proposer_call(invocation, client, request, &options->output, error);
}

static int run_submit(const struct invocation *invocation, struct error *error)
{
    if (!check_usage(invocation, error))
        return -1;
    struct client *client = client_open(invocation->dir, NULL, error);
    int status = client ? propose(invocation, client, error) : -1;
    client_close(client);
    return status;
}

const struct command command_submit = {
    .name = "submit",
    .operands = "[FILE|-] [-- ARGS]",
    .summary = "Propose a script, wait until it is over and pass on its output",
    .details =
        "Interrupting it withdraws the proposal, or cancels its run. In a session, the first\n"
        "Ctrl-C goes to the command, and a second cancels it.\n" EXIT_STATUS_HELP,
    .options = &submit_schema,
    .run = run_submit,
};

const struct command command_wait = {
    .name = "wait",
    .operands = "ID",
    .summary = "Wait for a proposal's result, or fetch it again",
    .details = "Interrupting it withdraws nothing, unless it passes Ctrl-C on to a "
               "session.\n" EXIT_STATUS_HELP,
    .options = &wait_schema,
    .run = call_about_id,
    .argument = REQUEST_WAIT,
};

const struct command command_withdraw = {
    .name = "withdraw",
    .operands = "ID",
    .summary = "Take back your own proposal, or cancel its run",
    .options = &json_schema,
    .run = call_about_id,
    .argument = REQUEST_WITHDRAW,
};

static void print_info(const char *address, const struct gate_info *info, bool as_json)
{
    if (as_json) {
        json_t *object = schema_to_json(&gate_info_schema, info);
        json_object_set_new(object, "dir", json_text(address));
        print_json(object);
        return;
    }
    OWNED_MEMORY char *languages = strings_join(&info->languages, ", ");
    print_line(stdout, "gate       %s", address);
    print_line(stdout, "workspace  %s", info->workspace ?: "none");
    print_line(stdout, "languages  %s", languages);
    print_line(stdout, "limits     %s, %s of memory, %s of disk",
               duration_label(info->limits.timeout).text, size_label(info->limits.memory).text,
               size_label(info->limits.disk).text);
    print_line(stdout, "sessions   %s", info->sessions ? "on: " SESSION_MEANING : "off");
    if (info->session_limits.timeout)
        print_line(stdout, "           %s for each script, %s of memory for them all",
                   duration_label(info->session_limits.timeout).text,
                   size_label(info->session_limits.memory).text);
    if (info->changes_gather)
        print_line(stdout, "changes    " GATHERING_MEANING);
}

static int run_info(const struct invocation *invocation, struct error *error)
{
    const struct output_options *options = invocation->options;
    OWNED_GATE_INFO struct gate_info info = {0};
    struct client *client = client_open(invocation->dir, NULL, error);
    bool found = client && client_read_info(client, &info, error);
    if (found)
        print_info(client->address, &info, options->json);
    client_close(client);
    return found ? 0 : -1;
}

const struct command command_info = {
    .name = "info",
    .summary = "Show the gate that a proposal from here would go to",
    .options = &json_schema,
    .run = run_info,
};
