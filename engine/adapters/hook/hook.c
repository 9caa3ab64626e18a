#include "engine/adapters/hook/hook.h"

#include <ctype.h>
#include <string.h>

#include "engine/adapters/mcp/mcp.h"
#include "engine/base/path.h"
#include "engine/proposal/client/client.h"

/* The longest that Claude Code waits for a command in the foreground, in milliseconds. */
enum { CLAUDE_LONGEST_WAIT = 600000 };

#define RELAY_OPTION " --stdin"

static const char *const command_endings[] = {"command", "commands", "commandline", "cmd",
                                              "cmds",    "cmdline",  "argv",        NULL};
/* How the agents name the tools of the MCP server that setup adds. */
static const char *const own_tool_prefixes[] = {"mcp__signoff__", "mcp_signoff_", NULL};

struct shell_input {
    struct buffer command;
    char *description;
    char *dir_path;
};

struct shell_event {
    char *session_id;
    char *agent_id; /* of a subagent, from Claude Code and Codex; Gemini CLI names none */
    char *cwd;
    struct shell_input tool_input;
};

static const struct schema shell_input_schema = SCHEMA(shell_input,
    FIELD(shell_input, command, FIELD_BYTES, .required = true),
    FIELD(shell_input, description, FIELD_STRING),
    FIELD(shell_input, dir_path, FIELD_STRING));

static const struct schema shell_event_schema = SCHEMA(shell_event,
    FIELD(shell_event, session_id, FIELD_STRING),
    FIELD(shell_event, agent_id, FIELD_STRING),
    FIELD(shell_event, cwd, FIELD_STRING, .required = true),
    FIELD(shell_event, tool_input, FIELD_OBJECT, .schema = &shell_input_schema, .required = true));

struct hook {
    enum agent agent;
    json_t *input; /* the tool's, borrowed */
    struct shell_event event;
    char *program;
    struct client *client;
    struct gate_info info;
    char *folder; /* where the command is to run */
    char *id;
    bool rejoins; /* it is a wait for an earlier command, which is not over */
    struct loop *loop;
    struct error *error;
};

const char *const agent_names[] = {"claude", "codex", "gemini", NULL};

bool agent_from_name(const char *name, enum agent *agent, struct error *error)
{
    int index = text_index(agent_names, name);
    if (index < 0)
        return error_set(error, "unknown agent \"%s\": choose claude, codex or gemini", name);
    *agent = index;
    return true;
}

char *agent_program(struct error *error)
{
    OWNED_MEMORY char *path = realpath("/proc/self/exe", NULL);
    if (!path)
        error_format_errno(error, "cannot find this program's own path");
    else if (!text_is_utf8(path, strlen(path)))
        error_format(error, "agents cannot name %s, which is not UTF-8: move it", path);
    else
        return take(path);
    return NULL;
}

static void hook_free(struct hook *hook)
{
    schema_free(&shell_event_schema, &hook->event);
    gate_info_free(&hook->info);
    client_close(hook->client);
    loop_free(hook->loop);
    free(hook->program);
    free(hook->folder);
    free(hook->id);
}

static bool find_folder(struct hook *hook, struct error *error)
{
    const char *named = hook->event.tool_input.dir_path ?: "";
    if (hook->event.cwd[0] != '/')
        return error_set(error, "\"cwd\" must be an absolute path");
    OWNED_MEMORY char *path = named[0] == '/' ? text_copy(named)
                                              : text_format("%s/%s", hook->event.cwd, named);
    hook->folder = realpath(path, NULL);
    return hook->folder || error_system(error, "%s", path);
}

static bool find_gate(struct hook *hook, const char *dir, struct error *error)
{
    hook->client = client_open(dir, hook->folder, error);
    if (hook->client && !client_read_info(hook->client, &hook->info, error))
        return false;
    if (hook->info.workspace && path_below(hook->info.workspace, hook->folder))
        return true;
    if (hook->client)
        error_format(error, "the gate at %s has %s%s", hook->client->address,
                     hook->info.workspace ? "the workspace " : "no workspace",
                     hook->info.workspace ?: "");
    return error_wrap(error,
                      "it needs a gate whose workspace holds %s (ask the user to run `signoff "
                      "--workspace .` in the project)",
                      hook->folder);
}

