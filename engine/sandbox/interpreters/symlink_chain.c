#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/sandbox/interpreters/install.h"

enum { LINK_LIMIT = 40 };

char *trail_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return text_slice(path, slash ? (size_t)(slash - path) : 0);
}

static void move_to(struct trail *trail, char *path)
{
    free(trail->end);
    trail->end = path;
}

/* Moves on to `name`. If that is a link, stays, and puts its target in front of *rest. */
static bool step(const char *root, const char *name, char **rest, struct trail *trail)
{
    OWNED_MEMORY char *path = text_format("%s/%s", trail->end, name);
    OWNED_MEMORY char *real = text_format("%s%s", root, path);
    if (!**rest)
        strings_add(&trail->names, path);
    char target[PATH_MAX] = "";
    if (readlink(real, target, sizeof(target) - 1) < 0) {
        move_to(trail, take(path));
        return access(real, F_OK) == 0;
    }
    *list_add(&trail->links) = (struct shortcut){.path = take(path), .target = text_copy(target)};
    if (target[0] == '/')
        move_to(trail, text_copy(""));
    OWNED_MEMORY char *before = *rest;
    *rest = text_format("%s%s", target, before);
    return trail->links.count <= LINK_LIMIT;
}

bool trail_follow(const char *root, const char *path, struct trail *trail)
{
    OWNED_MEMORY char *rest = text_copy(path);
    move_to(trail, text_copy(""));
    while (*rest) {
        const char *start = rest + strspn(rest, "/");
        OWNED_MEMORY char *name = text_slice(start, strcspn(start, "/"));
        memmove(rest, start + strlen(name), strlen(start + strlen(name)) + 1);
        if (text_equal(name, ".."))
            move_to(trail, trail_parent(trail->end));
        else if (*name && !text_equal(name, ".") && !step(root, name, &rest, trail))
            return false;
    }
    return true;
}

void trail_free(struct trail *trail)
{
    free(take(trail->end));
    strings_free(&trail->names);
    schema_free_list(&shortcut_schema, &trail->links);
}

bool trail_is_program(const char *root, const char *path)
{
    OWNED_TRAIL struct trail trail = {0};
    if (*root && !trail_follow(root, path, &trail))
        return false;
    OWNED_MEMORY char *real = text_format("%s%s", root, *root ? trail.end : path);
    struct stat status;
    return stat(real, &status) == 0 && S_ISREG(status.st_mode) && access(real, X_OK) == 0;
}
