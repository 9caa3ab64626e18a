/* The rules are those of gitignore(5). */
#include "engine/workspace/git/ignores.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/base/map.h"
#include "engine/workspace/git/config.h"
#include "engine/workspace/git/locate.h"

enum { LIST_LIMIT = 1 << 20 };

struct ignore_rule {
    char *glob;
    bool negates;
    bool only_folders;
};

struct ignore_folder {
    char *path; /* from the top */
    const struct ignore_folder *parent;
    struct ignore_folder *top; /* of its repository */
    struct {
        struct ignore_rule *items;
        size_t count;
    } rules; /* the last that matches decides */
    bool is_excluded;

    /* For a top. */
    struct git_location location;
    struct index_file tracked;
    struct git_sources index; /* empty until it is needed */
};

struct git_ignores {
    char *top;
    char *workspace;
    struct map folders;
    struct {
        struct ignore_folder **items;
        size_t count;
    } tops;
    struct git_sources sources;
    bool has_new_file;
};

struct git_ignores *git_ignores_open(const char *workspace)
{
    struct git_ignores *ignores = NEW(struct git_ignores);
    ignores->top = git_find_top(workspace);
    ignores->workspace = text_copy(workspace);
    return ignores;
}

static void folder_free(void *value, UNUSED void *context)
{
    struct ignore_folder *folder = value;
    list_each (rule, &folder->rules)
        free(rule->glob);
    free(folder->rules.items);
    git_location_free(&folder->location);
    index_file_free(&folder->tracked);
    git_files_free(&folder->index.stamps);
    free(folder->path);
    free(folder);
}

static void forget(struct git_ignores *ignores)
{
    map_each(&ignores->folders, folder_free, NULL);
    map_free(&ignores->folders);
    free((void *)take(ignores->tops).items);
    git_files_free(&ignores->sources.stamps);
}

static void add_rule(struct ignore_folder *folder, const char *line)
{
    size_t length = strcspn(line, "\r");
    while (length > 0 && line[length - 1] == ' ' && !(length > 1 && line[length - 2] == '\\'))
        length--;
    struct ignore_rule rule = {.negates = *line == '!',
                               .only_folders = length && line[length - 1] == '/'};
    if (*line == '#' || length <= (size_t)rule.negates + rule.only_folders)
        return;
    OWNED_MEMORY char *glob = text_slice(line + rule.negates,
                                         length - rule.negates - rule.only_folders);
    rule.glob = text_format("%s%s", glob, text_ends(glob, "/**") ? "/*" : "");
    *list_add(&folder->rules) = rule;
}