static char *wait_command(const struct hook *hook, const char *program, const char *id,
                          bool names_gate)
{
    OWNED_BUFFER struct buffer command = {0};
    text_add_quoted(&command, program);
    buffer_format(&command, " wait %s", id);
    if (names_gate) {
        buffer_add_text(&command, " --dir ");
        text_add_quoted(&command, hook->client->address);
    }
    return buffer_take(&command);
}

/* Is the command, byte for byte, one of the ways in which signoff itself spells this wait? */
static bool is_wait_for(const struct hook *hook, const char *id)
{
    const struct buffer *command = &hook->event.tool_input.command;
    for (int spelling = 0; spelling < 4; spelling++) {
        OWNED_MEMORY char *ours = wait_command(hook, spelling & 1 ? hook->program : "signoff", id,
                                               spelling & 2);
        if (strlen(command->data) == command->size && text_starts(command->data, ours) &&
            text_index(WORDS("", RELAY_OPTION), command->data + strlen(ours)) >= 0)
            return true;
    }
    return false;
}

/* The id that the command merely waits for again, or NULL. Even then it is rewritten, not run. */
static char *awaited_id(const struct hook *hook)
{
    const char *command = buffer_text(&hook->event.tool_input.command);
    OWNED_MEMORY char *ours = wait_command(hook, hook->program, "", false);
    const char *prefix = text_starts(command, ours) ? ours : "signoff wait ";
    if (!text_starts(command, prefix))
        return NULL;
    const char *start = command + strlen(prefix);
    OWNED_MEMORY char *id = text_slice(start, strcspn(start, " "));
    return proposal_id_is_valid(id) && is_wait_for(hook, id) ? take(id) : NULL;
}

static void on_receipt(void *context, const struct result *result, UNUSED int files,
                       const struct error *failure)
{
    struct hook *hook = context;
    loop_stop(hook->loop);
    if (failure)
        *hook->error = *failure;
    else if (!proposal_id_is_valid(result->id))
        error_format(hook->error, "the gate answered without a usable id");
    else
        hook->id = text_copy(result->id);
    hook->rejoins &= hook->id && !status_is_final(result->status);
}

/* Asks for one answer, which gives the id to wait for. */
static bool ask_gate(struct hook *hook, enum request_kind kind, struct proposal proposal,
                     struct error *error)
{
    struct request request = {.kind = kind, .proposal = proposal, .inputs = -1, .detached = true};
    struct exchange_events events = {.on_end = on_receipt, .context = hook};
    hook->error = error;
    hook->loop = loop_new(error);
    if (hook->loop && client_send(hook->client, hook->loop, &request, &events, error))
        loop_run(hook->loop);
    return hook->id != NULL;
}

/* A shorter limit of the agent's own moves to the run. A longer one would be a grant to ask for. */
static int64_t time_limit(const struct hook *hook)
{
    double wanted = json_number_value(json_object_get(hook->input, "timeout"));
    return wanted >= 1 && wanted < (double)hook->info.limits.timeout ? (int64_t)wanted : 0;
}

/*
 * A wait that the model typed must not claim a command that the agent refused to run. The question
 * about it makes the gate drop such a command, and fails.
 */
static bool find_id(struct hook *hook, struct error *error)
{
    OWNED_MEMORY char *awaited = awaited_id(hook);
    hook->rejoins = awaited != NULL;
    if (awaited)
        return ask_gate(hook, REQUEST_WAIT, (struct proposal){.id = awaited}, error);
    struct proposal proposal = {.code = hook->event.tool_input.command,
                                .language = "bash",
                                .agent = (char *)agent_names[hook->agent],
                                .reason = hook->event.tool_input.description,
                                .session = hook->event.session_id,
                                .shell = hook->event.agent_id,
                                .cwd = hook->folder,
                                .fixed_cwd = hook->agent != AGENT_CLAUDE,
                                /* Only Codex can write to a command. See resolve_deferred. */
                                .takes_input = hook->agent == AGENT_CODEX,
                                .timeout = time_limit(hook)};
    return ask_gate(hook, REQUEST_DEFER, proposal, error);
}

