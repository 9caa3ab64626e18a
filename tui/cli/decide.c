/* The operator's decisions. Each is one order to the gate. */
#include <fcntl.h>

#include "engine/base/file.h"
#include "tui/cli/operator.h"

#define ONE_ID .operands = "ID", .least_operands = 1, .most_operands = 1

#define DIGEST_OPTION                                                                              \
    FIELD(control_request, digest, FIELD_STRING, .value_name = "D",                                \
          .help = "only if it still has the digest that `show` gave")
#define MESSAGE_OPTION(words)                                                                      \
    FIELD_NAMED("message", control_request, text, FIELD_STRING, .letter = 'm',                     \
                .value_name = "TEXT", .help = words)
#define NOTE_OPTION MESSAGE_OPTION("a note or a ticket, for the log")

static const struct schema approve_options = SCHEMA(control_request,
    DIGEST_OPTION,
    NOTE_OPTION,
    FIELD_NAMED("grant", control_request, hosts, FIELD_STRINGS, .value_name = "HOST",
                .help = "grant a host that it asked for"),
    FIELD(control_request, keep, FIELD_BOOL, .help = "keep its changes without a second look"),
    FIELD(control_request, always, FIELD_BOOL, .help = "approve exactly this from now on"),
    FIELD_NAMED("prefix", control_request, prefixes, FIELD_STRINGS, .value_name = "WORDS",
                .help = "approve commands that start so, until the gate stops"),
    FIELD(control_request, save, FIELD_BOOL, .help = "let those prefixes outlast the gate"));

static int approve(const struct invocation *invocation, struct error *error)
{
    struct control_request order = *(const struct control_request *)invocation->options;
    order.operation = OPERATION_APPROVE;
    return operator_decide(invocation, order, "approved", error);
}

const struct command command_approve = {
    .name = "approve",
    ONE_ID,
    .summary = "Let a waiting script run",
    .options = &approve_options,
    .run = approve,
};

static const struct schema reason_options = SCHEMA(control_request,
    MESSAGE_OPTION("the reason, for the proposer and the log"));

static struct control_request with_reason(const struct invocation *invocation,
                                          enum operation operation)
{
    return (struct control_request){
        operation, .text = ((const struct control_request *)invocation->options)->text};
}

static int reject(const struct invocation *invocation, struct error *error)
{
    return operator_decide(invocation, with_reason(invocation, OPERATION_REJECT), "rejected",
                           error);
}

const struct command command_reject = {
    .name = "reject",
    ONE_ID,
    .summary = "Refuse a waiting script",
    .options = &reason_options,
    .run = reject,
};

static int edit(const struct invocation *invocation, struct error *error)
{
    const char *path = invocation->operands.items[1];
    OWNED_BUFFER struct buffer code = {0};
    if (!(text_equal(path, "-") ? fd_read_all(STDIN_FILENO, SCRIPT_LIMIT, &code, error)
                                : file_read(AT_FDCWD, path, SCRIPT_LIMIT, &code, error)))
        return -1;
    return operator_decide(invocation, (struct control_request){OPERATION_EDIT, .code = code},
                           "edited", error);
}

const struct command command_edit = {
    .name = "edit",
    .operands = "ID FILE|-",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Replace a waiting script, which still needs approval",
    .run = edit,
};

static int stop(const struct invocation *invocation, struct error *error)
{
    return operator_decide(invocation, with_reason(invocation, OPERATION_STOP), "stopping", error);
}

const struct command command_stop = {
    .name = "stop",
    ONE_ID,
    .summary = "Stop a running script",
    .options = &reason_options,
    .run = stop,
};

static const struct schema keep_options = SCHEMA(control_request, DIGEST_OPTION, NOTE_OPTION);

static int keep(const struct invocation *invocation, struct error *error)
{
    struct control_request request = *(const struct control_request *)invocation->options;
    request.operation = OPERATION_KEEP;
    request.paths = (struct strings){invocation->operands.items + 1,
                                     invocation->operands.count - 1};
    return operator_decide(invocation, request, "kept", error);
}

const struct command command_keep = {
    .name = "keep",
    .operands = "ID [PATH...]",
    .least_operands = 1,
    .most_operands = -1,
    .summary = "Keep what a run changed, or only those paths",
    .options = &keep_options,
    .run = keep,
};

static int discard(const struct invocation *invocation, struct error *error)
{
    return operator_decide(invocation, with_reason(invocation, OPERATION_DISCARD), "discarded",
                           error);
}

const struct command command_discard = {
    .name = "discard",
    ONE_ID,
    .summary = "Throw away what a run changed",
    .options = &reason_options,
    .run = discard,
};

static int undo(const struct invocation *invocation, struct error *error)
{
    return operator_decide(invocation, (struct control_request){OPERATION_UNDO}, "undid", error);
}

const struct command command_undo = {
    .name = "undo",
    ONE_ID,
    .summary = "Put back what a kept change replaced",
    .run = undo,
};

static int revoke_standing(const struct invocation *invocation, struct error *error)
{
    return operator_decide(invocation, (struct control_request){OPERATION_REVOKE}, "revoked",
                           error);
}

const struct command command_revoke = {
    .name = "revoke",
    ONE_ID,
    .summary = "End a standing approval",
    .run = revoke_standing,
};
