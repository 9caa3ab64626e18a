/* Paths, judged by their spelling against the workspace and the script's current folder. */
#include <limits.h>

#include "engine/base/file.h"
#include "engine/scan/match/fragment.h"
#include "engine/scan/source/syntax.h"

/* What follows one of the spellings at the start of a path, or NULL. */
static const char *after_any(const char *path, const char *const *spellings)
{
    for (; *spellings; spellings++) {
        const char *rest = text_starts(path, *spellings) ? path + strlen(*spellings) : NULL;
        if (rest && (!*rest || *rest == '/'))
            return rest;
    }
    return NULL;
}

static const char *after_home(const char *path)
{
    static const char *const spellings[] = {"$HOME", "${HOME}", "$ENV{HOME}", NULL};
    if (text_starts(path, "${HOME__") ||
        (path[0] == '~' && (!path[1] || is_word(path[1]) || path[1] == '/')))
        return strchrnul(path, '/');
    return after_any(path, spellings);
}

static const char *after_current_folder(const char *path)
{
    static const char *const spellings[] = {"$PWD", "${PWD}", "$(pwd)", "$(pwd_-P)", "~+", NULL};
    return after_any(path, spellings);
}

/* The first `fixed` bytes of the path are a root, or climbs, which ".." does not undo. */
struct route {
    struct buffer path;
    size_t fixed;
};

static void climb(struct route *route)
{
    struct buffer *path = &route->path;
    if (path->size > route->fixed) {
        const char *slash = memrchr(path->data + route->fixed, '/', path->size - route->fixed);
        buffer_resize(path, slash ? (size_t)(slash - path->data) : route->fixed);
    } else if (!text_equal(buffer_text(path), "/")) {
        buffer_add_text(path, path->size ? "/.." : "..");
        route->fixed = path->size;
    }
}

static void follow(struct route *route, const char *path)
{
    for (size_t size = 0; *path; path += size + (path[size] == '/')) {
        size = strchrnul(path, '/') - path;
        if (words_have("..", path, size)) {
            climb(route);
        } else if (size && !words_have(".", path, size)) {
            if (route->path.size && route->path.data[route->path.size - 1] != '/')
                buffer_add_byte(&route->path, '/');
            buffer_add(&route->path, path, size);
        }
    }
}

static void start_route(struct route *route, const char *path)
{
    const char *rest = after_home(path);
    if (rest || path[0] == '/')
        buffer_add_text(&route->path, rest ? "~" : "/");
    route->fixed = route->path.size;
    follow(route, rest ? rest : path);
}

/* The part of the route inside the workspace, also where it climbs out and comes back; or NULL. */
static char *inside_workspace(const char *workspace, const char *path)
{
    struct route whole = {0};
    if (path[0] != '/')
        start_route(&whole, workspace);
    follow(&whole, path[0] == '/' ? "" : path);
    const char *below = path_below(workspace, path[0] == '/' ? path : buffer_text(&whole.path));
    char *inside = below ? text_copy(*below ? below : ".") : NULL;
    buffer_free(&whole.path);
    return inside;
}

char *path_resolve(const char *workspace, const char *folder, const char *path)
{
    const char *relative = after_current_folder(path);
    bool rooted = !relative && (path[0] == '/' || after_home(path));
    if (!relative && !rooted && path[0] == '$')
        return text_copy(path);
    struct route route = {0};
    start_route(&route, rooted ? path : folder);
    follow(&route, rooted ? "" : relative ? relative : path);
    const char *text = buffer_text(&route.path);
    /* A file that is merely named "~" is in the workspace. */
    char *resolved = !rooted && folder[0] != '~' && after_home(text) ? text_format("./%s", text)
                                                                     : NULL;
    if (workspace && (text[0] == '/' || text_starts(text, "..")))
        resolved = inside_workspace(workspace, text);
    resolved = resolved ? resolved : text_copy(*text ? text : ".");
    buffer_free(&route.path);
    return resolved;
}

static bool is_outside(const char *resolved)
{
    return is_one_of(resolved[0], "/~$") || path_below("..", resolved);
}

void unit_offer_path(const struct unit *unit, const char *path, struct span where)
{
    const struct scanner *scanner = unit->scanner;
    if (!*path || !unit_has_time(unit, where.start))
        return;
    /* The move to a folder outside has its flag; each word after it needs none. */
    bool plain = is_outside(scanner->folder) && !strstr(path, "..");
    const char *folder = plain ? "." : scanner->folder;

    OWNED_MEMORY char *resolved = path_resolve(scanner->input->workspace, folder, path);
    unit_offer(unit, CONTEXT_PATH, resolved, strlen(resolved), where);
}

bool unit_offer_unseen(const struct unit *unit, const char *path, struct span where)
{
    const struct scan_input *input = unit->scanner->input;
    if (!input->is_unseen || !*path || strlen(path) >= PATH_MAX ||
        !unit_has_time(unit, where.start))
        return false;
    OWNED_MEMORY char *resolved = path_resolve(input->workspace, unit->scanner->folder, path);
    if (is_outside(resolved) || text_equal(resolved, ".") ||
        !input->is_unseen(input->context, resolved))
        return false;
    unit_offer(unit, CONTEXT_UNSEEN, resolved, strlen(resolved), where);
    return true;
}

static bool offer_module_files(const struct unit *unit, const struct syntax *syntax,
                               const char *stem, struct span where)
{
    for (const char *const *ending = syntax->module_endings; *ending; ending++) {
        OWNED_MEMORY char *path = text_format("%s%s", stem, *ending);
        if (unit_offer_unseen(unit, path, where))
            return true;
    }
    return false;
}

static void offer_module_path(const struct unit *unit, const struct syntax *syntax,
                              const char *name, struct span where)
{
    struct scanner *scanner = unit->scanner;
    const char *location = unit->depth ? NULL : scanner->input->location;
    char *current = scanner->folder;
    OWNED_MEMORY char *own = location ? path_resolve(NULL, ".", location) : NULL;
    scanner->folder = own ? own : current;
    if (is_one_of(name[0], "./~"))
        unit_offer_path(unit, name, where);
    if (!syntax->relative_modules || is_one_of(name[0], "./"))
        offer_module_files(unit, syntax, name, where);
    scanner->folder = current;
}

void unit_offer_module(const struct unit *unit, enum language language, const char *name,
                       struct span where)
{
    const struct syntax *syntax = syntax_of(language);
    if (language == unit->language)
        unit_offer(unit, CONTEXT_IMPORT, name, strlen(name), where);
    if (!syntax->dotted_modules) {
        offer_module_path(unit, syntax, name, where);
        return;
    }
    /* Importing a.b runs a as well. */
    OWNED_MEMORY char *stem = text_copy(name + strspn(name, "."));
    for (char *end = stem; *end && unit->scanner->input->is_unseen; *end++ = '/') {
        end = strchrnul(end, '.');
        bool last = !take(*end);
        if (offer_module_files(unit, syntax, stem, where) || last)
            return;
    }
}
