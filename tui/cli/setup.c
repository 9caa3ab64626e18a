/* `signoff setup`: an agent's settings, and the gate's own for the current folder. */
#include <fcntl.h>
#include <string.h>

#include "engine/adapters/setup/config_edit.h"
#include "engine/adapters/setup/setup.h"
#include "engine/adapters/setup/suggest.h"
#include "engine/base/path.h"
#include "engine/settings/settings.h"
#include "tui/cli/command.h"
#include "tui/render.h"

static const struct {
    const char *key;
    const char *meaning;
} suggestions[] = {
    {"sessions", "cd, exported variables and /tmp last from one command to the next"},
    {"git", "git works, and a commit is reviewed as a commit"},
    {"scratch", "these folders persist beside the workspace, and need no review"},
    {"toolchain", "these tools from your home folder are visible, read-only"},
};

/* The key under which the user already names this folder, else its path. */
static const char *section_key(json_t *sections, const char *folder)
{
    for (void *at = json_object_iter(sections); at; at = json_object_iter_next(sections, at)) {
        const char *key = json_object_iter_key(at);
        const char *in_home = path_below("~", key);
        OWNED_MEMORY char *path = in_home ? text_format("%s/%s", path_home(), in_home)
                                          : text_copy(key);
        OWNED_MEMORY char *real = path[0] == '/' ? realpath(path, NULL) : NULL;
        if (text_equal(real, folder))
            return key;
    }
    return folder;
}

static void add_setting(struct config_files *configs, const char *path, const char *const *keys,
                        json_t *value)
{
    if (!json_is_array(value))
        config_files_edit_json(configs, path,
                               (struct json_edit){JSON_EDIT_DEFAULT, keys, json_incref(value)});
    for (size_t i = 0; i < json_array_size(value); i++)
        config_files_edit_json(
            configs, path,
            (struct json_edit){JSON_EDIT_ITEM, keys, json_incref(json_array_get(value, i))});
}

static bool is_project(const char *folder)
{
    OWNED_MEMORY char *home = realpath(path_home(), NULL);
    return folder && !text_equal(folder, "/") && !text_equal(folder, home) &&
           text_is_utf8(folder, strlen(folder));
}

/* Adds settings for this folder to the user's, and to `lines` what each one does. A choice made
 * there stays.
 */
static void setup_project(struct config_files *configs, struct strings *lines)
{
    OWNED_MEMORY char *folder = getcwd(NULL, 0);
    if (!is_project(folder))
        return;
    struct error ignored; /* a file that is there but unreadable fails when it is edited */
    OWNED_MEMORY char *path = settings_default_path();
    OWNED_JSON json_t *present = json_read_object(AT_FDCWD, path, &ignored);
    OWNED_STRINGS struct strings omissions = {0};
    OWNED_JSON json_t *suggested = suggest_settings(folder, &omissions);
    json_t *sections = json_object_get(present, "workspaces");
    const char *section = section_key(sections, folder);
    for (size_t i = 0; i < COUNT_OF(suggestions); i++) {
        const char *key = suggestions[i].key;
        json_t *value = json_object_get(suggested, key);
        if (!value || json_is_false(json_object_get(present, key)) ||
            json_is_false(json_object_get(json_object_get(sections, section), key)))
            continue;
        add_setting(configs, path, WORDS("workspaces", section, key), value);
        strings_add_owned(lines, text_format("%-10s %s", key, suggestions[i].meaning));
    }
    strings_add_all(lines, &omissions);
}

struct setup_options {
    bool write;
    bool no_hook;
    bool no_project;
    bool json;
};

static const struct schema setup_options_schema = SCHEMA(setup_options,
    FIELD(setup_options, write, FIELD_BOOL, .help = "merge the settings into their files"),
    FIELD(setup_options, no_hook, FIELD_BOOL,
          .help = "add only the MCP tools, and leave the agent's own shell alone"),
    FIELD(setup_options, no_project, FIELD_BOOL, .help = "suggest no settings for the gate itself"),
    FIELD(setup_options, json, FIELD_BOOL, .help = "print each file's path and content as JSON"));

