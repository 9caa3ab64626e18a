#include <errno.h>

#include "engine/gate/gate.h"
#include "tui/cli/log_source.h"
#include "tui/cli/operator.h"
#include "tui/render.h"

static bool reset(const struct invocation *invocation, struct error *error)
{
    OWNED_SOURCE struct log_source source = NO_SOURCE;
    if (!log_source_open(&source, invocation->dir, error))
        return false;
    return operator_ask(invocation, &(struct control_request){OPERATION_RESET}, NULL, NULL,
                        error) ||
           (error->number == ECONNREFUSED && gate_reset_stopped(source.path, error));
}

static int run(const struct invocation *invocation, struct error *error)
{
    if (!reset(invocation, error))
        return -1;
    print_line(stdout, "The scratch layer is empty.");
    return 0;
}

const struct command command_reset = {
    .name = "reset",
    .summary = "Throw away all that scripts have written to --scratch folders",
    .run = run,
};
