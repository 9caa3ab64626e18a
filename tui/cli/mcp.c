#include "engine/adapters/mcp/mcp.h"
#include "tui/cli/command.h"

/* The least patient clients give up on a call after a minute. */
enum { DEFAULT_PATIENCE = 50000 };

struct mcp_options {
    int64_t wait;
};

static const struct schema mcp_options_schema = SCHEMA(mcp_options,
    FIELD(mcp_options, wait, FIELD_DURATION, .value_name = "SECONDS",
          .help = "how long a call waits before it answers \"pending\" (50)"));

static int run_mcp(const struct invocation *invocation, struct error *error)
{
    const struct mcp_options *options = invocation->options;
    struct mcp_setup setup = {
        .dir = invocation->dir,
        .patience = options->wait > 0 ? options->wait : DEFAULT_PATIENCE,
        .input = STDIN_FILENO,
        .output = STDOUT_FILENO,
    };
    return mcp_serve(&setup, error) ? 0 : -1;
}

const struct command command_mcp = {
    .name = "mcp",
    .operands = "",
    .summary = "Offer an agent the tools run_script, wait_for_result and withdraw over MCP",
    .details = "An agent starts it and speaks to it on standard input; see `signoff setup`.\n"
               "When the input ends, whatever it proposed that is not over is withdrawn.",
    .options = &mcp_options_schema,
    .run = run_mcp,
};
