/* Finding, layering and checking settings. */
#include "engine/settings/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/base/hash.h"
#include "engine/model/grant.h"
#include "engine/proposal/address.h"
#include "engine/sandbox/job.h"

enum { FILE_LIMIT = 1 << 20, FORMAT_VERSION = 1, FINGERPRINT_DIGITS = 32 };

/* The total of memory wavers from boot to boot, and a session's share is part of its statements. */
enum { MEMORY_STEP = 64 << 20, SESSION_PROCESSES = 4096 };

#define UNSET INT64_MIN

char *settings_default_path(void)
{
    const char *folder = getenv("XDG_CONFIG_HOME");
    if (folder && *folder == '/')
        return text_format("%s/signoff/config.json", folder);
    return text_format("%s/.config/signoff/config.json", path_home());
}

void settings_conceal_usual(struct strings *concealed)
{
    OWNED_MEMORY char *settings = settings_default_path();
    OWNED_MEMORY char *states = address_states_folder();
    strings_add_owned(concealed, path_real(states, concealed));
    strings_add_owned(concealed, path_real(settings, concealed));
}

static void make_absolute(char **path, const char *base)
{
    if (!*path || **path == '/')
        return;
    OWNED_MEMORY char *given = *path;
    const char *in_home = path_below("~", given);
    *path = text_format("%s/%s", in_home ? path_home() : base, in_home ? in_home : given);
}

/* An unset variable gives "", which would else stand for the whole of `base`. */
bool settings_anchor(char **path, const char *option, const char *base, struct error *error)
{
    if (text_equal(*path, ""))
        return error_set(error, "--%s is empty; it needs a path", option);
    make_absolute(path, base);
    return true;
}

/* A relative path starts from the folder of whatever gave it: the file, or the command line. */
static bool anchor_paths(struct settings *settings, const char *base, struct error *error)
{
    bool anchored = settings_anchor(&settings->config, "config", base, error) &&
                    settings_anchor(&settings->workspace, "workspace", base, error) &&
                    settings_anchor(&settings->rootfs, "rootfs", base, error) &&
                    settings_anchor(&settings->gate, "gate", base, error);
    list_each (path, &settings->expose)
        anchored = anchored && settings_anchor(path, "expose", base, error);
    list_each (path, &settings->rules.packs)
        anchored = anchored && settings_anchor(path, "rules", base, error);
    return anchored;
}

/* Keys may be spelled as the options are, with dashes. */
static json_t *with_plain_keys(const json_t *layer)
{
    json_t *plain = json_object();
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)layer, key, value) {
        OWNED_MEMORY char *name = text_copy(key);
        for (char *dash = name; (dash = strchr(dash, '-'));)
            *dash = '_';
        json_object_set(plain, name, value);
    }
    return plain;
}

static bool apply_layer(const json_t *layer, const char *base, struct settings *settings,
                        struct error *error)
{
    OWNED_JSON json_t *plain = with_plain_keys(layer);
    if (layer && !json_is_object(layer))
        return error_set(error, "expected an object");
    return schema_check_keys(&settings_schema, plain, error) &&
           schema_from_json(&settings_schema, plain, settings, error) &&
           anchor_paths(settings, base, error);
}

static bool check_folder_of(const char *path, struct error *error)
{
    OWNED_MEMORY char *above = text_slice(path, (size_t)(path_name(path) - path));
    OWNED_FD int folder = open(above, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (folder >= 0 && fstat(folder, &status) == 0 && (status.st_mode & S_ISVTX))
        return true;
    return folder < 0 || file_check_private(folder, above, error);
}

static json_t *read_file(const char *path, bool may_be_missing, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    OWNED_FD int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 && errno == ENOENT && may_be_missing)
        return json_object();
    if (file < 0) {
        error_format_errno(error, "cannot read the settings in %s", path);
        return NULL;
    }
    if (!text_equal(path, NO_SETTINGS_FILE) &&
        (!file_check_private(file, path, error) || !check_folder_of(path, error)))
        return NULL;
    json_t *object = NULL;
    if (fd_read_all(file, FILE_LIMIT, &text, error))
        object = strspn(text.data, " \t\r\n") == text.size
                     ? json_object()
                     : json_parse_object(text.data, text.size, error);
    if (!object)
        error_prefix(error, "%s", path);
    return object;
}