/* Every agent replaces the tool's input with ours, so all its other fields go back too. */
static json_t *rewrite(const struct hook *hook, json_t *command)
{
    json_t *input = json_copy(hook->input);
    json_object_set_new(input, "command", command);
    if (hook->agent == AGENT_GEMINI)
        return json_pack("{ss s{ss so}}", "decision", "allow", "hookSpecificOutput",
                         "hookEventName", "BeforeTool", "tool_input", input);
    if (hook->agent == AGENT_CLAUDE && !json_object_get(input, "timeout_ms") &&
        !json_is_true(json_object_get(input, "run_in_background")))
        json_object_set_new(input, "timeout", json_integer(CLAUDE_LONGEST_WAIT));
    return json_pack("{s{ss ss so}}", "hookSpecificOutput", "hookEventName", "PreToolUse",
                     "permissionDecision", "allow", "updatedInput", input);
}

static json_t *reroute(enum agent agent, const json_t *event, const char *dir, struct error *error)
{
    OWNED(hook_free) struct hook hook = {agent, json_object_get(event, "tool_input")};
    if (!schema_from_json(&shell_event_schema, event, &hook.event, error) ||
        !(hook.program = agent_program(error)) || !find_folder(&hook, error) ||
        !find_gate(&hook, dir, error))
        return NULL;
    const char *address = hook.client->address;
    if (!text_is_utf8(address, strlen(address))) {
        error_format(error, "agents cannot name %s, which is not UTF-8: use --dir", address);
        return NULL;
    }
    if (!find_id(&hook, error))
        return NULL;
    OWNED_MEMORY char *command = wait_command(&hook, hook.program, hook.id, true);
    bool relays = hook.rejoins && agent == AGENT_CODEX && hook.info.sessions;
    return rewrite(&hook, json_sprintf("%s%s", command, relays ? RELAY_OPTION : ""));
}

/* As in "command", "cmd" and "shell_command" or "CommandLine". */
static bool is_command_key(const char *key)
{
    OWNED_BUFFER struct buffer word = {0};
    for (; *key; key++)
        if (*key != '_' && *key != '-')
            buffer_add_byte(&word, (char)tolower((unsigned char)*key));
    for (const char *const *ending = command_endings; *ending; ending++)
        if (text_ends(buffer_text(&word), *ending))
            return true;
    return false;
}

/* The key, at any depth, that holds a command; or NULL. */
static const char *find_command_key(json_t *value)
{
    const char *found = NULL;
    for (size_t i = 0; !found && i < json_array_size(value); i++)
        found = find_command_key(json_array_get(value, i));
    for (void *at = json_object_iter(value); !found && at; at = json_object_iter_next(value, at)) {
        json_t *member = json_object_iter_value(at);
        bool has_text = json_string_length(member) > 0 || json_array_size(member) > 0 ||
                        json_object_size(member) > 0;
        found = has_text && is_command_key(json_object_iter_key(at)) ? json_object_iter_key(at)
                                                                     : find_command_key(member);
    }
    return found;
}

/* What these are given is a patch or a proposal, whatever its keys are called. */
static bool runs_no_command(const char *tool)
{
    for (const char *const *prefix = own_tool_prefixes; *prefix; prefix++)
        if (text_starts(tool, *prefix) && text_index(mcp_tool_names, tool + strlen(*prefix)) >= 0)
            return true;
    return text_equal(tool, "apply_patch");
}

json_t *hook_answer(enum agent agent, const json_t *event, const char *dir, struct error *error)
{
    const char *tool = json_member_text(event, "tool_name");
    json_t *input = json_object_get(event, "tool_input");
    /* Claude Code's Monitor watches either a command or a socket. */
    if (text_equal(tool, "Bash") || text_equal(tool, "run_shell_command") ||
        (text_equal(tool, "Monitor") && json_object_get(input, "command")))
        return reroute(agent, event, dir, error);
    const char *key = tool && !runs_no_command(tool) ? find_command_key(input) : NULL;
    if (!tool)
        error_format(error, "the hook's input has no \"tool_name\"");
    else if (text_equal(tool, "PowerShell"))
        error_format(error, "the sandbox runs no PowerShell: use Bash");
    else if (key)
        error_format(error,
                     "signoff does not know the tool %s, whose \"%s\" could run outside the "
                     "sandbox: use the shell tool or run_script",
                     tool, key);
    else
        return json_object();
    return NULL;
}
