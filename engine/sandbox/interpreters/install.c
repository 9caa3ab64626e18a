#include "engine/sandbox/interpreters/install.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"

/* What every sandbox has of the host, or has in a form of its own. */
static const char *const system_folders[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", NULL,
};

/* Package stores, readable by every user by design, whose programs link to one another. */
static const char *const stores[] = {"/nix/store", "/gnu/store", NULL};

/* A folder is an installation prefix if it holds one of these, */
static const char prefix_markers[] =
    "pyvenv.cfg,conda-meta,lib*/{python[23]*,pypy*}/os.py,"
    "include/node/node.h,lib/{node_modules/npm,ruby,perl5/5.*,5.*}";

/* or lies where a version manager keeps them. */
static const char *const managed_prefixes[] = {
    "*/.nvm/versions/node/v[0-9]*",
    "*/.pyenv/versions/*",
    "*/uv/python/*",
    NULL,
};

/* For PREFIX_PARTS where the prefix is the home or ~/.local, whose bin and share hold much else. */
static const char shared_prefix_parts[] =
    "pyvenv.cfg,lib*/{python[23]*,libpython*,node_modules,ruby,perl5}";

void chain_free(struct symlink_chain *chain)
{
    free(chain->end);
    strings_free(&chain->names);
    schema_free_list(&shortcut_schema, &chain->links);
}

bool chain_follow(const char *root, const char *path, struct symlink_chain *chain)
{
    OWNED_PATH_WALK struct path_walk walk = path_walk_start("", path);
    for (enum path_step step; (step = path_walk_next(&walk)) != PATH_END;) {
        if (step == PATH_UP)
            continue;
        if (!*walk.rest)
            strings_add(&chain->names, walk.at.data);
        OWNED_MEMORY char *real = text_format("%s%s", root, walk.at.data);
        char target[PATH_MAX] = "";
        if (readlink(real, target, sizeof(target) - 1) < 0) {
            if (errno != EINVAL)
                return false;
            continue;
        }
        *list_add(&chain->links) = (struct shortcut){text_copy(walk.at.data), text_copy(target)};
        errno = ELOOP;
        if (!path_walk_follow(&walk, target))
            return false;
    }
    chain->end = path_walk_finish(&walk);
    return true;
}

bool install_is_program(const char *root, const char *path)
{
    OWNED_CHAIN struct symlink_chain chain = {0};
    if (*root && !chain_follow(root, path, &chain))
        return false;
    OWNED_MEMORY char *real = text_format("%s%s", root, *root ? chain.end : path);
    struct stat status;
    return stat(real, &status) == 0 && S_ISREG(status.st_mode) && access(real, X_OK) == 0;
}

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

bool install_read_start(const char *path, size_t size, struct buffer *out)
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
    OWNED_MEMORY char *bin = path_parent(program);
    if (!text_ends(bin, "/bin"))
        return NULL;
    OWNED_MEMORY char *prefix = path_parent(bin);
    for (const char *const *place = managed_prefixes; *place; place++)
        if (fnmatch(*place, prefix, 0) == 0)
            return take(prefix);
    OWNED_STRINGS struct strings seen = {0};
    install_match(prefix, prefix_markers, &seen);
    return seen.count ? take(prefix) : NULL;
}

bool install_is_loose_in(const char *folder, const char *program)
{
    OWNED_CHAIN struct symlink_chain chain = {0};
    if (!chain_follow("", program, &chain) || !path_below(folder, chain.names.items[0]))
        return false;
    OWNED_MEMORY char *prefix = prefix_of(chain.names.items[0]);
    return !prefix;
}

bool install_is_shared(const char *prefix)
{
    OWNED_MEMORY char *home = realpath(path_home(), NULL);
    OWNED_MEMORY char *spelled = text_format("%s/.local", path_home());
    OWNED_MEMORY char *local = realpath(spelled, NULL);
    return !*prefix || text_ends(prefix, "/.local") || text_equal(prefix, local) ||
           (home && path_below(prefix, home));
}

bool install_is_provided(const struct exposure *exposure, const char *path)
{
    return install_is_visible(exposure->found, path) ||
           (exposure->workspace && path_below(exposure->workspace, path));
}

void install_copy_links(const struct exposure *exposure, const struct symlink_chain *chain)
{
    list_each (link, &chain->links) {
        bool made = install_is_provided(exposure, link->path);
        list_each (other, &exposure->found->shortcuts)
            made = made || text_equal(other->path, link->path);
        if (!made)
            schema_copy(&shortcut_schema, list_add(&exposure->found->shortcuts), link);
    }
}

void install_expose_path(const struct exposure *exposure, const char *path)
{
    struct strings *exposed = &exposure->found->exposed;
    if (install_is_provided(exposure, path))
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
        OWNED_CHAIN struct symlink_chain chain = {0};
        if (!chain_follow("", *part, &chain))
            continue;
        if (!chain.links.count)
            install_expose_path(exposure, *part);
        install_copy_links(exposure, &chain);
    }
}

bool install_expose_prefix(const struct exposure *exposure, const char *program)
{
    const char *store = enclosing(stores, program);
    if (store)
        install_expose_path(exposure, store);
    if (install_is_provided(exposure, program))
        return true;
    OWNED_MEMORY char *prefix = prefix_of(program);
    if (prefix)
        install_expose_parts(exposure, prefix,
                             install_is_shared(prefix) ? shared_prefix_parts : PREFIX_PARTS);
    return prefix;
}

/* Exposes each installation that the chain passes through. Does it end in one? */
static bool expose_chain(const struct exposure *exposure, const struct symlink_chain *chain)
{
    bool recognised = false;
    list_each (name, &chain->names)
        recognised = install_expose_prefix(exposure, *name);
    install_copy_links(exposure, chain);
    return recognised;
}

