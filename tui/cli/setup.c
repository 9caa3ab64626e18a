#include <string.h>

#include "engine/adapters/setup.h"
#include "tui/cli/command.h"
#include "tui/render.h"

struct setup_options {
    bool write;
    bool no_hook;
    bool json;
};

/* clang-format off */
static const struct schema setup_options_schema = SCHEMA(setup_options,
    FIELD(setup_options, write, FIELD_BOOL, .help = "merge the settings into their files"),
    FIELD(setup_options, no_hook, FIELD_BOOL,
          .help = "add only the MCP tools, and leave the agent's own shell alone"),
    FIELD(setup_options, json, FIELD_BOOL, .help = "print each file's path and content as JSON"));
/* clang-format on */

/* The agent will not have our environment, nor perhaps our current folder. */
static char *named_gate(const char *dir)
{
    dir = dir ?: getenv("SIGNOFF_DIR");
    if (!dir || !*dir)
        return NULL;
    OWNED_MEMORY char *here = dir[0] == '/' ? NULL : getcwd(NULL, 0);
    return here ? text_format("%s/%s", here, dir) : text_copy(dir);
}

static bool draft_settings(const struct invocation *invocation, enum agent agent,
                           struct drafts *drafts, struct error *error)
{
    const struct setup_options *options = invocation->options;
    OWNED_MEMORY char *dir = named_gate(invocation->dir);
    OWNED_MEMORY char *program = agent_program(error);
    if (!program)
        return false;
    if (dir && !text_is_utf8(dir, strlen(dir)))
        return error_set(error, "agents cannot name %s, which is not UTF-8", dir);
    setup_agent(&(struct agent_setup){agent, program, dir, !options->no_hook}, drafts);
    if (!drafts->failed)
        return true;
    *error = drafts->failure;
    return error_wrap(error, "nothing was written (without --write, the settings are printed)");
}

static void tell(const struct draft *draft, const struct setup_options *options)
{
    if (options->json) {
        print_json(json_pack("{so so}", "path", json_text(draft->path), "content",
                             json_text_sized(draft->after.data, draft->after.size)));
    } else if (options->write) {
        print_line(stdout, "%s %s",
                   draft_is_changed(draft) ? "wrote" : "already set:", draft->path);
    } else {
        print_line(stdout, "Add to %s:", draft->path);
        putchar('\n');
        print_block(stdout, draft->after.data, draft->after.size);
        putchar('\n');
    }
}

static void tell_next_steps(enum agent agent, const struct setup_options *options)
{
    if (!options->write) {
        puts("With --write, these are merged into the files for you.");
        return;
    }
    puts("\n1. Run `signoff --workspace .` here, in a terminal of its own.");
    printf("2. %s\n", setup_last_step(agent));
}

static int run_setup(const struct invocation *invocation, struct error *error)
{
    const struct setup_options *options = invocation->options;
    OWNED_DRAFTS struct drafts drafts = {.from_nothing = !options->write};
    enum agent agent;
    if (!agent_from_name(invocation->operands.items[0], &agent, error) ||
        !draft_settings(invocation, agent, &drafts, error))
        return -1;
    list_each (draft, &drafts) {
        if (options->write && draft_is_changed(draft) && !draft_save(draft, error))
            return -1;
        tell(draft, options);
    }
    if (!options->json)
        tell_next_steps(agent, options);
    return 0;
}

const struct command command_setup = {
    .name = "setup",
    .operands = "claude|codex|gemini",
    .summary = "Print or write the settings that send an agent through the gate",
    .details = "Run it in the project's folder: the settings are that project's alone.",
    .options = &setup_options_schema,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_setup,
};
