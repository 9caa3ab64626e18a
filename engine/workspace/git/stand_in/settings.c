#include "engine/workspace/git/stand_in/settings.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/u64_map.h"
#include "engine/workspace/git/stand_in/command.h"

#define COPY ".settings"

static const char *const passed_on[] = {
    "user.name",           "user.email",      "author.name",     "author.email",
    "committer.name",      "committer.email", "core.autocrlf",   "core.eol",
    "core.safecrlf",       "core.filemode",   "core.symlinks",   "core.ignorecase",
    "core.quotepath",      "core.abbrev",     "core.whitespace", "init.defaultbranch",
    "branch.*.remote",     "branch.*.merge",  "branch.*.rebase", "remote.*.url",
    "remote.*.fetch",      "pull.rebase",     "pull.ff",         "merge.ff",
    "merge.conflictstyle", "diff.algorithm",  "diff.renames",
};

/* An overlay gives files other inodes and change times, which must not look like edits. */
static const char fixed[] = "[core]\n\tbare = false\n\tlogallrefupdates = true\n"
                            "\tcheckstat = minimal\n\ttrustctime = false\n"
                            "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

static void add_quoted(struct buffer *out, const char *text, size_t size)
{
    buffer_add_byte(out, '"');
    for (size_t i = 0; i < size; i++) {
        if (strchr("\"\\\n", text[i]))
            buffer_add_byte(out, '\\');
        buffer_add(out, text[i] == '\n' ? "n" : text + i, 1);
    }
    buffer_add_byte(out, '"');
}

static void add_setting(struct buffer *config, const char *key, const char *name, const char *value)
{
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');
    OWNED_BUFFER struct buffer clean = {0};
    buffer_format(config, "[%.*s%s", (int)(first - key), key, first < last ? " " : "");
    if (first < last)
        add_quoted(config, first + 1, last - first - 1);
    buffer_format(config, "]\n\t%s = ", name ? name : last + 1);
    git_add_scrubbed(&clean, value, strlen(value));
    add_quoted(config, clean.data, clean.size);
    buffer_add_byte(config, '\n');
}

/* Without its filter, a file that is stored encrypted or elsewhere must not be added as it is. */
static bool take_setting(struct buffer *config, const char *key, const char *value,
                         struct error *error)
{
    bool is_on = text_index(WORDS("false", "no", "off", "0", ""), value) < 0;
    if (is_on && text_index(WORDS("core.sparsecheckout", "core.splitindex"), key) >= 0)
        return error_set(error, "it does not work with %s", key);
    if (fnmatch("filter.*.clean", key, 0) == 0 || fnmatch("filter.*.process", key, 0) == 0)
        add_setting(config, key, "required", "true");
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        if (fnmatch(passed_on[i], key, 0) == 0 && !strstr(key, "://"))
            add_setting(config, key, NULL, value);
    }
    return true;
}

void git_settings_free(struct git_settings *settings)
{
    buffer_free(&settings->config);
    free(take(settings->ignore_file));
}

static char *users_file(const char *name)
{
    const char *folder = getenv("XDG_CONFIG_HOME");
    return folder && *folder ? text_format("%s/git/%s", folder, name)
                             : text_format("%s/.config/git/%s", path_home(), name);
}

static char *ignore_file_of(const char *named)
{
    if (!named)
        return users_file("ignore");
    return *named == '~' ? text_format("%s%s", path_home(), named + 1) : text_copy(named);
}

bool git_settings_read(const struct repository *repository, struct git_settings *settings,
                       struct error *error)
{
    OWNED_BUFFER struct buffer list = {0};
    struct buffer *config = &settings->config;
    const char *ignore_file = NULL;
    if (!stand_in_run(&(struct stand_in_call){repository}, WORDS("config", "--list", "-z"), NULL,
                      &list, error))
        return false;
    buffer_add_text(config, fixed);
    if (repository->hash_size == GIT_SHA256_SIZE)
        buffer_add_text(config, "[core]\n\trepositoryformatversion = 1\n"
                                "[extensions]\n\tobjectformat = sha256\n");
    for (char *next = list.data; next < list.data + list.size;) {
        char *value = next;
        next += strlen(next) + 1;
        const char *key = strsep(&value, "\n");
        if (text_equal(key, "core.excludesfile"))
            ignore_file = value;
        settings->has_includes |= text_starts(key, "include");
        if (!take_setting(config, key, value ? value : "true", error))
            return false;
    }
    settings->ignore_file = ignore_file_of(ignore_file);
    return true;
}

/* Changes when any file does that Git reads its settings from, includes aside. */
static char *stamp_sources(const struct repository *repository)
{
    OWNED_STRINGS struct strings paths = {0};
    uint64_t stamp = 0;
    strings_add(&paths, getenv("GIT_CONFIG_SYSTEM") ?: "/etc/gitconfig");
    strings_add(&paths, getenv("GIT_CONFIG_GLOBAL") ?: "");
    strings_add_owned(&paths, users_file("config"));
    strings_add_owned(&paths, path_join(path_home(), ".gitconfig"));
    strings_add_owned(&paths, path_join(repository->common, "config"));
    strings_add_owned(&paths, path_join(repository->own, "config.worktree"));
    list_each (path, &paths) {
        struct stat status;
        stamp = fingerprint_add(stamp, stat(*path, &status) == 0 ? fingerprint_status(&status) : 0);
    }
    return text_format("%" PRIx64, stamp);
}

/* The copy holds the stamp, the ignore file's path and the config, with a NUL between them. */
bool git_settings_recall(const struct repository *repository, int folder,
                         struct git_settings *settings, struct error *error)
{
    OWNED_MEMORY char *stamp = stamp_sources(repository);
    OWNED_BUFFER struct buffer copy = {0};
    struct error ignored;
    if (file_read(folder, COPY, INT32_MAX, &copy, &ignored) && text_equal(copy.data, stamp)) {
        const char *ignore_file = copy.data + strlen(stamp) + 1;
        settings->ignore_file = text_copy(ignore_file);
        buffer_add_text(&settings->config, ignore_file + strlen(ignore_file) + 1);
        return true;
    }
    if (!git_settings_read(repository, settings, error))
        return false;
    buffer_free(&copy);
    buffer_add(&copy, stamp, strlen(stamp) + 1);
    buffer_add(&copy, settings->ignore_file, strlen(settings->ignore_file) + 1);
    buffer_add_text(&copy, settings->config.data);
    if (!settings->has_includes)
        file_replace(folder, COPY, copy.data, copy.size, 0600, &ignored);
    return true;
}