static bool resolve(char **path, const char *what, struct error *error)
{
    if (!*path)
        return true;
    OWNED_MEMORY char *real = realpath(*path, NULL);
    if (!real)
        return error_system(error, "%s %s", what, *path);
    text_replace(path, real);
    return true;
}

/* Every section is checked, so that a mistake shows before the day that its workspace is used. */
static bool apply_sections(json_t *sections, const char *workspace, const char *base,
                           struct settings *settings, struct error *error)
{
    const char *key;
    json_t *section;
    if (sections && !json_is_object(sections))
        return error_set(error, "\"workspaces\": expected an object, with a key for each path");
    json_object_foreach (sections, key, section) {
        if (json_object_get(section, "workspace"))
            return error_set(
                error, "\"workspaces\": \"%s\": a section cannot name another \"workspace\"", key);
        OWNED_MEMORY char *path = text_copy(key);
        make_absolute(&path, base);
        OWNED_MEMORY char *real = realpath(path, NULL);
        OWNED_SETTINGS struct settings unused = {0};
        if (!apply_layer(section, base, real && text_equal(real, workspace) ? settings : &unused,
                         error))
            return error_wrap(error, "\"workspaces\": \"%s\"", key);
    }
    return true;
}

static bool apply_file(const struct settings *given, const char *path, struct settings *settings,
                       struct error *error)
{
    OWNED_JSON json_t *file = read_file(path, !given->config, error);
    if (!file)
        return false;
    OWNED_MEMORY char *base = text_slice(path, (size_t)(path_name(path) - path) - 1);
    OWNED_JSON json_t *sections = json_incref(json_object_get(file, "workspaces"));
    const json_t *version = json_object_get(file, "version");
    if (version && !json_is_number(version))
        return error_set(error, "%s: \"version\" must be the number %d", path, FORMAT_VERSION);
    if (json_number_value(version) > FORMAT_VERSION)
        return error_set(error, "%s is for a later version of signoff", path);
    json_object_del(file, "workspaces");
    json_object_del(file, "version");
    if (!apply_layer(file, base, settings, error))
        return error_wrap(error, "%s", path);
    const char *workspace = given->workspace ? given->workspace : settings->workspace;
    OWNED_MEMORY char *real = workspace ? realpath(workspace, NULL) : NULL;
    return apply_sections(sections, real, base, settings, error) || error_wrap(error, "%s", path);
}

static bool check_numbers(const struct settings *settings, struct error *error)
{
    for (const struct field *limit = limits_schema.fields; limit->name; limit++) {
        if (*(const int64_t *)((const char *)&settings->limits + limit->offset) <= 0)
            return error_set(error, "--%s must be more than 0", limit->name);
    }
    return settings->jobs > 0 || error_set(error, "--jobs must be more than 0");
}

bool port_pair_parse(const char *text, struct port_pair *ports, struct error *error)
{
    const char *colon = strchr(text, ':');
    ports->is_exact = colon;
    OWNED_MEMORY char *first = text_slice(text, strcspn(text, ":"));
    bool is_sound = number_parse(first, &ports->port, error) &&
                    number_parse(colon ? colon + 1 : first, &ports->host_port, error);
    return (is_sound && ports->port > 0 && ports->port <= UINT16_MAX && ports->host_port >= 0 &&
            ports->host_port <= UINT16_MAX) ||
           error_set(error, "\"%s\" is not PORT or PORT:HOST_PORT", text);
}

static bool check_lists(const struct settings *settings, struct error *error)
{
    list_each (ports, &settings->forward) {
        if (!port_pair_parse(*ports, &(struct port_pair){0}, error))
            return error_wrap(error, "--forward");
    }
    list_each (variable, &settings->env) {
        if (!strchr(*variable, '=') || **variable == '=')
            return error_set(error, "--env %s: expected NAME=VALUE", *variable);
    }
    list_each (host, &settings->policy.allow_host) {
        if (!grant_check(*host, error))
            return error_wrap(error, "--allow-host");
    }
    list_each (rule, &settings->policy.rules) {
        if (rule->category && text_index(category_names, rule->category) < 0)
            return error_set(error, "\"policy\": there is no category \"%s\"; see `signoff rules`",
                             rule->category);
    }
    return true;
}

