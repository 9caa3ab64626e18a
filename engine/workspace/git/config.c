/* The format is that of git-config(1). */
#include "engine/workspace/git/config.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "engine/base/path.h"
#include "engine/base/tree.h"
#include "engine/workspace/git/index_file.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

struct config_reader {
    const char *at;
    struct buffer section; /* with its last dot */
    struct buffer key;     /* empty after a section's header */
    struct buffer value;
};

static void reader_free(struct config_reader *reader)
{
    buffer_free(&reader->section);
    buffer_free(&reader->key);
    buffer_free(&reader->value);
}

static bool take_name(struct config_reader *reader, const char *allowed, struct buffer *name)
{
    size_t length = strspn(reader->at, allowed);
    for (size_t i = 0; i < length; i++)
        buffer_add_byte(name, (char)tolower(*reader->at++));
    reader->at += strspn(reader->at, " \t\r");
    return length > 0;
}

static bool take_byte(struct config_reader *reader, char byte)
{
    bool found = *reader->at == byte;
    reader->at += found;
    return found;
}

static bool take_header(struct config_reader *reader)
{
    buffer_resize(&reader->section, 0);
    if (!take_name(reader, LETTERS "-.", &reader->section))
        return false;
    if (take_byte(reader, '"')) {
        buffer_add_byte(&reader->section, '.');
        while (!take_byte(reader, '"')) {
            take_byte(reader, '\\');
            if (strchr("\n", *reader->at))
                return false;
            buffer_add_byte(&reader->section, *reader->at++);
        }
    }
    buffer_add_byte(&reader->section, '.');
    return take_byte(reader, ']');
}

static bool take_escape(struct config_reader *reader)
{
    static const char letters[] = "ntb\"\\";
    take_byte(reader, '\r');
    if (take_byte(reader, '\n'))
        return true;
    const char *letter = *reader->at ? strchr(letters, *reader->at++) : NULL;
    if (letter)
        buffer_add_byte(&reader->value, "\n\t\b\"\\"[letter - letters]);
    return letter != NULL;
}

static bool take_value(struct config_reader *reader)
{
    bool quoted = false;
    size_t length = 0; /* without the blanks at its end */
    reader->at += strspn(reader->at, " \t");
    while (!strchr(quoted ? "\n" : "\n#;", *reader->at)) {
        char byte = *reader->at++;
        if (byte == '"')
            quoted = !quoted;
        else if (byte != '\\')
            buffer_add_byte(&reader->value, byte);
        else if (!take_escape(reader))
            return false;
        length = quoted || !isspace((unsigned char)byte) ? reader->value.size : length;
    }
    buffer_resize(&reader->value, length);
    return !quoted;
}

/* Takes a header, or a setting with the rest of its line. */
static bool take_item(struct config_reader *reader)
{
    buffer_resize(&reader->key, 0);
    buffer_resize(&reader->value, 0);
    if (take_byte(reader, '['))
        return take_header(reader);
    buffer_add_text(&reader->key, buffer_text(&reader->section));
    if (!reader->section.size || !take_name(reader, LETTERS "-", &reader->key))
        return false;
    if (!take_byte(reader, '='))
        buffer_add_text(&reader->value, "true");
    else if (!take_value(reader))
        return false;
    reader->at += strcspn(reader->at, "\n");
    take_byte(reader, '\n');
    return true;
}

