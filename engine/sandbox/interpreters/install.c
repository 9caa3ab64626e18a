#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/sandbox/interpreters/install.h"

enum { VENV_FILE_LIMIT = 64 * 1024 };

/* What every sandbox has of the host, or has in a form of its own. */
static const char *const system_folders[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", NULL,
};

/* Package stores, readable by every user by design, whose programs link to one another. */
static const char *const stores[] = {"/nix/store", "/gnu/store", NULL};

/* A folder is an installation prefix if it holds one of these, */
static const char landmarks[] = "pyvenv.cfg,conda-meta,lib*/{python[23]*,pypy*}/os.py,"
                                "include/node/node.h,lib/{node_modules/npm,ruby,perl5/5.*,5.*}";

/* or lies where a version manager keeps them. */
static const char *const managed_places[] = {
    "*/.nvm/versions/node/v[0-9]*",
    "*/.pyenv/versions/*",
    "*/uv/python/*",
    NULL,
};

/* For PREFIX_PARTS where the prefix is the home or ~/.local, whose bin and share hold much else. */
static const char shared_prefix_parts[] =
    "pyvenv.cfg,lib*/{python[23]*,libpython*,node_modules,ruby,perl5}";

static const char *enclosing(const char *const *folders, const char *path)
{
    for (; folders && *folders; folders++)
        if (path_below(*folders, path))
            return *folders;
    return NULL;
}

bool install_is_visible(const struct interpreters *found, const char *path)
{
    return enclosing(system_folders, path) ||
           enclosing((const char *const *)found->exposed.items, path);
}

bool install_read(const char *path, size_t size, struct buffer *out)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    OWNED_FD int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = file < 0 ? -1 : read(file, buffer_reserve(out, size), size);
    buffer_resize(out, got > 0 ? (size_t)got : 0);
    return got >= 0;
}

void install_match(const char *prefix, const char *patterns, struct strings *paths)
{
    OWNED_BUFFER struct buffer pattern = {0};
    for (const char *at = prefix; *at; at++)
        buffer_format(&pattern, strchr("*?[{},\\", *at) ? "\\%c" : "%c", *at);
    buffer_format(&pattern, "/{%s}", patterns);
    glob_t matches = {0};
    glob(pattern.data, GLOB_BRACE, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        strings_add(paths, matches.gl_pathv[i]);
    globfree(&matches);
}

/* The installation that has the program in its bin folder, or NULL. */
static char *prefix_of(const char *program)
{
    OWNED_MEMORY char *bin = trail_parent(program);
    if (!text_ends(bin, "/bin"))
        return NULL;
    OWNED_MEMORY char *prefix = trail_parent(bin);
    for (const char *const *place = managed_places; *place; place++)
        if (fnmatch(*place, prefix, 0) == 0)
            return take(prefix);
    OWNED_STRINGS struct strings seen = {0};
    install_match(prefix, landmarks, &seen);
    return seen.count ? take(prefix) : NULL;
}

bool install_is_recognised(const char *program)
{
    OWNED_MEMORY char *prefix = prefix_of(program);
    return prefix != NULL;
}

static bool is_shared(const char *prefix)
{
    OWNED_MEMORY char *home = realpath(path_home(), NULL);
    OWNED_MEMORY char *spelled = text_format("%s/.local", path_home());
    OWNED_MEMORY char *local = realpath(spelled, NULL);
    return !*prefix || text_ends(prefix, "/.local") || text_equal(prefix, local) ||
           (home && path_below(prefix, home));
}

static bool is_there(const struct exposure *exposure, const char *path)
{
    return install_is_visible(exposure->found, path) ||
           (exposure->workspace && path_below(exposure->workspace, path));
}

static void copy_links(const struct exposure *exposure, const struct trail *trail)
{
    list_each (link, &trail->links) {
        bool made = is_there(exposure, link->path);
        list_each (other, &exposure->found->shortcuts)
            made = made || text_equal(other->path, link->path);
        if (!made)
            schema_copy(&shortcut_schema, list_add(&exposure->found->shortcuts), link);
    }
}

static void expose(const struct exposure *exposure, const char *path)
{
    struct strings *exposed = &exposure->found->exposed;
    if (is_there(exposure, path))
        return;
    for (size_t i = exposed->count; i-- > 0;)
        if (path_below(path, exposed->items[i])) {
            free(exposed->items[i]);
            list_remove(exposed, i);
        }
    strings_add(exposed, path);
}

void install_expose_parts(const struct exposure *exposure, const char *prefix, const char *patterns)
{
    OWNED_STRINGS struct strings parts = {0};
    install_match(prefix, patterns, &parts);
    list_each (part, &parts) {
        OWNED_TRAIL struct trail trail = {0};
        if (!trail_follow("", *part, &trail))
            continue;
        if (!trail.links.count)
            expose(exposure, *part);
        copy_links(exposure, &trail);
    }
}

/* Exposes each installation that the trail passes through. Does it end in one? */
static bool expose_trail(const struct exposure *exposure, const struct trail *trail)
{
    bool recognised = false;
    list_each (name, &trail->names) {
        const char *store = enclosing(stores, *name);
        OWNED_MEMORY char *prefix = store || is_there(exposure, *name) ? NULL : prefix_of(*name);
        if (store)
            expose(exposure, store);
        if (prefix)
            install_expose_parts(exposure, prefix,
                                 is_shared(prefix) ? shared_prefix_parts : PREFIX_PARTS);
        recognised = prefix || is_there(exposure, *name);
    }
    copy_links(exposure, trail);
    return recognised;
}

/* A venv made with --copies has no link to its Python, only "home = FOLDER" in pyvenv.cfg. */
static void expose_venv_base(const struct exposure *exposure, const char *prefix)
{
    OWNED_MEMORY char *path = text_format("%s/pyvenv.cfg", prefix);
    OWNED_BUFFER struct buffer text = {0};
    if (!install_read(path, VENV_FILE_LIMIT, &text))
        return;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));) {
        if (!text_starts(line, "home = /"))
            continue;
        OWNED_MEMORY char *base = text_format("%s/python3", strchr(line, '/'));
        OWNED_TRAIL struct trail trail = {0};
        if (trail_follow("", base, &trail))
            expose_trail(exposure, &trail);
    }
}

