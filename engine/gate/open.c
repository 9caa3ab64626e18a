/* Opening the parts. The pipe comes last, so that a proposer finds either a whole gate or none. */
#include "engine/gate/core.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/resource.h>

#include "engine/base/file.h"
#include "engine/gate/state_folder.h"

#define SPOOL_FOLDER "spool"

static bool find_group(const char *name, gid_t *gid, struct error *error)
{
    const struct group *group = name ? getgrnam(name) : NULL;
    int64_t number = -1;
    if (name && !group && !number_parse(name, &number, error))
        return error_set(error, "there is no group \"%s\"", name);
    *gid = group ? group->gr_gid : (gid_t)number;
    return true;
}

/* A policy rule with a misspelled id would silently let through what it is there to stop. */
static bool open_rules(struct gate *gate, struct error *error)
{
    if (!(gate->rules = rules_load(&gate->settings->rules, error)))
        return false;
    list_each (policy, &gate->settings->policy) {
        if (policy->rule && !rules_check_name(gate->rules, policy->rule, error))
            return error_wrap(error, "\"policy\"");
    }
    return true;
}

static bool make_profile(struct gate *gate, struct error *error)
{
    struct hash key = {0};
    if (gate->settings->env.count > 0 && !state_folder_key(gate->state_folder, &key, error))
        return false;
    settings_profile(gate->settings, key.hex, &gate->profile);
    return true;
}

static bool open_state(struct gate *gate, struct error *error)
{
    if ((gate->state_folder = state_folder_open(gate->state_path, error)) < 0 ||
        (gate->lock = state_folder_lock(gate->state_folder, gate->state_path, error)) < 0)
        return false;
    state_folder_unlisten(gate->state_folder);
    OWNED_MEMORY char *real = realpath(gate->state_path, NULL);
    if (!real)
        return error_system(error, "%s", gate->state_path);
    text_replace(&gate->state_path, real);
    return (gate->audit = audit_open(gate->state_folder, error)) &&
           (gate->blobs = blobs_open(gate->state_folder, error));
}

/* All that decides what a gate does, and every gate's record, with the links that lead there. */
static struct strings concealed_paths(const struct gate *gate)
{
    const struct settings *settings = gate->settings;
    const char *paths[] = {gate->state_path,
                           text_equal(settings->config, NO_SETTINGS_FILE) ? NULL : settings->config,
                           settings->gate};
    struct strings concealed = {0};
    settings_conceal_usual(&concealed);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (paths[i])
            strings_add_owned(&concealed, path_real(paths[i], &concealed));
    }
    list_each (pack, &settings->rules.packs)
        strings_add_owned(&concealed, path_real(*pack, &concealed));
    return concealed;
}

static bool open_runner(struct gate *gate, const struct strings *concealed, struct error *error)
{
    const struct settings *settings = gate->settings;
    OWNED_MEMORY char *spool = text_format("%s/" SPOOL_FOLDER, gate->state_path);
    if (!folder_remove(gate->state_folder, SPOOL_FOLDER, error))
        gate_notice(gate, "cannot empty %s: %s", spool, error->text);
    OWNED_FD int made = folder_ensure(gate->state_folder, SPOOL_FOLDER, 0700, error);
    if (made < 0)
        return false;
    struct sandbox_plan plan = settings_plan(settings);
    plan.spool = spool;
    plan.concealed = *concealed;
    plan.git_objects = (char *)layering_git_objects(gate->layering);
    gate->runner = settings->runner ? remote_open(gate->loop, &plan, settings->runner, error)
                                    : sandbox_open(gate->loop, &plan, error);
    return gate->runner;
}

static bool open_workspace_and_runner(struct gate *gate, const struct strings *concealed,
                                      struct error *error)
{
    const struct settings *settings = gate->settings;
    struct workspace_settings hiding = {settings->workspace, settings->hide, settings->show,
                                        *concealed};
    struct layering_settings layering = {gate->state_path, settings->git, SANDBOX_GIT_OBJECTS,
                                         &settings->scratch, settings->scratch_size};
    if (settings->git && settings->runner)
        return error_set(error, "--git does not work with --runner, as no history travels");
    return (gate->workspace = workspace_open(gate->loop, &hiding, error)) &&
           (gate->held = held_open(gate->state_folder, gate->workspace, error)) &&
           (gate->layering = layering_open(gate->state_folder, gate->workspace, &layering,
                                           error)) &&
           open_runner(gate, concealed, error);
}

/* Each waiting proposer takes a descriptor. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool open_inbox(struct gate *gate, gid_t group, struct error *error)
{
    const struct settings *settings = gate->settings;
    OWNED_MEMORY char *usual = text_format("%s/" GATE_FOLDER, gate->state_path);
    const char *folder = settings->gate ?: usual;
    OWNED_STRINGS struct strings languages = {0};
    for (enum language language = LANGUAGE_UNKNOWN + 1; language < LANGUAGE_COUNT; language++) {
        if (gate_interpreter(gate, language, error))
            strings_add(&languages, language_names[language]);
    }
    struct gate_card card = {SIGNOFF_VERSION, settings->workspace, languages, settings->limits,
                             settings->sessions};
    gate->inbox_path = text_format("%s/" GATE_INBOX, folder);
    struct inbox_setup setup = {
        .folder = folder,
        .alias = settings->gate ? usual : NULL,
        .group = group,
        .card = &card,
        .on_request = intake_request,
        .on_gone = intake_gone,
        .context = gate,
    };
    gate->inbox = inbox_open(gate->loop, &setup, error);
    return gate->inbox;
}

static void log_start(struct gate *gate)
{
    OWNED_STRINGS struct strings names = settings_variable_names(gate->settings);
    struct settings shown = *gate->settings;
    shown.env = names;
    json_t *body = schema_to_json(&actor_schema, &gate->starter);
    json_object_update_new(body, json_pack("{s:s,s:s,s:o}", "version", SIGNOFF_VERSION, "rules",
                                           rules_digest(gate->rules), "settings",
                                           schema_to_json(&settings_schema, &shown)));
    journal_write(gate, "started", NULL, NULL, body);
    gate->started_at = gate->last_written_at;
}

bool setup_parts(struct gate *gate, int console, struct error *error)
{
    OWNED_FD int socket = console;
    OWNED_STRINGS struct strings concealed = concealed_paths(gate);
    gid_t proposers;
    gid_t operators;
    if (!find_group(gate->settings->group, &proposers, error) ||
        !find_group(gate->settings->operator_group, &operators, error) ||
        !open_rules(gate, error) || !open_state(gate, error) || !make_profile(gate, error) ||
        !open_workspace_and_runner(gate, &concealed, error))
        return false;
    allow_many_descriptors();
    log_start(gate);
    return recover_queue(gate, error) &&
           (gate->operators = operators_open(gate, take_fd(&socket), operators, error)) &&
           (journal_commit(gate) || error_set(error, "%s", gate->failure.text)) &&
           open_inbox(gate, proposers, error);
}
