#include "engine/base/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "engine/base/file.h"

/* Only this many of the innermost folders stay open, so that depth costs no descriptors. */
enum { OPEN_LEVELS = 16 };

struct level {
    int folder;
    struct stat status;
    struct strings names;
    size_t next;
    size_t path_size;
};

struct walk {
    struct level *items;
    size_t count;
    struct buffer path;
    tree_visitor *enter;
    tree_visitor *leave;
    void *context;
};

static void level_free(struct level *level)
{
    fd_close(&level->folder);
    strings_free(&level->names);
}

static void walk_free(struct walk *walk)
{
    list_each (level, walk)
        level_free(level);
    free(walk->items);
    buffer_free(&walk->path);
}

static const char *walk_place(const struct walk *walk)
{
    return walk->path.size ? walk->path.data : ".";
}

static bool descend(struct walk *walk, int parent, const char *name, const struct stat *status,
                    struct error *error)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && (walk->count == 0 || !tree_is_absent(errno)))
        return error_system(error, "cannot open the folder %s", walk_place(walk));
    struct level *level = list_add(walk);
    *level = (struct level){.folder = folder, .status = *status, .path_size = walk->path.size};
    if (walk->count > OPEN_LEVELS)
        fd_close(&walk->items[walk->count - 1 - OPEN_LEVELS].folder);
    if (folder >= 0 && !folder_list(folder, &level->names, error) && error->number != ENOENT)
        return error_wrap(error, "%s", walk_place(walk));
    return true;
}

/* ".." leads elsewhere if the folder was moved meanwhile, so it must be the one that we left. */
static bool reopen_parent(struct walk *walk, struct level *parent, struct error *error)
{
    struct stat status;
    parent->folder = openat(parent[1].folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent->folder < 0 || fstat(parent->folder, &status) < 0)
        return error_system(error, "cannot go back up from %s", walk_place(walk));
    if (status.st_dev != parent->status.st_dev || status.st_ino != parent->status.st_ino)
        return error_set(error, "%s was moved while it was being read", walk_place(walk));
    return true;
}

static bool ascend(struct walk *walk, struct error *error)
{
    struct level *level = &walk->items[walk->count - 1];
    struct level *parent = level - 1;
    buffer_resize(&walk->path, level->path_size);
    if (parent->folder < 0 && !reopen_parent(walk, parent, error))
        return false;
    struct tree_node node = {parent->folder, parent->names.items[parent->next - 1], walk->path.data,
                             level->status};
    level_free(level);
    walk->count--;
    return !walk->leave || walk->leave(walk->context, &node, error) != TREE_FAIL;
}

static bool visit_next(struct walk *walk, struct level *level, struct error *error)
{
    struct tree_node node = {.folder = level->folder, .name = level->names.items[level->next++]};
    if (level->path_size > 0) {
        buffer_resize(&walk->path, level->path_size);
        buffer_add_byte(&walk->path, '/');
    } else {
        buffer_drop_front(&walk->path, walk->path.size);
    }
    buffer_add_text(&walk->path, node.name);
    node.path = walk->path.data;
    if (fstatat(node.folder, node.name, &node.status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || error_system(error, "cannot examine %s", node.path);
    enum tree_step step = walk->enter(walk->context, &node, error);
    if (step == TREE_CONTINUE && S_ISDIR(node.status.st_mode))
        return descend(walk, node.folder, node.name, &node.status, error);
    return step != TREE_FAIL;
}

bool tree_walk(int top, tree_visitor *enter, tree_visitor *leave, void *context,
               struct error *error)
{
    OWNED(walk_free) struct walk walk = {.enter = enter, .leave = leave, .context = context};
    struct stat status;
    if (fstatat(top, ".", &status, 0) < 0)
        return error_system(error, "cannot examine a folder");
    bool going = descend(&walk, top, ".", &status, error);
    while (going) {
        struct level *level = &walk.items[walk.count - 1];
        if (level->next < level->names.count)
            going = visit_next(&walk, level, error);
        else if (walk.count > 1)
            going = ascend(&walk, error);
        else
            return true;
    }
    return false;
}

bool tree_is_absent(int error_number)
{
    return error_number == ENOENT || error_number == ENOTDIR || error_number == ELOOP;
}

bool tree_path_is_plain(const char *path)
{
    for (;;) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
}

static int open_step(int folder, const char *name, bool make_missing)
{
    int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int next = openat(folder, name, flags);
    if (next >= 0 || errno != ENOENT || !make_missing)
        return next;
    return mkdirat(folder, name, 0777) < 0 && errno != EEXIST ? -1 : openat(folder, name, flags);
}

static int open_by_steps(int top, char *path, bool make_missing)
{
    int folder = open_step(top, strsep(&path, "/"), make_missing);
    while (path && folder >= 0) {
        OWNED_FD int above = folder;
        folder = open_step(above, strsep(&path, "/"), make_missing);
    }
    return folder;
}

int tree_open_parent(int top, const char *path, bool make_missing, const char **name,
                     struct error *error)
{
    if (!tree_path_is_plain(path)) {
        error_format(error, "\"%s\" is not a plain relative path", path);
        return -1;
    }
    *name = path_name(path);
    OWNED_MEMORY char *above = *name == path ? text_copy(".") : text_slice(path, *name - path - 1);
    struct open_how how = {O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int folder = (int)syscall(SYS_openat2, top, above, &how, sizeof(how));
    /* One call does unless there are folders to make, or the path is longer than PATH_MAX. */
    if (folder < 0 && (make_missing || !tree_is_absent(errno)))
        folder = open_by_steps(top, above, make_missing);
    if (folder < 0)
        error_format_errno(error, "cannot open the folder of %s", path);
    return folder;
}