/* The agent will not have our environment, nor perhaps our current folder. */
static char *named_gate(const char *dir)
{
    dir = dir ?: getenv("SIGNOFF_DIR");
    if (!dir || !*dir)
        return NULL;
    OWNED_MEMORY char *here = dir[0] == '/' ? NULL : getcwd(NULL, 0);
    return here ? text_format("%s/%s", here, dir) : text_copy(dir);
}

static bool plan_agent(const struct invocation *invocation, enum agent *agent,
                       struct config_files *configs, struct error *error)
{
    const struct setup_options *options = invocation->options;
    OWNED_MEMORY char *dir = named_gate(invocation->dir);
    OWNED_MEMORY char *program = agent_program(error);
    if (!program || !agent_from_name(invocation->operands.items[0], agent, error))
        return false;
    if (dir && !text_is_utf8(dir, strlen(dir)))
        return error_set(error, "agents cannot name %s, which is not UTF-8", dir);
    setup_agent(&(struct agent_setup){*agent, program, dir, !options->no_hook}, configs);
    return true;
}

static void tell(const struct config_file *config, const struct setup_options *options)
{
    if (options->json) {
        print_json(json_pack("{so so}", "path", json_text(config->path), "content",
                             json_text_sized(config->after.data, config->after.size)));
    } else if (options->write) {
        print_line(stdout, "%s %s",
                   config_file_is_changed(config) ? "wrote" : "already set:", config->path);
    } else {
        print_line(stdout, "Add to %s:", config->path);
        putchar('\n');
        print_block(stdout, config->after.data, config->after.size);
        putchar('\n');
    }
}

static bool carry_out(const struct config_files *configs, const struct setup_options *options,
                      struct error *error)
{
    if (configs->failed) {
        *error = configs->failure;
        return error_wrap(error, "nothing was written (without --write, the settings are printed)");
    }
    if (configs->count == 0)
        return error_set(error,
                         "nothing to set up: name an agent, or run this in a project's folder");
    list_each (config, configs) {
        if (options->write && config_file_is_changed(config) && !config_file_save(config, error))
            return false;
        tell(config, options);
    }
    return true;
}

static void explain_project(const struct strings *lines)
{
    if (lines->count == 0)
        return;
    puts("For this workspace:");
    list_each (line, lines)
        print_line(stdout, "  %s", *line);
    puts("To be asked less, add any of these yourself:\n"
         "  \"approve\": \"unflagged\"   unflagged scripts run unread\n"
         "  \"changes\": \"later\"       changes gather for one look; the agent's file tools\n"
         "                           see them only once they are kept\n"
         "  \"scratch-ignored\": true  all that git ignores is scratch, also data and logs\n");
}

/* `last_step` is the agent's, or NULL. */
static void explain(const struct strings *project, const char *last_step, bool has_written)
{
    if (has_written)
        putchar('\n');
    explain_project(project);
    if (!has_written) {
        puts("With --write, these are merged into the files for you.");
        return;
    }
    puts("Now run `signoff --workspace .` here, in a terminal of its own.");
    if (last_step)
        puts(last_step);
}

static int run_setup(const struct invocation *invocation, struct error *error)
{
    const struct setup_options *options = invocation->options;
    OWNED_CONFIG_FILES struct config_files configs = {.from_nothing = !options->write};
    OWNED_STRINGS struct strings project = {0};
    bool has_agent = invocation->operands.count > 0;
    enum agent agent = AGENT_CLAUDE;
    if (has_agent && !plan_agent(invocation, &agent, &configs, error))
        return -1;
    if (!options->no_project)
        setup_project(&configs, &project);
    if (!carry_out(&configs, options, error))
        return -1;
    if (!options->json)
        explain(&project, has_agent ? setup_last_step(agent) : NULL, options->write);
    return 0;
}

const struct command command_setup = {
    .name = "setup",
    .operands = "[claude|codex|gemini]",
    .summary = "Print or write the settings that send an agent through the gate",
    .details = "Run it in the project's folder: the settings are that project's alone. It also\n"
               "suggests the gate's own settings for the project; without an agent, only those.",
    .options = &setup_options_schema,
    .run = run_setup,
};
