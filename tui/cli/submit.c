#include <fcntl.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/workspace/inputs.h"
#include "tui/cli/proposer.h"

enum { READ_LIMIT = SCRIPT_LIMIT + (1 << 20) };

struct submit_options {
    struct proposal proposal;
    struct strings input;
    bool no_wait;
    struct telling telling;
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
                    .help = "share a folder, variables and /tmp with earlier runs"),
    FIELD(submit_options, no_wait, FIELD_BOOL,
          .help = "print the id and leave; see `signoff wait`"),
    FIELD(submit_options, telling, FIELD_INLINE, .schema = &telling_schema));

static const char *script_path(const struct invocation *invocation)
{
    return invocation->operands.count > 0 ? invocation->operands.items[0] : NULL;
}

static bool check_usage(const struct invocation *invocation, struct error *error)
{
    const struct submit_options *options = invocation->options;
    bool has_code = json_object_get(invocation->given, "code") != NULL;
    if (has_code && script_path(invocation))
        return error_set(error, "give either FILE or -c; the script's arguments go after --");
    if (!has_code && !script_path(invocation) && isatty(STDIN_FILENO))
        return error_set(error, "give a script: a FILE, -c CODE, or - to type it here");
    if (options->no_wait && options->telling.out)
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
    OWNED_CARD struct gate_card card = {0};
    struct error ignored;
    if (client_read_card(client, &card, &ignored) && !card.sessions)
        fputs("signoff: this gate runs without --sessions, so nothing carries over\n", stderr);
}

/* It is exact only where files may come back, as that takes a moment. */
static int64_t sending_time(const struct submit_options *options, const struct client *client)
{
    OWNED_CARD struct gate_card card = {0};
    struct error ignored;
    bool may_fetch = options->telling.out || options->no_wait || options->input.count > 0;
    return may_fetch && client_read_card(client, &card, &ignored) && !card.workspace ? clock_fence()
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
    if (request.proposal.session && !options->telling.json)
        warn_unless_sessions(client);
    request.proposal.args = invocation->rest;
    request.proposal.withheld = withheld;
    return proposer_call(invocation, client, request, &options->telling, error);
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
    .details = "Interrupting it withdraws the proposal, or cancels its run.\n" EXIT_STATUS_HELP,
    .options = &submit_schema,
    .most_operands = 1,
    .takes_rest = true,
    .run = run_submit,
};
