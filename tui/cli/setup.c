#include <string.h>

#include "engine/adapters/setup/setup.h"
#include "tui/cli/command.h"
#include "tui/cli/setup_project.h"
#include "tui/render.h"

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

static bool config_file_agent(const struct invocation *invocation, enum agent *agent,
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
    puts("To be asked less, add \"approve\": \"unflagged\" yourself: unflagged scripts then run "
         "unread.\n");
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
    if (has_agent && !config_file_agent(invocation, &agent, &configs, error))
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
    .most_operands = 1,
    .run = run_setup,
};
