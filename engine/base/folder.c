/* The folder functions that file.h declares. */
#include "engine/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

int folder_ensure(int folder, const char *path, mode_t mode, struct error *error)
{
    int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) {
        for (size_t end = 1; end <= strlen(path); end++) {
            if (path[end] != '/' && path[end] != '\0')
                continue;
            OWNED_MEMORY char *part = text_slice(path, end);
            if (mkdirat(folder, part, mode) < 0 && errno != EEXIST) {
                error_format_errno(error, "cannot make the folder %s", part);
                return -1;
            }
        }
        fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (fd < 0)
        error_format_errno(error, "cannot open the folder %s", path);
    return fd;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_bytes(const struct dirent **left, const struct dirent **right)
{
    return strcmp((*left)->d_name, (*right)->d_name);
}

bool folder_list(int folder, struct strings *names, struct error *error)
{
    OWNED_MEMORY struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_child, by_bytes);
    for (int i = 0; i < count; i++) {
        strings_add(names, entries[i]->d_name);
        free(entries[i]);
    }
    return count >= 0 || error_system(error, "cannot list a folder");
}

/*
 * Removes what it can from the open folder. Sets *inner to a subfolder that is not empty, or to -1
 * when nothing is left.
 */
static bool clear_level(int folder, int *inner, struct strings *names, struct error *error)
{
    *inner = -1;
    while (names->count > 0) {
        const char *name = names->items[names->count - 1];
        if (unlinkat(folder, name, 0) < 0 && errno != ENOENT &&
            (errno != EISDIR || unlinkat(folder, name, AT_REMOVEDIR) < 0)) {
            if (errno != ENOTEMPTY)
                return error_system(error, "cannot remove %s", name);
            if (faccessat(folder, name, R_OK | W_OK | X_OK, AT_EACCESS) < 0 &&
                fchmodat(folder, name, 0700, AT_SYMLINK_NOFOLLOW) < 0)
                return error_system(error, "cannot unlock %s", name);
            *inner = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
            return *inner >= 0 || error_system(error, "cannot enter %s", name);
        }
        names->count--;
        free(take(names->items[names->count]));
    }
    return true;
}

/* A folder on the way down, and the names still to be removed from it. */
struct level {
    struct strings names;
    struct stat status;
};

struct levels {
    struct level *items;
    size_t count;
};

static void levels_free(struct levels *levels)
{
    list_each (level, levels)
        strings_free(&level->names);
    free(levels->items);
}

/* Moves *folder to `path` from `origin`, which must still be the folder that it came down from. */
static bool climb(int *folder, int origin, const char *path, const struct level *above,
                  struct error *error)
{
    OWNED_FD int inner = *folder;
    struct stat status;
    *folder = openat(origin, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0 || fstat(*folder, &status) < 0)
        return error_system(error, "cannot leave a folder");
    return (status.st_dev == above->status.st_dev && status.st_ino == above->status.st_ino) ||
           error_set(error, "a folder moved while it was being removed");
}

/* Holds one descriptor however deep the tree is. */
bool folder_remove(int folder, const char *name, struct error *error)
{
    OWNED(levels_free) struct levels levels = {0};
    OWNED_FD int current = openat(folder, ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct level *level = list_add(&levels);
    if (current < 0 || fstat(current, &level->status) < 0)
        return error_system(error, "cannot remove %s", name);
    strings_add(&level->names, name);
    for (;;) {
        int inner;
        if (!clear_level(current, &inner, &level->names, error))
            return false;
        if (inner >= 0) {
            fd_close(&current);
            current = inner;
            level = list_add(&levels);
            fstat(current, &level->status);
            if (!folder_list(current, &level->names, error))
                return false;
        } else if (levels.count == 1) {
            return true;
        } else {
            strings_free(&levels.items[--levels.count].names);
            level = &levels.items[levels.count - 1];
            bool at_top = levels.count == 1;
            if (!climb(&current, at_top ? folder : current, at_top ? "." : "..", level, error))
                return false;
        }
    }
}