static bool add_rules(struct ignore_folder *folder, const char *path, int options)
{
    OWNED_BUFFER struct buffer text = {0};
    struct error unreadable;
    struct stat status;
    if (fstatat(AT_FDCWD, path, &status, options) < 0 || !S_ISREG(status.st_mode) ||
        !file_read(AT_FDCWD, path, LIST_LIMIT, &text, &unreadable))
        return false;
    char *rest = text.data +
                 (text_starts(text.data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    for (const char *line; (line = strsep(&rest, "\n"));)
        add_rule(folder, line);
    return true;
}

static void add_repository_rules(struct git_ignores *ignores, struct ignore_folder *top)
{
    OWNED(host_config_free) struct host_config config = {0};
    struct error ignored;
    OWNED_MEMORY char *program = git_find_program(ignores->workspace, &ignored);
    OWNED_MEMORY char *exclude = path_join(top->location.common, "info/exclude");
    if (program &&
        host_config_read(&config, &(struct git_call){program, top->location.common}, !top->parent,
                         &ignored) &&
        *config.ignore_file == '/') {
        git_sources_add(&ignores->sources, config.ignore_file);
        add_rules(top, config.ignore_file, 0);
    }
    list_each (file, &config.files)
        git_sources_add(&ignores->sources, *file);
    git_sources_add(&ignores->sources, exclude);
    add_rules(top, exclude, 0);
}

static const char *from_folder(const struct ignore_folder *folder, const char *path)
{
    return *folder->path ? path_below(folder->path, path) : path;
}

static bool is_excluded(const struct ignore_folder *parent, const char *path, bool is_folder)
{
    if (parent->is_excluded)
        return true;
    for (const struct ignore_folder *folder = parent;; folder = folder->parent) {
        for (size_t i = folder->rules.count; i-- > 0;) {
            struct ignore_rule *rule = &folder->rules.items[i];
            if ((is_folder || !rule->only_folders) &&
                globs_match_exactly(&(struct strings){&rule->glob, 1}, from_folder(folder, path)))
                return !rule->negates;
        }
        if (folder == folder->top)
            return false;
    }
}

/* Nothing in an excluded folder is read. */
static struct ignore_folder *add_folder(struct git_ignores *ignores,
                                        const struct ignore_folder *parent, const char *path)
{
    struct ignore_folder *folder = NEW(struct ignore_folder);
    OWNED_MEMORY char *link = text_format("%s/%s%s.git", ignores->top, path, parent ? "/" : "");
    OWNED_MEMORY char *list = text_format("%signore", link);
    *folder = (struct ignore_folder){text_copy(path), parent, parent ? parent->top : folder,
                                     .is_excluded = parent && is_excluded(parent, path, true)};
    map_set(&ignores->folders, path, folder);
    if (folder->is_excluded)
        return folder;
    if (access(link, F_OK) == 0 && git_locate(link, &folder->location)) {
        folder->top = folder;
        *list_add(&ignores->tops) = folder;
        add_repository_rules(ignores, folder);
    } else {
        git_location_free(&folder->location);
    }
    bool is_above = !path_below(ignores->workspace, list);
    if (add_rules(folder, list, AT_SYMLINK_NOFOLLOW) || is_above)
        git_sources_add(&ignores->sources, list);
    return folder;
}

static struct ignore_folder *folder_of(struct git_ignores *ignores, const char *path)
{
    OWNED_MEMORY char *above = path_parent(path);
    struct ignore_folder *folder = map_get(&ignores->folders, above);
    if (folder)
        return folder;
    folder = map_get(&ignores->folders, "") ?: add_folder(ignores, NULL, "");
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        OWNED_MEMORY char *next = text_slice(path, slash - path);
        folder = map_get(&ignores->folders, next) ?: add_folder(ignores, folder, next);
    }
    return folder;
}

static void read_index(struct ignore_folder *top)
{
    struct error unreadable;
    OWNED_MEMORY char *index = text_format("%s/%sindex", top->location.common, top->location.own);
    git_files_free(&top->index.stamps);
    git_sources_add(&top->index, index);
    index_file_free(&top->tracked);
    git_read_tracked(&top->location, "", &top->tracked, &unreadable);
}

/* What is in a submodule counts as tracked. */
static bool is_tracked(struct ignore_folder *top, const char *path)
{
    if (!top->location.common)
        return false;
    if (!top->index.stamps.count)
        read_index(top);
    OWNED_MEMORY char *above = text_copy(from_folder(top, path));
    if (index_file_find(&top->tracked, above) || index_file_find_below(&top->tracked, above))
        return true;
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        const struct index_file_entry *entry = index_file_find(&top->tracked, above);
        if (entry)
            return entry->mode == GIT_MODE_SUBMODULE;
    }
    return false;
}

/* A workspace that its repository ignores as a whole is not all scratch. */
bool git_ignores_match(struct git_ignores *ignores, const char *path, bool is_folder)
{
    OWNED_MEMORY char *whole = path_join(path_below(ignores->top, ignores->workspace), path);
    OWNED_MEMORY char *first = path_join(path_below(ignores->top, ignores->workspace), "-");
    if (folder_of(ignores, first)->is_excluded) {
        forget(ignores);
        text_replace(&ignores->top, ignores->workspace);
        return git_ignores_match(ignores, path, is_folder);
    }
    const struct ignore_folder *parent = folder_of(ignores, whole);
    return is_excluded(parent, whole, is_folder) && !is_tracked(parent->top, whole);
}

void git_ignores_notice(struct git_ignores *ignores, const char *path)
{
    if (path && text_index(WORDS(".gitignore", ".git"), path_name(path)) < 0)
        return;
    OWNED_MEMORY char *whole = path_join(path_below(ignores->top, ignores->workspace), path ?: "-");
    OWNED_MEMORY char *above = path_parent(whole);
    const struct ignore_folder *folder = map_get(&ignores->folders, above);
    ignores->has_new_file |= folder && !folder->is_excluded;
}

/* Most writes to an index add no file that is ignored. */
static bool adds_ignored(struct git_ignores *ignores, const struct ignore_folder *top,
                         const struct index_file *entries, const struct index_file *others)
{
    list_each (entry, entries) {
        OWNED_MEMORY char *path = index_file_find(others, entry->path)
                                      ? NULL
                                      : path_join(top->path, entry->path);
        if (path && is_excluded(folder_of(ignores, path), path, false))
            return true;
    }
    return false;
}

bool git_ignores_refresh(struct git_ignores *ignores)
{
    bool changed = take(ignores->has_new_file) || git_sources_changed(&ignores->sources);
    for (size_t i = 0; !changed && i < ignores->tops.count; i++) {
        struct ignore_folder *top = ignores->tops.items[i];
        if (!git_sources_changed(&top->index))
            continue;
        OWNED_INDEX_FILE struct index_file old = take(top->tracked);
        read_index(top);
        changed = adds_ignored(ignores, top, &top->tracked, &old) ||
                  adds_ignored(ignores, top, &old, &top->tracked);
    }
    if (changed)
        forget(ignores);
    return changed;
}
