#include "engine/gate/parts.h"

#include <stdarg.h>
#include <stdio.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/sandbox/launcher/mount_plan.h"

#define SPOOL_FOLDER "spool"
#define EXPOSED_EVENT "exposed"

static bool open_scanner(struct parts *parts, struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    list_each (policy, &parts->policy.rules) {
        if (policy->rule)
            strings_add(&names, policy->rule);
    }
    return (parts->scanner = scanner_open(&parts->settings->rules, &names, error));
}

static bool open_state(struct parts *parts, const char *path, const struct parts_events *events,
                       struct error *error)
{
    struct hash key = {0};
    if (!state_folder_open(&parts->state, path, error) ||
        !(parts->blobs = blobs_open(parts->state.fd, error)) ||
        (parts->settings->env.count > 0 && !state_folder_key(&parts->state, &key, error)))
        return false;
    settings_profile(parts->settings, key.hex, &parts->profile);
    parts->committer = committer_new(parts->loop, parts->state.audit, &events->commit);
    parts->operators = control_server_new(parts->loop, parts->committer, &events->operators);
    return true;
}

/* All that decides what a gate does, and every gate's record, with the links that lead there. */
static struct strings concealed_paths(const struct settings *settings, const char *state_path)
{
    const char *paths[] = {state_path,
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

static bool open_workspace(struct parts *parts, const struct strings *concealed,
                           struct error *error)
{
    const struct settings *settings = parts->settings;
    struct workspace_settings hiding = {settings->workspace, settings->hide, settings->show,
                                        *concealed};
    return (parts->workspace = workspace_open(parts->loop, &hiding, error)) &&
           (parts->held = held_open(parts->state.fd, parts->workspace, error));
}

static bool open_runner(struct parts *parts, const struct strings *concealed, struct error *error)
{
    const struct settings *settings = parts->settings;
    OWNED_MEMORY char *spool = text_format("%s/" SPOOL_FOLDER, parts->state.path);
    if (!folder_remove(parts->state.fd, SPOOL_FOLDER, error))
        parts_notice(parts, "cannot empty %s: %s", spool, error->text);
    OWNED_FD int made = folder_ensure(parts->state.fd, SPOOL_FOLDER, 0700, error);
    if (made < 0)
        return false;
    struct sandbox_plan plan = settings_plan(settings);
    plan.spool = spool;
    plan.concealed = *concealed;
    parts->runner = settings->runner ? remote_open(parts->loop, &plan, settings->runner, error)
                                     : local_runner_open(parts->loop, &plan, error);
    return parts->runner;
}

static void log_start(struct parts *parts)
{
    OWNED_STRINGS struct strings names = settings_variable_names(parts->settings);
    struct settings shown = *parts->settings;
    shown.env = names;
    OWNED_JSON json_t *body = schema_to_json(&actor_schema, &parts->policy.author);
    json_object_update_new(body, json_pack("{s:s,s:s,s:o}", "version", SIGNOFF_VERSION, "rules",
                                           scanner_digest(parts->scanner), "settings",
                                           schema_to_json(&settings_schema, &shown)));
    parts->started_at = clock_now();
    struct audit_record record = {.time = parts->started_at, .event = STARTED_EVENT, .body = body};
    commit_record(parts->committer, &record, true);
}

static void on_idle(void *parts)
{
    commit_want_turn(((struct parts *)parts)->committer);
}

bool parts_open(struct parts *parts, const struct gate_setup *setup,
                const struct parts_events *events, struct error *error)
{
    parts->settings = setup->settings;
    parts->host = setup->events;
    parts->tasks = (struct task_group){.loop = parts->loop, .on_idle = on_idle, .context = parts};
    parts->policy = setup->settings->policy;
    parts->policy.author = operator_of(geteuid(), getpid());
    OWNED_STRINGS struct strings concealed = concealed_paths(setup->settings, setup->state_folder);
    if (!open_scanner(parts, error) || !open_state(parts, setup->state_folder, events, error) ||
        !open_workspace(parts, &concealed, error) || !open_runner(parts, &concealed, error))
        return false;
    log_start(parts);
    return true;
}

void parts_close(struct parts *parts)
{
    control_server_free(parts->operators);
    committer_free(parts->committer);
    if (parts->held)
        held_close(parts->held);
    if (parts->workspace)
        workspace_close(parts->workspace);
    if (parts->blobs)
        blobs_close(parts->blobs);
    scanner_close(parts->scanner);
    schema_free(&profile_schema, &parts->profile);
    strings_free(&parts->seen_files);
    state_folder_close(&parts->state);
}

void parts_notice(const struct parts *parts, const char *format, ...)
{
    char text[2 * sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    parts->host.on_notice(parts->host.context, text);
    control_server_tell(parts->operators,
                        &(struct control_event){.kind = CONTROL_NOTICE, .text = text});
}

struct actor parts_actor(const struct parts *parts)
{
    return actor_as(ACTOR_GATE, NULL, &parts->policy.author);
}

struct profile parts_profile(const struct parts *parts, const struct proposed *proposed)
{
    struct profile profile = parts->profile;
    if (proposed->origin && parts->settings->sessions)
        profile.limits = parts->settings->session_limits;
    return profile;
}

const char *parts_interpreter(const struct parts *parts, enum language language,
                              struct error *error)
{
    return parts->runner->type->interpreter(parts->runner, language, error);
}

static char *check_exposable(const struct parts *parts, const char *path, struct error *error)
{
    OWNED_MEMORY char *real = mount_plan_exposable(path, error);
    OWNED_STRINGS struct strings concealed = concealed_paths(parts->settings, parts->state.path);
    const char *workspace = parts->settings->workspace;
    if (real && workspace && path_below(workspace, real)) {
        error_format(error,
                     "%s lies in the workspace, which scripts see but for its hidden files; "
                     "for one of those, start the gate with --show",
                     path);
        return NULL;
    }
    list_each (own, &concealed) {
        if (real && path_below(*own, real)) {
            error_format(error, "cannot expose %s, which holds signoff's settings or records",
                         path);
            return NULL;
        }
    }
    return take(real);
}

bool parts_expose(struct parts *parts, const struct strings *paths, const struct actor *actor,
                  struct strings *real_paths, struct error *error)
{
    if (!parts->runner->type->expose)
        return error_set(error, "scripts run on a worker; start the gate with --expose instead");
    list_each (path, paths) {
        if (**path != '/')
            return error_set(error, "\"%s\" is not an absolute path", *path);
        char *real = check_exposable(parts, *path, error);
        if (!real)
            return false;
        strings_add_owned(real_paths, real);
    }
    json_t *body = schema_to_json(&actor_schema, actor);
    json_object_update_new(body,
                           schema_to_record(&profile_schema, &(struct profile){.expose = *paths}));
    if (!commit_event(parts->committer, EXPOSED_EVENT, NULL, NULL, body) ||
        !commit_promises(parts->committer))
        return error_set(error, "it cannot be put on record");
    bool has_all = true;
    list_each (path, paths) {
        if (!strings_contain(&parts->profile.expose, *path))
            strings_add(&parts->profile.expose, *path);
        has_all = parts->runner->type->expose(parts->runner, *path, error) && has_all;
    }
    return has_all || error_wrap(error, "it is exposed from now on, but not in a running session");
}

bool parts_check_workspace(const struct parts *parts, const struct story *story,
                           struct error *error)
{
    const char *then = story->proposed.workspace;
    return text_equal(then, parts->settings->workspace) ||
           error_set(error, "%s was proposed to a gate with %s%s; start the gate that way again",
                     story->id, then ? "the workspace " : "no workspace", then ?: "");
}
