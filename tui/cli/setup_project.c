#include "tui/cli/setup_project.h"

#include <fcntl.h>
#include <string.h>

#include "engine/adapters/setup/suggest.h"
#include "engine/base/file.h"
#include "engine/settings/settings.h"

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

void setup_project(struct config_files *configs, struct strings *lines)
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
