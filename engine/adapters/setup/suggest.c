#include "engine/adapters/setup/suggest.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/sandbox/interpreters/toolchain.h"
#include "engine/workspace/git/repositories.h"

enum { IGNORE_FILE_LIMIT = 1 << 20 };

static const struct project_kind {
    const char *const *markers;    /* globs for names at the project's top */
    const char *const *scratch;    /* names that only tools use */
    const char *const *outputs;    /* folders at the top that could also hold someone's source */
    const char *const *toolchains; /* if they are installed under the home */
} kinds[] = {
    {WORDS("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "Pipfile", "*.py"),
     WORDS(".venv", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox",
           "*.egg-info", ".coverage"),
     WORDS("venv", "build", "dist"), WORDS("uv", "conda")},
    {WORDS("package.json"), WORDS("node_modules", ".next", ".parcel-cache", ".eslintcache"),
     WORDS("build", "dist", "coverage"), WORDS("node")},
    {WORDS("Makefile", "CMakeLists.txt", "meson.build", "configure.ac", "*.c", "*.cpp"),
     WORDS("*.o"), WORDS("build")},
    {WORDS("Cargo.toml"), NULL, WORDS("target"), WORDS("rust")},
    {WORDS("go.mod"), NULL, NULL, WORDS("go")},
    {WORDS("pom.xml", "build.gradle*"), WORDS(".gradle"), WORDS("target", "build"),
     WORDS("sdkman")},
};

struct project {
    struct strings names; /* at its top */
    struct buffer ignored;
    struct index_file tracked;
    struct strings toolchains;
    struct strings *omissions;
};

static bool has_marker(const struct project *project, const struct project_kind *kind)
{
    for (const char *const *marker = kind->markers; *marker; marker++) {
        list_each (name, &project->names) {
            if (fnmatch(*marker, *name, 0) == 0)
                return true;
        }
    }
    return false;
}

/* Writes to scratch are not kept, so a folder counts only where git ignores it. */
static bool is_ignored(const struct project *project, const char *folder)
{
    OWNED_MEMORY char *lines = text_copy(buffer_text(&project->ignored));
    for (char *rest = lines, *line; (line = strsep(&rest, "\r\n"));) {
        line[strcspn(line, " ")] = '\0';
        line += text_starts(line, "**/") ? strlen("**/") : *line == '/';
        if (text_index(WORDS("", "*", "**"), path_below(folder, line) ?: "-") >= 0)
            return true;
    }
    return false;
}

static void add_once(json_t *settings, const char *key, const char *item)
{
    json_t *list = json_object_get(settings, key);
    if (!list)
        json_object_set_new(settings, key, list = json_array());
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (text_equal(json_string_value(json_array_get(list, i)), item))
            return;
    }
    json_array_append_new(list, json_string(item));
}

/* An edit to a tracked file there would stay in the draft. */
static void add_scratch(const struct project *project, const char *glob, json_t *settings)
{
    list_each (entry, &project->tracked) {
        if (globs_match(&(struct strings){(char **)&glob, 1}, entry->path)) {
            OWNED_MEMORY char *line = text_format("%s is not scratch, as Git tracks %s", glob,
                                                  entry->path);
            if (!strings_contain(project->omissions, line))
                strings_add(project->omissions, line);
            return;
        }
    }
    add_once(settings, "scratch", glob);
}

static void add_git(struct project *project, const char *workspace, json_t *settings)
{
    struct error why;
    if (repositories_check(workspace, &project->tracked, &why))
        json_object_set_new(settings, "git", json_true());
    else if (strings_contain(&project->names, ".git"))
        strings_add_owned(project->omissions, text_format("git stays off: %s", why.text));
}

static void add_kind(const struct project *project, const struct project_kind *kind,
                     json_t *settings)
{
    for (const char *const *glob = kind->scratch; glob && *glob; glob++)
        add_scratch(project, *glob, settings);
    for (const char *const *folder = kind->outputs; folder && *folder; folder++) {
        OWNED_MEMORY char *at_top = text_format("/%s", *folder);
        if (is_ignored(project, *folder))
            add_scratch(project, at_top, settings);
    }
    list_each (name, &project->toolchains) {
        if (text_index(kind->toolchains, *name) >= 0)
            add_once(settings, "toolchain", *name);
    }
}

json_t *suggest_settings(const char *workspace, struct strings *omissions)
{
    struct project project = {.omissions = omissions};
    struct error ignored;
    OWNED_FD int top = open(workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    folder_list(top, &project.names, &ignored);
    file_read(top, ".gitignore", IGNORE_FILE_LIMIT, &project.ignored, &ignored);
    toolchains_detect(&project.toolchains);

    json_t *settings = json_pack("{s:b}", "sessions", true);
    add_git(&project, workspace, settings);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (has_marker(&project, &kinds[i]))
            add_kind(&project, &kinds[i], settings);
    }
    strings_free(&project.names);
    strings_free(&project.toolchains);
    index_file_free(&project.tracked);
    buffer_free(&project.ignored);
    return settings;
}
