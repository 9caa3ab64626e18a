/* The subcommands that an agent starts by itself: its hook, and the MCP server. */
#include <signal.h>
#include <sys/time.h>

#include "engine/adapters/hook/hook.h"
#include "engine/adapters/mcp/mcp.h"
#include "engine/base/file.h"
#include "engine/proposal/wire.h"
#include "tui/cli/command.h"

/* Agents carry on after any other failure, and after a hook that outlasts their own deadline. */
enum { EXIT_BLOCK = 2, DEFAULT_DEADLINE = 20000 };

struct hook_options {
    int64_t deadline;
};

static const struct schema hook_options_schema = SCHEMA(hook_options,
    FIELD(hook_options, deadline, FIELD_DURATION, .value_name = "SECONDS",
          .help = "block the command if the gate has not taken it by then (20)"));

static void on_deadline(UNUSED int signal)
{
    static const char message[] = "signoff: the command was blocked: no answer came in time. Ask "
                                  "the user to check that the gate is not suspended.\n";
    UNUSED ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_BLOCK);
}

/* A signal, so that it also ends a wait for input or for a stuck file system. */
static void set_deadline(int64_t milliseconds)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    signal(SIGALRM, on_deadline);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    struct itimerval timer = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000}};
    setitimer(ITIMER_REAL, &timer, NULL);
}

static bool reply_to_hook(const struct invocation *invocation, struct error *error)
{
    enum agent agent;
    OWNED_BUFFER struct buffer text = {0};
    if (!agent_from_name(invocation->operands.items[0], &agent, error))
        return false;
    bool has_input = fd_read_all(STDIN_FILENO, JSON_LIMIT, &text, error);
    OWNED_JSON json_t *event = has_input ? wire_parse(text.data, text.size, error) : NULL;
    if (!event)
        return error_wrap(error, "the hook's input");
    OWNED_JSON json_t *reply = hook_answer(agent, event, invocation->dir, error);
    if (!reply)
        return false;
    buffer_resize(&text, 0);
    json_write(&text, reply);
    buffer_add_byte(&text, '\n');
    return fd_write_all(STDOUT_FILENO, text.data, text.size, error);
}

static int run_hook(const struct invocation *invocation, struct error *error)
{
    const struct hook_options *options = invocation->options;
    set_deadline(options->deadline > 0 ? options->deadline : DEFAULT_DEADLINE);
    bool answered = reply_to_hook(invocation, error) ||
                    error_wrap(error, "the command was blocked");
    set_deadline(0);
    return answered ? 0 : -1;
}

const struct command command_hook = {
    .name = "hook",
    .operands = "claude|codex|gemini",
    .summary = "Send an agent's own shell command through the gate",
    .details =
        "An agent calls it before each tool; see `signoff setup`. In place of a shell command,\n"
        "it has the agent run `signoff wait ID`, which proposes that command. For an unknown\n"
        "tool with a command, and on any error, it exits with 2, which blocks the tool.",
    .options = &hook_options_schema,
    .failure = EXIT_BLOCK,
    .run = run_hook,
};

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
    .summary = "Offer an agent the tools run_script, wait_for_result and withdraw over MCP",
    .details = "An agent starts it and speaks to it on standard input; see `signoff setup`.\n"
               "When the input ends, whatever it proposed that is not over is withdrawn.",
    .options = &mcp_options_schema,
    .run = run_mcp,
};
