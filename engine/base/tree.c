#include "engine/base/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "engine/base/path.h"

/* Only this many of the innermost folders stay open, so that depth costs no descriptors. */
enum { OPEN_LEVELS = 16 };

struct tree_level {
    int folder;
    struct stat status;
    DIR *listing; /* until all its names are read */
    struct strings names;
    size_t next;
    size_t path_size;
};

struct tree_walk {
    struct tree_level *items;
    size_t count;
    struct buffer path;
    tree_visitor *enter;
    tree_visitor *leave;
    void *context;
};

static void level_free(struct tree_level *level)
{
    if (level->listing)
        closedir(level->listing);
    fd_close(&level->folder);
    strings_free(&level->names);
}

void tree_walk_free(struct tree_walk *walk)
{
    if (!walk)
        return;
    list_each (level, walk)
        level_free(level);
    free(walk->items);
    buffer_free(&walk->path);
    free(walk);
}

static const char *walk_place(const struct tree_walk *walk)
{
    return walk->path.size ? walk->path.data : ".";
}

static bool descend(struct tree_walk *walk, int parent, const char *name, const struct stat *status,
                    struct error *error)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && (walk->count == 0 || !tree_is_absent(errno)))
        return error_system(error, "cannot open the folder %s", walk_place(walk));
    struct tree_level *level = list_add(walk);
    *level = (struct tree_level){.folder = folder, .status = *status, .path_size = walk->path.size};
    if (walk->count > OPEN_LEVELS)
        fd_close(&walk->items[walk->count - 1 - OPEN_LEVELS].folder);
    if (folder < 0)
        return true;
    OWNED_FD int copy = fcntl(folder, F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || !(level->listing = fdopendir(copy)))
        return error_system(error, "cannot list the folder %s", walk_place(walk));
    copy = -1;
    return true;
}

static int by_bytes(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static bool read_name(struct tree_walk *walk, struct tree_level *level, struct error *error)
{
    errno = 0;
    const struct dirent *entry = readdir(level->listing);
    if (!entry && errno && errno != ENOENT)
        return error_system(error, "cannot list the folder %s", walk_place(walk));
    if (!entry) {
        closedir(take(level->listing));
        if (level->names.count > 0)
            qsort(level->names.items, level->names.count, sizeof(char *), by_bytes);
    } else if (tree_path_is_plain(entry->d_name)) {
        strings_add(&level->names, entry->d_name);
    }
    return true;
}

/* ".." leads elsewhere if the folder was moved meanwhile, so it must be the one that we left. */
static bool reopen_parent(struct tree_walk *walk, struct tree_level *parent, struct error *error)
{
    struct stat status;
    parent->folder = openat(parent[1].folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent->folder < 0 || fstat(parent->folder, &status) < 0)
        return error_system(error, "cannot go back up from %s", walk_place(walk));
    if (status.st_dev != parent->status.st_dev || status.st_ino != parent->status.st_ino)
        return error_set(error, "%s was moved while it was being read", walk_place(walk));
    return true;
}

static bool ascend(struct tree_walk *walk, struct error *error)
{
    struct tree_level *level = &walk->items[walk->count - 1];
    struct tree_level *parent = level - 1;
    buffer_resize(&walk->path, level->path_size);
    if (parent->folder < 0 && !reopen_parent(walk, parent, error))
        return false;
    struct tree_node node = {parent->folder, parent->names.items[parent->next - 1], walk->path.data,
                             level->status};
    level_free(level);
    walk->count--;
    return !walk->leave || walk->leave(walk->context, &node, error) != TREE_FAIL;
}

static bool visit_next(struct tree_walk *walk, struct tree_level *level, struct error *error)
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

struct tree_walk *tree_walk_begin(int top, tree_visitor *enter, tree_visitor *leave, void *context,
                                  struct error *error)
{
    struct tree_walk *walk = NEW(struct tree_walk);
    *walk = (struct tree_walk){.enter = enter, .leave = leave, .context = context};
    struct stat status;
    if (fstatat(top, ".", &status, 0) < 0)
        error_format_errno(error, "cannot examine a folder");
    else if (descend(walk, top, ".", &status, error))
        return walk;
    tree_walk_free(walk);
    return NULL;
}

bool tree_walk_is_over(const struct tree_walk *walk)
{
    return walk->count == 1 && !walk->items->listing &&
           walk->items->next == walk->items->names.count;
}

bool tree_walk_step(struct tree_walk *walk, struct error *error)
{
    struct tree_level *level = &walk->items[walk->count - 1];
    if (level->listing)
        return read_name(walk, level, error);
    return level->next < level->names.count ? visit_next(walk, level, error) : ascend(walk, error);
}

bool tree_walk(int top, tree_visitor *enter, tree_visitor *leave, void *context,
               struct error *error)
{
    struct tree_walk *walk = tree_walk_begin(top, enter, leave, context, error);
    bool going = walk != NULL;
    while (going && !tree_walk_is_over(walk))
        going = tree_walk_step(walk, error);
    tree_walk_free(walk);
    return going;
}

enum file_type tree_node_type(const struct tree_node *node)
{
    mode_t mode = node->status.st_mode;
    return S_ISREG(mode)   ? FILE_REGULAR
           : S_ISDIR(mode) ? FILE_FOLDER
           : S_ISLNK(mode) ? FILE_SYMLINK
           : mode & S_IFMT ? FILE_SPECIAL
                           : FILE_NONE;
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