static bool check(struct settings *settings, struct error *error)
{
    if (settings->group && !settings->gate)
        return error_set(error, "--group needs --gate PATH, a folder that its members can reach");
    if ((settings->git || settings->scratch.count > 0) && !settings->workspace)
        return error_set(error, "--%s needs --workspace", settings->git ? "git" : "scratch");
    if (settings->git &&
        (globs_match(&settings->show, ".git") || globs_lead_into(&settings->show, ".git")))
        return error_set(error, "--git cannot be used while --show covers .git");
    if (settings->scratch_ignored && !settings->workspace)
        return error_set(error, "--scratch-ignored needs --workspace");
    return check_numbers(settings, error) && check_lists(settings, error) &&
           resolve(&settings->workspace, "the workspace", error) &&
           resolve(&settings->rootfs, "--rootfs", error);
}

static int64_t core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/* Gives each limit that no setting named, and so is still unset, its value from `usual`. */
static struct limits fill_limits(struct limits given, const struct limits *usual)
{
    for (const struct field *field = limits_schema.fields; field->name; field++) {
        int64_t *limit = (int64_t *)((char *)&given + field->offset);
        if (*limit == UNSET)
            *limit = *(const int64_t *)((const char *)usual + field->offset);
    }
    return given;
}

/* No limit on its disk leaves it to the sandbox to keep a margin. */
static struct limits usual_session_limits(void)
{
    struct limits limits = default_limits;
    limits.cpus = core_count();
    limits.memory = (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2) & ~(MEMORY_STEP - 1);
    limits.processes = SESSION_PROCESSES;
    limits.disk = 0;
    return limits;
}

bool settings_load(const json_t *options, struct settings *settings, struct error *error)
{
    OWNED_MEMORY char *here = getcwd(NULL, 0);
    if (!here)
        return error_system(error, "cannot find the current folder");
    OWNED_SETTINGS struct settings given = {0};
    if (!apply_layer(options, here, &given, error))
        return false;
    OWNED_MEMORY char *path = given.config ? text_copy(given.config) : settings_default_path();
    make_absolute(&path, here);

    settings->limits = (struct limits){UNSET, UNSET, UNSET, UNSET, UNSET, UNSET};
    settings->jobs = core_count();
    settings->scratch_size = INT64_C(4) << 30;
    settings->copy_limit = INT64_C(1) << 30;
    if (!apply_file(&given, path, settings, error))
        return false;
    if (settings->config)
        return error_set(error, "%s: \"config\": one settings file cannot name another", path);
    if (!apply_layer(options, here, settings, error))
        return false;
    text_replace(&settings->config, path);
    struct limits roomy = usual_session_limits();
    settings->session_limits = fill_limits(settings->limits, &roomy);
    settings->limits = fill_limits(settings->limits, &default_limits);
    return check(settings, error);
}

struct strings settings_variable_names(const struct settings *settings)
{
    struct strings names = {0};
    list_each (variable, &settings->env)
        strings_add_owned(&names, text_slice(*variable, strcspn(*variable, "=")));
    return names;
}

struct sandbox_plan settings_plan(const struct settings *settings)
{
    return (struct sandbox_plan){
        .rootfs = settings->rootfs,
        .workspace = settings->workspace,
        .exposed = settings->expose,
        .toolchains = settings->toolchain,
        .environment = settings->env,
        .interpreters = settings->interpreter,
        .limits = settings->limits,
    };
}

void settings_profile(const struct settings *settings, const char *key, struct profile *profile)
{
    OWNED_STRINGS struct strings variables = {0};
    list_each (variable, &settings->env) {
        OWNED_MEMORY char *keyed = text_format("%s%s", key, *variable);
        strings_add_owned(&variables,
                          text_format("%.*s=%.*s", (int)strcspn(*variable, "="), *variable,
                                      FINGERPRINT_DIGITS, hash_bytes(keyed, strlen(keyed)).hex));
    }
    schema_copy(&profile_schema, profile,
                &(struct profile){
                    .workspace = settings->workspace,
                    .rootfs = settings->rootfs,
                    .runner = settings->runner,
                    .expose = settings->expose,
                    .show = settings->show,
                    .hide = settings->hide,
                    .env = variables,
                    .toolchain = settings->toolchain,
                    .interpreter = settings->interpreter,
                    .scratch = settings->scratch,
                    .scratch_ignored = settings->scratch_ignored,
                    .git = settings->git,
                    .sessions = settings->sessions,
                    .limits = settings->limits,
                });
}
