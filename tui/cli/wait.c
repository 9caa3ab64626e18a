#include "tui/cli/proposer.h"

static int run_wait(const struct invocation *invocation, struct error *error)
{
    return proposer_call_about(invocation, REQUEST_WAIT, invocation->options, error);
}

const struct command command_wait = {
    .name = "wait",
    .operands = "ID",
    .summary = "Wait for a proposal's result, or fetch it again",
    .details = "Interrupting it withdraws nothing.\n" EXIT_STATUS_HELP,
    .options = &telling_schema,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_wait,
};
