#include "tui/cli/proposer.h"

static const struct schema withdraw_schema = SCHEMA(telling,
    JSON_OPTION(telling));

static int run_withdraw(const struct invocation *invocation, struct error *error)
{
    return proposer_call_about(invocation, REQUEST_WITHDRAW, invocation->options, error);
}

const struct command command_withdraw = {
    .name = "withdraw",
    .operands = "ID",
    .summary = "Take back your own proposal, or cancel its run",
    .options = &withdraw_schema,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_withdraw,
};