/* What activating the environment would set. */
static void activate(const char *prefix, struct strings *environment)
{
    static const char *const kinds[][2] = {
        {"pyvenv.cfg", "VIRTUAL_ENV"},
        {"conda-meta", "CONDA_PREFIX"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        OWNED_MEMORY char *landmark = text_format("%s/%s", prefix, kinds[i][0]);
        OWNED_MEMORY char *name = text_format("%s=", kinds[i][1]);
        bool wanted = access(landmark, F_OK) == 0;
        list_each (variable, environment)
            wanted = wanted && !text_starts(*variable, name);
        if (wanted)
            strings_add_owned(environment, text_format("%s%s", name, prefix));
    }
}

/* The interpreter itself, as opposed to a wrapper or a version manager's launcher. */
static bool is_bare_interpreter(const char *path)
{
    OWNED_BUFFER struct buffer start = {0};
    return language_from_name(path_name(path)) != LANGUAGE_UNKNOWN &&
           install_read(path, SELFMAG, &start) && text_equal(buffer_text(&start), ELFMAG);
}

bool install_expose(const struct exposure *exposure, const char *program, bool named,
                    struct error *error)
{
    OWNED_TRAIL struct trail trail = {0};
    if (!trail_follow("", program, &trail) || !trail.names.count)
        return error_system(error, "cannot follow %s", program);
    if (!expose_trail(exposure, &trail) && !named && !is_bare_interpreter(trail.end))
        return error_set(error, "%s belongs to no kind of installation that signoff knows",
                         program);
    expose(exposure, trail.end);
    const char *first = trail.names.items[0];
    OWNED_MEMORY char *prefix = enclosing(system_folders, first) ? NULL : prefix_of(first);
    if (prefix) {
        expose_venv_base(exposure, prefix);
        activate(prefix, &exposure->found->environment);
    }
    return true;
}
