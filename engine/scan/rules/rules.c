/* The rules in force: the built-in packs, the user's, and the settings that change them. */
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/scan/rules/pack.h"

enum { PACK_SIZE_LIMIT = 4 << 20 };

static const struct pack_text built_in_packs[] = {
#include "rules/packs.inc"
};

struct loading {
    struct rules *rules;
    struct hasher hasher;
};

static bool add_pack(struct loading *loading, const struct pack_text *pack, struct error *error)
{
    hasher_add(&loading->hasher, pack->data, pack->size + 1);
    return pack_read(loading->rules, pack, error);
}

static bool add_pack_file(struct loading *loading, int fd, const char *path, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    if (!fd_read_all(fd, PACK_SIZE_LIMIT, &text, error))
        return error_wrap(error, "rule pack %s", path);
    return add_pack(loading, &(struct pack_text){path, buffer_text(&text), text.size}, error);
}

/* A pack can turn strings into mere text for other rules, so it is held to what settings are. */
static int open_pack(const char *path, struct error *error)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_format_errno(error, "cannot read the rule pack %s", path);
    return fd >= 0 && file_check_private(fd, path, error) ? take_fd(&fd) : -1;
}

static bool add_pack_folder(struct loading *loading, int folder, const char *path,
                            struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    if (!folder_list(folder, &names, error))
        return error_wrap(error, "rule packs in %s", path);
    size_t packs = 0;
    list_each (name, &names) {
        if (fnmatch("*.json", *name, FNM_PERIOD | FNM_CASEFOLD) != 0)
            continue;
        OWNED_MEMORY char *inner = text_format("%s/%s", path, *name);
        OWNED_FD int fd = open_pack(inner, error);
        if (fd < 0 || !add_pack_file(loading, fd, inner, error))
            return false;
        packs++;
    }
    return packs || error_set(error, "%s holds no rule pack (a file named *.json)", path);
}

static bool add_user_pack(struct loading *loading, const char *path, struct error *error)
{
    OWNED_FD int fd = open_pack(path, error);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
        return add_pack_folder(loading, fd, path, error);
    return fd >= 0 && add_pack_file(loading, fd, path, error);
}

bool rule_is_named(const struct rule *rule, const char *name)
{
    return fnmatch(name, rule->id, 0) == 0;
}

bool rules_check_name(const struct rules *rules, const char *name, struct error *error)
{
    list_each (rule, &rules->list) {
        if (rule_is_named(rule, name))
            return true;
    }
    return error_set(error, "no rule is named %s; `signoff rules` lists them", name);
}

/* SEVERITY_NONE disables. */
static bool change_rules(struct rules *rules, const char *name, enum severity severity,
                         struct error *error)
{
    list_each (rule, &rules->list) {
        if (!rule_is_named(rule, name))
            continue;
        if (severity == SEVERITY_NONE)
            rule->disabled = true;
        else
            rule->severity = severity;
    }
    return rules_check_name(rules, name, error);
}

static bool grade_rules(struct rules *rules, const char *setting, struct error *error)
{
    const char *equals = strchr(setting, '=');
    int severity = equals ? text_index(severity_names, equals + 1) : -1;
    if (severity <= SEVERITY_NONE)
        return error_set(error, "\"%s\" is not ID=low, ID=medium or ID=high", setting);
    OWNED_MEMORY char *name = text_slice(setting, equals - setting);
    return change_rules(rules, name, severity, error);
}

static bool load(struct loading *loading, const struct rule_settings *settings, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(built_in_packs); i++)
        if (!add_pack(loading, &built_in_packs[i], error))
            return false;
    list_each (path, &settings->packs)
        if (!add_user_pack(loading, *path, error))
            return false;
    list_each (name, &settings->disabled)
        if (!change_rules(loading->rules, *name, SEVERITY_NONE, error))
            return error_wrap(error, "disable-rule");
    list_each (setting, &settings->graded)
        if (!grade_rules(loading->rules, *setting, error))
            return error_wrap(error, "grade-rule");
    return true;
}

struct rules *rules_load(const struct rule_settings *settings, struct error *error)
{
    struct loading loading = {NEW(struct rules)};
    hasher_start(&loading.hasher);
    if (!load(&loading, settings, error)) {
        rules_free(loading.rules);
        return NULL;
    }
    list_each (rule, &loading.rules->list)
        hasher_add(&loading.hasher, (unsigned char[]){rule->severity, rule->disabled}, 2);
    loading.rules->digest = hasher_finish(&loading.hasher);
    return loading.rules;
}

void rules_free(struct rules *rules)
{
    if (!rules)
        return;
    list_each (rule, &rules->list)
        free(rule->pack);
    schema_free_list(&rule_schema, &rules->list);
    patterns_free(&rules->patterns);
    json_decref(rules->terms);
    free(rules);
}

const char *rules_digest(const struct rules *rules)
{
    return rules->digest.hex;
}

const struct rule_list *rules_list(const struct rules *rules)
{
    return &rules->list;
}
