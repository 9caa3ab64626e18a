#include "engine/base/path.h"

#include <limits.h>
#include <pwd.h>
#include <string.h>

const char *path_below(const char *folder, const char *path)
{
    size_t size = strlen(folder);
    while (size > 0 && folder[size - 1] == '/')
        size--;
    if (strncmp(folder, path, size) != 0 || (path[size] != '/' && path[size] != '\0'))
        return NULL;
    return path + size + strspn(path + size, "/");
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return text_slice(path, slash ? (size_t)(slash - path) : 0);
}

char *path_tidy(const char *path)
{
    while (text_starts(path, "./") && path[2])
        path += 2;
    size_t length = strlen(path);
    return text_slice(path, length - (length > 1 && text_ends(path, "/")));
}

static int rank(unsigned char byte)
{
    return byte == '\0' ? 0 : byte == '/' ? 1 : byte + 1;
}

int path_compare(const char *left, const char *right)
{
    while (*left && *left == *right) {
        left++;
        right++;
    }
    return rank(*left) - rank(*right);
}

char *path_join(const char *folder, const char *name)
{
    return text_format("%s%s%s", folder, *folder ? "/" : "", name);
}

size_t path_position(const void *items, size_t count, size_t item_size, const char *path)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (path_compare(*(char *const *)((const char *)items + middle * item_size), path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t set_position(const struct strings *set, const char *path)
{
    return path_position(set->items, set->count, sizeof(char *), path);
}

bool path_set_holds(const struct strings *set, const char *path)
{
    size_t at = set_position(set, path);
    return (at < set->count && text_equal(set->items[at], path)) ||
           (at > 0 && path_below(set->items[at - 1], path));
}

void path_set_remove(struct strings *set, const char *path)
{
    size_t at = set_position(set, path);
    while (at < set->count && path_below(path, set->items[at])) {
        free(set->items[at]);
        list_remove(set, at);
    }
}

void path_set_add(struct strings *set, const char *path)
{
    if (path_set_holds(set, path))
        return;
    path_set_remove(set, path);
    size_t at = set_position(set, path);
    list_add(set);
    memmove(set->items + at + 1, set->items + at, (set->count - 1 - at) * sizeof(char *));
    set->items[at] = text_copy(path);
}

void path_walk_free(struct path_walk *walk)
{
    buffer_free(&walk->at);
    free(walk->storage);
}

struct path_walk path_walk_start(const char *folder, const char *path)
{
    struct path_walk walk = {.storage = text_copy(path)};
    walk.rest = walk.storage;
    buffer_add_text(&walk.at, *path == '/' || text_equal(folder, "/") ? "" : folder);
    return walk;
}

static void go_up(struct path_walk *walk)
{
    if (walk->at.size > 0)
        buffer_resize(&walk->at, (size_t)(strrchr(walk->at.data, '/') - walk->at.data));
}

enum path_step path_walk_next(struct path_walk *walk)
{
    const char *name;
    size_t size;
    do {
        name = walk->rest + strspn(walk->rest, "/");
        size = strcspn(name, "/");
        walk->rest = name + size;
    } while (size == 1 && *name == '.');
    if (size == 0)
        return PATH_END;
    if (size == 2 && text_starts(name, "..")) {
        go_up(walk);
        return PATH_UP;
    }
    buffer_add_byte(&walk->at, '/');
    buffer_add(&walk->at, name, size);
    return PATH_DOWN;
}

bool path_walk_follow(struct path_walk *walk, const char *target)
{
    enum { LINK_LIMIT = 40 }; /* the kernel's */
    if (walk->links == LINK_LIMIT)
        return false;
    walk->links++;
    OWNED_MEMORY char *before = walk->storage;
    walk->rest = walk->storage = text_format("%s%s", target, walk->rest);
    go_up(walk);
    if (*target == '/')
        buffer_resize(&walk->at, 0);
    return true;
}

char *path_walk_finish(struct path_walk *walk)
{
    while (path_walk_next(walk) != PATH_END) {
    }
    return text_copy(walk->at.size > 0 ? walk->at.data : "/");
}

char *path_real(const char *path, struct strings *spellings)
{
    OWNED_MEMORY char *start = *path == '/' ? NULL : getcwd(NULL, 0);
    OWNED_PATH_WALK struct path_walk walk = path_walk_start(start ? start : "", path);
    for (enum path_step step; (step = path_walk_next(&walk)) != PATH_END;) {
        char target[PATH_MAX] = "";
        if (step == PATH_UP || readlink(walk.at.data, target, sizeof(target) - 1) <= 0)
            continue;
        OWNED_MEMORY char *spelling = text_format("%s%s", walk.at.data, walk.rest);
        if (path_walk_follow(&walk, target) && spellings)
            strings_add(spellings, spelling);
    }
    return path_walk_finish(&walk);
}

const char *path_home(void)
{
    static char *from_database;
    const char *home = getenv("HOME");
    if (home && *home == '/')
        return home;
    if (!from_database) {
        const struct passwd *user = getpwuid(geteuid());
        from_database = text_copy(user ? user->pw_dir : "/nonexistent");
    }
    return from_database;
}