/* Passes blanks and comments, and says whether anything follows. */
static bool find_item(struct config_reader *reader)
{
    reader->at += text_starts(reader->at, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    for (;;) {
        reader->at += strspn(reader->at, " \t\r\n");
        if (*reader->at != '#' && *reader->at != ';')
            return *reader->at != '\0';
        reader->at += strcspn(reader->at, "\n");
    }
}

static void add_value(struct git_files *settings, const char *key, const char *value)
{
    struct git_file *setting = git_files_find(settings, key) ?: git_files_set(settings, key, "", 0);
    buffer_add(&setting->content, value, strlen(value) + 1);
}

#define value_each(value, setting)                                                                 \
    for (const char *value = (setting)->content.data;                                              \
         value < (setting)->content.data + (setting)->content.size; value += strlen(value) + 1)

bool config_parse(const struct buffer *text, struct git_files *settings, struct error *error)
{
    enum { SIZE_LIMIT = 1 << 20 };
    OWNED(reader_free) struct config_reader reader = {buffer_text(text)};
    if (text->size > SIZE_LIMIT)
        return error_set(error, "config is larger than %s", size_label(SIZE_LIMIT).text);
    while (find_item(&reader)) {
        if (!take_item(&reader))
            return error_set(error, "config is damaged");
        if (reader.key.size)
            add_value(settings, reader.key.data, reader.value.data);
    }
    return true;
}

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

static void add_header(struct buffer *out, const char *key)
{
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');
    buffer_format(out, "[%.*s%s", (int)(first - key), key, first < last ? " " : "");
    if (first < last)
        add_quoted(out, first + 1, last - first - 1);
    buffer_add_text(out, "]\n");
}

static void add_settings(struct buffer *out, const struct git_files *settings)
{
    OWNED_MEMORY char *section = NULL;
    list_each (setting, settings) {
        const char *name = strrchr(setting->path, '.') + 1;
        value_each (value, setting) {
            OWNED_MEMORY char *own = text_slice(setting->path, name - setting->path);
            if (!text_equal(own, section))
                add_header(out, setting->path);
            text_replace(&section, own);
            buffer_format(out, "\t%s = ", name);
            if (value[strspn(value, LETTERS "+*/:.@_-")])
                add_quoted(out, value, strlen(value));
            else
                buffer_add_text(out, value);
            buffer_add_byte(out, '\n');
        }
    }
}

static void end_line(struct buffer *out)
{
    if (out->size && out->data[out->size - 1] != '\n')
        buffer_add_byte(out, '\n');
}

/* A header goes with the last of its settings. */
bool config_edit(struct buffer *text, const struct git_files *changes, struct error *error)
{
    OWNED_BUFFER struct buffer old = take(*text);
    OWNED(reader_free) struct config_reader reader = {buffer_text(&old)};
    const char *copied = reader.at;
    size_t header = 0, header_end = 0;
    while (find_item(&reader)) {
        const char *start = reader.at;
        if (!take_item(&reader))
            return error_set(error, "config is damaged");
        bool goes = reader.key.size && git_files_find(changes, reader.key.data);
        while (goes && start > copied && isblank((unsigned char)start[-1]))
            start--;
        buffer_add(text, copied, (goes ? start : reader.at) - copied);
        copied = reader.at;
        if (!reader.key.size) {
            header = text->size - (reader.at - start);
            header_end = text->size;
        } else if (goes) {
            end_line(text);
            struct config_reader ahead = {reader.at};
            bool is_last = !find_item(&ahead) || *ahead.at == '[';
            if (is_last && text->size <= header_end + 1)
                buffer_resize(text, header);
        }
    }
    buffer_add_text(text, copied);
    end_line(text);
    add_settings(text, changes);
    return true;
}

const char *config_get(const struct git_files *settings, const char *key)
{
    const struct git_file *setting = git_files_find(settings, key);
    const char *last = NULL;
    if (setting) {
        value_each (value, setting)
            last = value;
    }
    return last;
}

void config_set(struct git_files *settings, const char *key, const char *value)
{
    git_files_set(settings, key, value, strlen(value) + 1);
}

size_t config_hash_size(const struct git_files *settings)
{
    bool is_long = text_equal(config_get(settings, "extensions.objectformat"), "sha256");
    return is_long ? GIT_SHA256_SIZE : GIT_SHA1_SIZE;
}

void git_add_scrubbed(struct buffer *out, const char *text, size_t size)
{
    const char *end = text + size;
    for (const char *mark; (mark = memmem(text, end - text, "://", 3));) {
        const char *url = mark + 3;
        buffer_add(out, text, url - text);
        text = url + strcspn(url, " \t\n");
        const char *at = memrchr(url, '@', text - url);
        url = at ? at + 1 : url;
        const char *query = memchr(url, '?', text - url);
        buffer_add(out, url, (query ? query : text) - url);
    }
    buffer_add(out, text, end - text);
}

static const char *const given_values[] = {"user.name",
                                           "user.email",
                                           "author.name",
                                           "author.email",
                                           "committer.name",
                                           "committer.email",
                                           "core.autocrlf",
                                           "core.eol",
                                           "core.safecrlf",
                                           "core.filemode",
                                           "core.symlinks",
                                           "core.ignorecase",
                                           "core.quotepath",
                                           "core.abbrev",
                                           "core.whitespace",
                                           "core.commentchar",
                                           "core.sparsecheckout",
                                           "core.sparsecheckoutcone",
                                           "index.sparse",
                                           "core.repositoryformatversion",
                                           "extensions.objectformat",
                                           "extensions.partialclone",
                                           "extensions.worktreeconfig",
                                           "init.defaultbranch",
                                           "branch.autosetupmerge",
                                           "branch.autosetuprebase",
                                           "branch.*.remote",
                                           "branch.*.pushremote",
                                           "branch.*.merge",
                                           "branch.*.rebase",
                                           "remote.*.url",
                                           "remote.*.pushurl",
                                           "remote.*.fetch",
                                           "remote.*.promisor",
                                           "remote.*.partialclonefilter",
                                           "submodule.active",
                                           "submodule.recurse",
                                           "submodule.*.url",
                                           "submodule.*.active",
                                           "submodule.*.branch",
                                           "submodule.*.ignore",
                                           "protocol.file.allow",
                                           "fetch.prune",
                                           "pull.rebase",
                                           "pull.ff",
                                           "push.default",
                                           "push.autosetupremote",
                                           "rebase.autosquash",
                                           "rebase.autostash",
                                           "rebase.updaterefs",
                                           "merge.ff",
                                           "merge.conflictstyle",
                                           "merge.*.name",
                                           "diff.algorithm",
                                           "diff.renames",
                                           "diff.*.binary",
                                           "diff.*.xfuncname",
                                           "status.showuntrackedfiles",
                                           "lfs.url",
                                           "lfs.fetchinclude",
                                           "lfs.fetchexclude",
                                           "lfs.repositoryformatversion",
                                           NULL};
static const char *const given_commands[] = {"filter.*.clean",   "filter.*.smudge",
                                             "filter.*.process", "merge.*.driver",
                                             "diff.*.textconv",  NULL};
/* A command may be given its key, or edit a password out of a file and back in. */
static const char *const telltales[] = {"*pass*", "*secret*", "*token*", "*key*",
                                        "* -k*",  "*sed *",   "*perl *", NULL};

/* Without its filter, a file that is stored encrypted or elsewhere must not be added as it is. */
static void require_filter(const char *key, struct git_files *given)
{
    int stem = (int)(strrchr(key, '.') - key);
    OWNED_MEMORY char *required = text_format("%.*s.required", stem, key);
    OWNED_MEMORY char *smudge = text_format("%.*s.smudge", stem, key);
    config_set(given, required, "true");
    if (!config_get(given, smudge))
        config_set(given, smudge, "cat");
}

void config_give(const struct git_files *settings, struct git_files *given)
{
    list_each (setting, settings) {
        const char *key = setting->path;
        bool is_command = git_matches(given_commands, key, 0);
        if (strstr(key, "://") || !(is_command || git_matches(given_values, key, 0)))
            continue;
        value_each (value, setting) {
            OWNED_BUFFER struct buffer clean = {0};
            git_add_scrubbed(&clean, value, strlen(value));
            bool may_tell = is_command ? git_matches(telltales, value, FNM_CASEFOLD)
                                       : text_ends(key, "url") && strstr(value, "::");
            if (!may_tell)
                add_value(given, key, clean.data);
        }
    }
    list_each (setting, settings) {
        if (git_matches(WORDS("filter.*.clean", "filter.*.process"), setting->path, 0))
            require_filter(setting->path, given);
    }
}

static char *users_file(const char *name)
{
    const char *folder = getenv("XDG_CONFIG_HOME");
    return folder && *folder ? text_format("%s/git/%s", folder, name)
                             : text_format("%s/.config/git/%s", path_home(), name);
}

static char *expand(const char *path, const char *folder)
{
    if (text_starts(path, "~/"))
        return path_join(path_home(), path + 2);
    return *path == '/' ? text_copy(path) : path_join(folder, path);
}

static void note_paths(struct host_config *config, const char *file, const char *key,
                       const char *value, bool trusted)
{
    OWNED_MEMORY char *folder = path_parent(file);
    OWNED_MEMORY char *path = expand(value, "");
    if (*file && !strings_contain(&config->files, file))
        strings_add(&config->files, file);
    if (git_matches(WORDS("include.path", "includeif.*.path"), key, 0))
        strings_add_owned(&config->files, expand(value, folder));
    if (text_equal(key, "core.hookspath") && (trusted || tree_path_is_plain(path)))
        text_replace(&config->hooks, path);
    if (text_equal(key, "core.excludesfile") && trusted)
        text_replace(&config->ignore_file, path);
    if (text_equal(key, "core.attributesfile") && trusted)
        text_replace(&config->attributes_file, path);
}

static char *take_field(char **rest, const char *end)
{
    char *field = *rest;
    *rest += field < end ? strlen(field) + 1 : 0;
    return field;
}

bool host_config_read(struct host_config *config, const struct git_call *call, bool trusted,
                      struct error *error)
{
    OWNED_BUFFER struct buffer list = {0};
    OWNED_GIT_FILES struct git_files all = {0};
    *config = (struct host_config){.ignore_file = users_file("ignore"),
                                   .attributes_file = users_file("attributes")};
    strings_add(&config->files, getenv("GIT_CONFIG_SYSTEM") ?: "/etc/gitconfig");
    strings_add_owned(&config->files,
                      text_copy(getenv("GIT_CONFIG_GLOBAL")) ?: users_file("config"));
    strings_add_owned(&config->files, path_join(path_home(), ".gitconfig"));
    if (!git_run(call, WORDS("config", "--list", "-z", "--show-scope", "--show-origin"), NULL,
                 &list, error))
        return false;
    const char *end = list.data + list.size;
    for (char *rest = list.data; rest < end;) {
        const char *scope = take_field(&rest, end);
        const char *origin = take_field(&rest, end);
        char *value = take_field(&rest, end);
        const char *key = strsep(&value, "\n");
        bool is_own = text_index(WORDS("local", "worktree"), scope) >= 0;
        note_paths(config, text_starts(origin, "file:") ? origin + strlen("file:") : "", key,
                   value ?: "", trusted || !is_own);
        if (!text_equal(scope, "worktree"))
            add_value(&all, key, value ?: "true");
    }
    config_give(&all, &config->given);
    return true;
}

void host_config_free(struct host_config *config)
{
    git_files_free(&config->given);
    free(take(config->hooks));
    free(take(config->ignore_file));
    free(take(config->attributes_file));
    strings_free(&config->files);
}

static bool is_made_of(const char *text, const char *allowed)
{
    return *text && *text != '-' && !text[strspn(text, allowed)];
}

/*
 * Git runs the hooks of a local repository that it pushes to, and any folder that a script wrote
 * could be one. Other schemes than these start a helper.
 */
static bool is_plain_url(const char *url, const struct config_surroundings *surroundings)
{
    OWNED_MEMORY char *worktree = text_ends(url, "/.") ? path_parent(url) : text_copy(url);
    if (strings_contain(surroundings->repositories, worktree))
        return true;
    const char *scheme_end = strstr(url, "://");
    const char *host = scheme_end ? scheme_end + 3 : url;
    bool is_ssh = !scheme_end || text_starts(url, "ssh://");
    if (scheme_end ? !git_matches(WORDS("https://*", "http://*", "git://*", "ssh://*"), url, 0)
                   : url[strcspn(url, ":/")] != ':')
        return false;
    const char *at = strchr(host, '@');
    return is_made_of(host, LETTERS "-._~/:@%+") && !strstr(host, "::") && !strstr(host, ":-") &&
           (!at || (is_ssh && at == host + strcspn(host, "@:/") && at[1] != '-'));
}

static bool is_harmless_value(const char *key, const char *subsection, const char *value,
                              const struct config_surroundings *surroundings)
{
    const char *name = strrchr(key, '.') + 1;
    if (text_equal(name, "url"))
        return is_plain_url(value, surroundings);
    /* Git takes the name of an unknown remote for a path. */
    if (text_equal(name, "remote"))
        return text_equal(value, ".") || strings_contain(surroundings->remotes, value);
    if (text_equal(name, "merge"))
        return text_starts(value, "refs/") && !strchr(value, '\n');
    if (!text_equal(name, "fetch"))
        return text_index(WORDS("true", "false", "merges"), value) >= 0;
    OWNED_MEMORY char *tracking = text_format(":refs/remotes/%s/", subsection);
    const char *colon = strchr(value, ':');
    return strings_contain(surroundings->remotes, subsection) &&
           is_made_of(value, LETTERS "-._/+*:") && colon && colon == strrchr(value, ':') &&
           text_starts(colon, tracking);
}

bool config_is_harmless(const char *key, const struct git_file *change,
                        const struct config_surroundings *surroundings)
{
    if (!git_matches(WORDS("branch.?*.remote", "branch.?*.merge", "branch.?*.rebase",
                           "remote.?*.url", "remote.?*.fetch", "submodule.?*.url",
                           "submodule.?*.active"),
                     key, 0))
        return false;
    const char *start = strchr(key, '.') + 1;
    OWNED_MEMORY char *subsection = text_slice(start, strrchr(key, '.') - start);
    bool is_harmless = *subsection != '-' && tree_path_is_plain(subsection);
    value_each (value, change)
        is_harmless = is_harmless && is_harmless_value(key, subsection, value, surroundings);
    return is_harmless;
}