void install_expose_venv_base(const struct exposure *exposure, const char *prefix)
{
    OWNED_MEMORY char *path = text_format("%s/pyvenv.cfg", prefix);
    OWNED_BUFFER struct buffer text = {0};
    if (!install_read_start(path, CONFIG_FILE_LIMIT, &text))
        return;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));) {
        if (!text_starts(line, "home = /"))
            continue;
        OWNED_MEMORY char *base = text_format("%s/python3", strchr(line, '/'));
        OWNED_CHAIN struct symlink_chain chain = {0};
        if (chain_follow("", base, &chain))
            expose_chain(exposure, &chain);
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
        OWNED_MEMORY char *marker = text_format("%s/%s", prefix, kinds[i][0]);
        OWNED_MEMORY char *name = text_format("%s=", kinds[i][1]);
        bool wanted = access(marker, F_OK) == 0;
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
           install_read_start(path, SELFMAG, &start) && text_equal(buffer_text(&start), ELFMAG);
}

bool install_expose(const struct exposure *exposure, const char *program, bool named,
                    struct error *error)
{
    OWNED_CHAIN struct symlink_chain chain = {0};
    if (!chain_follow("", program, &chain) || !chain.names.count)
        return error_system(error, "cannot follow %s", program);
    if (!expose_chain(exposure, &chain) && !named && !is_bare_interpreter(chain.end))
        return error_set(error, "%s belongs to no kind of installation that signoff knows",
                         program);
    install_expose_path(exposure, chain.end);
    const char *first = chain.names.items[0];
    OWNED_MEMORY char *prefix = enclosing(system_folders, first) ? NULL : prefix_of(first);
    if (prefix) {
        install_expose_venv_base(exposure, prefix);
        activate(prefix, &exposure->found->environment);
    }
    return true;
}

static char *manager_root(const char *shim)
{
    OWNED_MEMORY char *shims = path_parent(shim);
    return text_ends(shims, "/shims") ? path_parent(shims) : NULL;
}

bool install_is_shim(const char *program)
{
    OWNED_MEMORY char *root = manager_root(program);
    OWNED_MEMORY char *versions = root ? text_format("%s/versions/", root) : NULL;
    return versions && access(versions, R_OK) == 0;
}

/* Adds the first word of each part of the text, less comments. */
static void add_versions(struct strings *versions, const char *text, const char *separators)
{
    OWNED_MEMORY char *copy = text_copy(text);
    for (char *rest = copy, *part; (part = strsep(&rest, separators));) {
        part += strspn(part, " \t");
        part[strcspn(part, " \t")] = '\0';
        if (*part && *part != '#')
            strings_add(versions, part);
    }
}

static bool read_versions(const char *folder, const char *name, struct strings *versions)
{
    OWNED_MEMORY char *path = text_format("%s/%s", folder, name);
    OWNED_BUFFER struct buffer text = {0};
    if (install_read_start(path, CONFIG_FILE_LIMIT, &text))
        add_versions(versions, buffer_text(&text), "\r\n");
    return versions->count > 0;
}

/* The variable, else the nearest version file, else the manager's own. */
static void choose_versions(const struct version_manager *manager, const char *root,
                            const char *folder, struct strings *versions)
{
    add_versions(versions, getenv(manager->variable) ?: "", ":");
    OWNED_MEMORY char *place = text_copy(folder);
    while (!versions->count && !read_versions(place, manager->file, versions) && *place) {
        OWNED_MEMORY char *child = place;
        place = path_parent(child);
    }
    if (!versions->count)
        read_versions(root, "version", versions);
}

char *install_find_version(const char *versions, const char *wanted)
{
    OWNED_FD int folder = open(versions, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    if (!tree_path_is_plain(wanted) || !folder_list(folder, &names, &ignored))
        return NULL;
    if (faccessat(folder, wanted, F_OK, 0) == 0)
        return text_copy(wanted);
    const char *newest = NULL;
    list_each (name, &names) {
        const char *more = text_starts(*name, wanted) ? *name + strlen(wanted) : "";
        bool release = more[0] == '.' && !more[strspn(more, ".0123456789")];
        if (release && (!newest || strverscmp(*name, newest) > 0))
            newest = *name;
    }
    return text_copy(newest);
}

bool install_resolve_shim(const struct version_manager *manager, const char *shim,
                          const char *folder, char **program, struct error *error)
{
    OWNED_MEMORY char *root = manager_root(shim);
    OWNED_MEMORY char *installed = text_format("%s/versions", root);
    OWNED_STRINGS struct strings versions = {0};
    choose_versions(manager, root, folder, &versions);
    *program = NULL;
    list_each (wanted, &versions) {
        if (text_equal(*wanted, "system"))
            break;
        OWNED_MEMORY char *version = install_find_version(installed, *wanted);
        if (!version)
            return error_set(error, "%s would run version %s, which is not installed", shim,
                             *wanted);
        OWNED_MEMORY char *path = text_format("%s/%s/bin/%s", installed, version, path_name(shim));
        if (install_is_program("", path)) {
            *program = take(path);
            break;
        }
    }
    return true;
}

void install_add_wrapper(struct interpreters *found, const char *folder, const char *name,
                         const char *preamble, const char *program)
{
    OWNED_BUFFER struct buffer script = {0};
    buffer_format(&script, "#!/bin/sh\n%sexec ", preamble);
    text_add_quoted(&script, program);
    buffer_add_text(&script, " \"$@\"\n");
    *list_add(&found->shortcuts) = (struct shortcut){
        .path = text_format("%s/%s", folder, name),
        .script = buffer_take(&script),
    };
}
