#include "engine/sandbox/interpreters/shims.h"

#include <string.h>

#include "engine/base/path.h"
#include "engine/sandbox/interpreters/install.h"

/* In each folder from the nearest up, and then in the home folder; the first to name a tool wins.
 */
#define VERSION_FILES "{,.}mise.local.toml,{,.}mise.toml,.config/mise{,/config}.toml,.tool-versions"

static void add_lines(const char *folder, struct strings *lines)
{
    OWNED_STRINGS struct strings files = {0};
    install_match(folder, VERSION_FILES, &files);
    list_each (file, &files) {
        OWNED_BUFFER struct buffer text = {0};
        install_read_start(*file, CONFIG_FILE_LIMIT, &text);
        for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));)
            strings_add(lines, line);
    }
}

static void read_choices(const char *here, struct strings *lines)
{
    OWNED_MEMORY char *place = text_copy(here);
    while (*place) {
        add_lines(place, lines);
        OWNED_MEMORY char *child = place;
        place = path_parent(child);
    }
    add_lines(path_home(), lines);
}

/* mise keeps "npm:prettier" in npm-prettier, and knows two of asdf's tools by other names. */
static bool names_tool(char *word, const char *tool)
{
    for (char *at = word; (at = strpbrk(at, ":/"));)
        *at = '-';
    return text_equal(word, tool) || (text_equal(word, "nodejs") && text_equal(tool, "node")) ||
           (text_equal(word, "golang") && text_equal(tool, "go"));
}

/* From `node 22`, `node = "22"`, `node = ["22", "20"]` or `node = { version = "22" }`. */
static char *chosen_version(const struct strings *lines, const char *tool)
{
    static const char separators[] = " \t=\"'[]{},";
    list_each (line, lines) {
        OWNED_MEMORY char *copy = text_copy(*line);
        char *rest;
        char *word = strtok_r(copy, separators, &rest);
        if (!word || !names_tool(word, tool))
            continue;
        word = strtok_r(NULL, separators, &rest);
        return text_copy(text_equal(word, "version") ? strtok_r(NULL, separators, &rest) : word);
    }
    return NULL;
}

/* An archive has its programs at the top or in bin, perhaps below one more folder. */
static void add_program_folder(const char *version, const char *shims, struct strings *folders)
{
    OWNED_STRINGS struct strings files = {0};
    for (const char *const *place = WORDS("bin/*", "*", "*/bin/*", "*/*"); *place; place++) {
        strings_free(&files);
        install_match(version, *place, &files);
        list_each (file, &files) {
            OWNED_MEMORY char *shim = text_format("%s/%s", shims, path_name(*file));
            if (access(shim, F_OK) == 0 && install_is_program("", *file)) {
                strings_add_owned(folders, path_parent(*file));
                return;
            }
        }
    }
}

static void add_chosen(const struct strings *tools, const char *shims, const char *here,
                       struct strings *folders)
{
    OWNED_STRINGS struct strings lines = {0};
    read_choices(here, &lines);
    list_each (tool, tools) {
        OWNED_MEMORY char *wanted = chosen_version(&lines, path_name(*tool));
        OWNED_MEMORY char *name = wanted ? install_find_version(*tool, wanted) : NULL;
        OWNED_MEMORY char *version = name ? text_format("%s/%s", *tool, name) : NULL;
        if (version && !strchr(name, '/'))
            add_program_folder(version, shims, folders);
    }
}

void shims_resolve(const char *folder, const char *here, struct strings *folders)
{
    OWNED_MEMORY char *root = path_parent(folder);
    OWNED_STRINGS struct strings tools = {0};
    OWNED_MEMORY char *sample = text_format("%s/program", folder);
    if (text_ends(folder, "/shims"))
        install_match(root, "installs/*", &tools);
    if (tools.count > 0)
        add_chosen(&tools, folder, here, folders);
    else if (!install_is_shim(sample) && !text_ends(folder, "/.volta/bin"))
        strings_add(folders, folder);
}
