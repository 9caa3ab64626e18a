/* The settings in force, in words for a header. */
#include "engine/gate/core.h"

#define SAY(strings, ...) strings_add_owned(strings, text_format(__VA_ARGS__))

static void say_list(struct strings *words, const char *lead, const struct strings *items,
                     const char *tail)
{
    OWNED_MEMORY char *joined = strings_join(items, ", ");
    if (items->count > 0)
        SAY(words, "%s%s%s", lead, joined, tail);
}

static void say_count(struct strings *words, size_t count, const char *thing)
{
    if (count > 0)
        SAY(words, "%zu %s%s", count, thing, count == 1 ? "" : "s");
}

static void add_modes(const struct gate *gate, struct strings *modes)
{
    const struct settings *settings = gate->settings;
    const struct {
        bool is_on;
        const char *words;
    } switches[] = {
        {settings->dry_run, "dry run"},
        {settings->approve == APPROVE_UNFLAGGED, "approve unflagged"},
        {settings->approve == APPROVE_ALL, "approve all"},
        {settings->changes == MODE_KEEP, "keep changes"},
        {settings->changes == MODE_DISCARD, "discard changes"},
        {settings->git, "git"},
        {settings->scratch.count > 0, "scratch"},
        {settings->sessions, "sessions"},
        {settings->runner != NULL, "remote"},
        {settings->rootfs != NULL, "image"},
        {settings->group != NULL, "shared"},
    };
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (switches[i].is_on)
            strings_add(modes, switches[i].words);
    }
    say_count(modes, settings->policy.count, "policy rule");
    say_count(modes, gate->standing.count, "standing approval");
    say_count(modes, settings->allow_host.count, "allowed host");
    say_count(modes, settings->toolchain.count, "toolchain");
    say_list(modes, "keep new ", &settings->keep_new, "");
    if (workspace_unwatched(gate->workspace))
        SAY(modes, "workspace walked for each run");
    if (settings->expire)
        SAY(modes, "expire %s", duration_label(settings->expire).text);
}

static void add_sandbox(const struct settings *settings, struct strings *sentences)
{
    OWNED_STRINGS struct strings variables = settings_variable_names(settings);
    if (settings->runner)
        SAY(sentences, "Runs elsewhere, through: %s", settings->runner);
    if (settings->workspace)
        SAY(sentences, "Sees %s, less its secrets; writes go to a copy.", settings->workspace);
    else
        SAY(sentences, "Starts in an empty folder that holds only its inputs.");
    if (settings->rootfs)
        SAY(sentences, "Reads its programs from the image %s.", settings->rootfs);
    else
        SAY(sentences, "Reads the system's programs, and nothing of your home.");
    SAY(sentences, "Has no network, but for hosts that you grant.");
    say_list(sentences, "May be granted ", &settings->allow_host, " by policy.");
    say_list(sentences, "Also reads ", &settings->expose, ".");
    say_list(sentences, "Also sees ", &settings->show, ", though they look like secrets.");
    say_list(sentences, "Does not see ", &settings->hide, ".");
    say_list(sentences, "Is given the variables ", &variables, ".");
    say_list(sentences, "Reads the toolchains ", &settings->toolchain, ".");
    say_list(sentences, "Keeps what it writes to ", &settings->scratch,
             " from run to run, outside the workspace.");
    if (settings->git)
        SAY(sentences, "Uses the git repository, without its credentials or hooks.");
}

void summary_of(const struct gate *gate, struct summary *summary)
{
    *summary = (struct summary){
        .state_folder = text_copy(gate->state_path),
        .inbox = text_copy(gate->inbox_path),
        .workspace = text_copy(gate->settings->workspace),
        .own_engine = gate->own_engine,
        .limits = gate->settings->limits,
    };
    add_modes(gate, &summary->modes);
    add_sandbox(gate->settings, &summary->sandbox);
}
