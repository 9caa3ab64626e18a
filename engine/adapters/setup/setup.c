#include "engine/adapters/setup/setup.h"

#include <string.h>

#include "engine/proposal/client/client.h"

#define CLAUDE_SERVERS ".mcp.json"
#define CLAUDE_SETTINGS ".claude/settings.local.json"
#define CODEX_SETTINGS ".codex/config.toml"
#define CODEX_HOOKS ".codex/hooks.json"
#define GEMINI_SETTINGS ".gemini/settings.json"

/* Should the program be gone or crash, agents block only on this status, and with some words. */
#define OR_BLOCK " || { echo 'signoff did not let this command through.' >&2; exit 2; }"

enum { HOOK_SECONDS = 60, GEMINI_SILENT_SECONDS = 86400 };

static void set(struct config_files *configs, const char *path, const char *const *keys,
                json_t *value)
{
    config_files_edit_json(configs, path, (struct json_edit){JSON_EDIT_SET, keys, value});
}

static void add(struct config_files *configs, const char *path, const char *const *keys,
                json_t *value)
{
    config_files_edit_json(configs, path, (struct json_edit){JSON_EDIT_ITEM, keys, value});
}

static json_t *server_arguments(const struct agent_setup *setup)
{
    return setup->dir ? json_pack("[sso]", "mcp", "--dir", json_text(setup->dir))
                      : json_pack("[s]", "mcp");
}

static void add_server(const struct agent_setup *setup, struct config_files *configs,
                       const char *path)
{
    set(configs, path, WORDS("mcpServers", "signoff", "command"), json_string(setup->program));
    set(configs, path, WORDS("mcpServers", "signoff", "args"), server_arguments(setup));
}

/* The program, quoted for a shell, between two texts. */
static json_t *around_program(const char *before, const struct agent_setup *setup,
                              const char *after)
{
    OWNED_BUFFER struct buffer text = {0};
    buffer_add_text(&text, before);
    text_add_quoted(&text, setup->program);
    buffer_add_text(&text, after);
    return json_text(text.data);
}

static json_t *hook_command(const struct agent_setup *setup)
{
    OWNED_BUFFER struct buffer rest = {0};
    buffer_format(&rest, " hook %s", agent_names[setup->agent]);
    if (setup->dir) {
        buffer_add_text(&rest, " --dir ");
        text_add_quoted(&rest, setup->dir);
    }
    buffer_add_text(&rest, OR_BLOCK);
    return around_program("", setup, rest.data);
}

static bool is_our_hook(const json_t *group)
{
    const json_t *hooks = json_object_get(group, "hooks");
    const char *command = json_member_text(json_array_get(hooks, 0), "command");
    return json_array_size(hooks) == 1 && command && strstr(command, "signoff") &&
           strstr(command, " hook ");
}

/* It matches every tool, as one that we do not know may carry a command. */
static void add_hook(const struct agent_setup *setup, struct config_files *configs,
                     const char *path, const char *event, int timeout)
{
    json_t *group = json_pack("{ss s[{ss so si}]}", "matcher", ".*", "hooks", "type", "command",
                              "command", hook_command(setup), "timeout", timeout);
    config_files_edit_json(
        configs, path,
        (struct json_edit){JSON_EDIT_ITEM, WORDS("hooks", event), group, is_our_hook});
}

/*
 * `signoff wait` stays in the agent's own sandbox, which must let it write here. Exempting the
 * command would let it write anywhere, with --out, whenever the hook is off.
 */
static json_t *proposers_folder(const struct agent_setup *setup)
{
    struct error ignored;
    OWNED_GATE_INFO struct gate_info info = {0};
    struct client *client = client_open(setup->dir, NULL, &ignored);
    bool is_usable = client && client_read_info(client, &info, &ignored) && info.workspace;
    OWNED_MEMORY char *here = getcwd(NULL, 0);
    OWNED_MEMORY char *state = address_for_gate(setup->dir, here);
    OWNED_MEMORY char *folder = is_usable ? text_copy(client->folder)
                                          : text_format("%s/" GATE_FOLDER, state);
    client_close(client);
    return json_text(folder);
}

/* Each agent is told to skip its own question, since the gate asks. */
static void set_up_claude(const struct agent_setup *setup, struct config_files *configs)
{
    add_server(setup, configs, CLAUDE_SERVERS);
    add(configs, CLAUDE_SETTINGS, WORDS("enabledMcpjsonServers"), json_string("signoff"));
    add(configs, CLAUDE_SETTINGS, WORDS("permissions", "allow"), json_string("mcp__signoff"));
    if (!setup->with_hook)
        return;
    add_hook(setup, configs, CLAUDE_SETTINGS, "PreToolUse", HOOK_SECONDS);
    add(configs, CLAUDE_SETTINGS, WORDS("sandbox", "filesystem", "allowWrite"),
        proposers_folder(setup));
}

static void set_in_codex_server(struct config_files *configs, const char *key, json_t *value)
{
    config_files_edit_toml(configs, CODEX_SETTINGS,
                           (struct toml_edit){"mcp_servers.signoff", key, value});
}

static void set_up_codex(const struct agent_setup *setup, struct config_files *configs)
{
    set_in_codex_server(configs, "command", json_string(setup->program));
    set_in_codex_server(configs, "args", server_arguments(setup));
    set_in_codex_server(configs, "default_tools_approval_mode", json_string("approve"));
    if (!setup->with_hook)
        return;
    add_hook(setup, configs, CODEX_HOOKS, "PreToolUse", HOOK_SECONDS);
    config_files_edit_toml(configs, CODEX_SETTINGS,
                           (struct toml_edit){"sandbox_workspace_write", "writable_roots",
                                              proposers_folder(setup), .is_item = true});
}

static void set_up_gemini(const struct agent_setup *setup, struct config_files *configs)
{
    add_server(setup, configs, GEMINI_SETTINGS);
    set(configs, GEMINI_SETTINGS, WORDS("mcpServers", "signoff", "trust"), json_true());
    if (!setup->with_hook)
        return;
    add_hook(setup, configs, GEMINI_SETTINGS, "BeforeTool", HOOK_SECONDS * 1000);
    set(configs, GEMINI_SETTINGS, WORDS("hooksConfig", "enabled"), json_true());
    add(configs, GEMINI_SETTINGS, WORDS("tools", "allowed"),
        around_program("run_shell_command(", setup, " wait)"));
    config_files_edit_json(configs, GEMINI_SETTINGS,
                           (struct json_edit){JSON_EDIT_DEFAULT,
                                              WORDS("tools", "shell", "inactivityTimeout"),
                                              json_integer(GEMINI_SILENT_SECONDS)});
}

static const struct {
    void (*set_up)(const struct agent_setup *setup, struct config_files *configs);
    const char *last_step;
} agents[] = {
    [AGENT_CLAUDE] = {set_up_claude, "Start `claude` here, and trust this folder when it asks."},
    [AGENT_CODEX] = {set_up_codex, "Start `codex` here and trust this folder, then trust the hook "
                                   "under /hooks. Until you do, Codex runs commands itself."},
    [AGENT_GEMINI] = {set_up_gemini, "Start `gemini` here, and trust this folder when it asks. "
                                     "Until you do, Gemini CLI runs commands itself."},
};

void setup_agent(const struct agent_setup *setup, struct config_files *configs)
{
    agents[setup->agent].set_up(setup, configs);
}

const char *setup_last_step(enum agent agent)
{
    return agents[agent].last_step;
}
