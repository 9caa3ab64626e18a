/* The subcommands about sessions: `sessions`, `end`, `kill` and `forward`. */
#include <inttypes.h>

#include "tui/cli/operator.h"
#include "tui/phrase.h"
#include "tui/process_tree.h"
#include "tui/render.h"

static void print_port(const struct session_port *port, int indent)
{
    if (port->forwarded_to)
        printf("%*sport %" PRId64 ", forwarded to 127.0.0.1:%" PRId64 "\n", indent, "", port->port,
               port->forwarded_to);
    else
        printf("%*sport %" PRId64 "\n", indent, "", port->port);
}

static void print_session(const struct session_row *session)
{
    enum { COMMAND_COLUMN = 27 };
    OWNED_MEMORY char *state = phrase_session(session);
    struct process_lines lines = process_tree(&session->status);
    print_line(stdout, "%s  %s%s%s", session->id, state, session->agent ? "  from " : "",
               session->agent ?: "");
    if (lines.count > 0)
        printf("%7s %8s %8s  %s\n", "PID", "MEMORY", "CPU", "COMMAND");
    list_each (line, &lines) {
        const struct session_process *process = line->process;
        if (line->port)
            print_port(line->port, COMMAND_COLUMN + 2 * line->depth);
        else
            print_line(stdout, "%7" PRId64 " %8s %8s  %*s%s", process->pid,
                       size_label(process->memory).text, phrase_duration(process->cpu_ms).text,
                       2 * line->depth, "", process->command_line ?: "");
    }
    free(lines.items);
}

static int list(const struct invocation *invocation, struct error *error)
{
    const struct format_options *options = invocation->options;
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    if (!operator_ask(invocation, &(struct control_request){OPERATION_SESSIONS}, &reply, error))
        return -1;
    if (reply.sessions.count == 0 && !options->json)
        puts("There are no sessions.");
    list_each (session, &reply.sessions) {
        if (options->json) {
            print_json(schema_to_json(&session_row_schema, session));
            continue;
        }
        if (session > reply.sessions.items)
            putchar('\n');
        print_session(session);
    }
    return 0;
}

const struct command command_sessions = {
    .name = "sessions",
    .summary = "List the sessions, with their processes and ports",
    .options = &format_options_schema,
    .run = list,
};

static int end(const struct invocation *invocation, struct error *error)
{
    struct control_request request = {OPERATION_END, invocation->operands.items[0]};
    if (!operator_ask(invocation, &request, NULL, error))
        return -1;
    print_line(stdout, "ended %s", request.id);
    return 0;
}

const struct command command_end = {
    .name = "end",
    .operands = "SESSION",
    .summary = "End a session, and all that it runs",
    .details = "Its HOME and /tmp go. Changes that were not kept still wait for a decision.",
    .run = end,
};

static int kill_process(const struct invocation *invocation, struct error *error)
{
    struct control_request request = {OPERATION_KILL, invocation->operands.items[0]};
    if (!number_parse(invocation->operands.items[1], &request.pid, error) ||
        !operator_ask(invocation, &request, NULL, error))
        return -1;
    print_line(stdout, "stopping %" PRId64, request.pid);
    return 0;
}

const struct command command_kill_process = {
    .name = "kill",
    .operands = "SESSION PID",
    .summary = "Stop one of a session's processes",
    .details = "PID is as `signoff sessions` gives it. The process gets SIGTERM, and SIGKILL if\n"
               "you ask again.",
    .run = kill_process,
};

static int forward(const struct invocation *invocation, struct error *error)
{
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    struct control_request request = {OPERATION_FORWARD, invocation->operands.items[0],
                                      .text = invocation->operands.items[1]};
    if (!operator_ask(invocation, &request, &reply, error))
        return -1;
    printf("127.0.0.1:%" PRId64 "\n", reply.count);
    return 0;
}

const struct command command_forward = {
    .name = "forward",
    .operands = "SESSION PORT[:HOST_PORT]",
    .summary = "Open a session's port on this machine's loopback",
    .details = "Prints 127.0.0.1:N, which leads there until the session ends. Without HOST_PORT,\n"
               "N is PORT if that is free, and otherwise any port that is.",
    .run = forward,
};
