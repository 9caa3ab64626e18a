#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/sandbox/interpreters/install.h"

enum { VERSION_FILE_LIMIT = 64 * 1024 };

static char *manager_root(const char *shim)
{
    OWNED_MEMORY char *shims = trail_parent(shim);
    return text_ends(shims, "/shims") ? trail_parent(shims) : NULL;
}

static int open_versions(const char *root)
{
    OWNED_MEMORY char *path = text_format("%s/versions", root);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool shim_is_managed(const char *program)
{
    OWNED_MEMORY char *root = manager_root(program);
    OWNED_FD int versions = root ? open_versions(root) : -1;
    return versions >= 0;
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
    if (install_read(path, VERSION_FILE_LIMIT, &text))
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
        place = trail_parent(child);
    }
    if (!versions->count)
        read_versions(root, "version", versions);
}

/* "3.12" stands for the newest release of 3.12. The name may come from the workspace. */
static char *installed_version(const char *root, const char *wanted)
{
    OWNED_FD int folder = open_versions(root);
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

bool shim_resolve(const struct version_manager *manager, const char *shim, const char *folder,
                  char **program, struct error *error)
{
    OWNED_MEMORY char *root = manager_root(shim);
    OWNED_STRINGS struct strings versions = {0};
    choose_versions(manager, root, folder, &versions);
    *program = NULL;
    list_each (wanted, &versions) {
        if (text_equal(*wanted, "system"))
            break;
        OWNED_MEMORY char *version = installed_version(root, *wanted);
        if (!version)
            return error_set(error, "%s would run version %s, which is not installed", shim,
                             *wanted);
        OWNED_MEMORY char *path = text_format("%s/versions/%s/bin/%s", root, version,
                                              path_name(shim));
        if (trail_is_program("", path)) {
            *program = take(path);
            break;
        }
    }
    return true;
}
