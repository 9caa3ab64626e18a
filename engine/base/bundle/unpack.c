#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/base/tree.h"

enum { UNPACKED_BITS = ACCESSPERMS | S_ISVTX };

/* Neighbouring entries mostly share a folder, so the last one stays open. */
struct unpacking {
    int bundle;
    int top;
    int parent;
    const char *parent_path; /* the path of an entry in `parent` */
    const char *name;        /* of the entry in hand */
};

static void unpacking_end(struct unpacking *unpacking)
{
    fd_close(&unpacking->parent);
}

static size_t parent_size(const char *path)
{
    return (size_t)(path_name(path) - path);
}

static bool go_to(struct unpacking *at, const char *path, bool make_missing, struct error *error)
{
    size_t size = parent_size(path);
    at->name = path + size;
    if (at->parent >= 0 && parent_size(at->parent_path) == size &&
        memcmp(at->parent_path, path, size) == 0)
        return true;
    fd_close(&at->parent);
    at->parent = tree_open_parent(at->top, path, make_missing, &at->name, error);
    at->parent_path = path;
    return at->parent >= 0;
}

static bool set_time(const struct unpacking *at, const struct bundle_entry *entry,
                     struct error *error)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->modified};
    bool unset = entry->modified.tv_sec == 0 && entry->modified.tv_nsec == 0;
    return unset || utimensat(at->parent, at->name, times, AT_SYMLINK_NOFOLLOW) == 0 ||
           error_system(error, "cannot set its time");
}

/* Only an explicit removal takes a folder's contents with it. */
static bool make_room(const struct unpacking *at, struct error *error)
{
    return unlinkat(at->parent, at->name, 0) == 0 || errno == ENOENT ||
           (errno == EISDIR && unlinkat(at->parent, at->name, AT_REMOVEDIR) == 0) ||
           error_system(error, "cannot replace what is there");
}

static bool make_file(const struct unpacking *at, const struct bundle_entry *entry,
                      struct error *error)
{
    OWNED_FD int file = openat(at->parent, at->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return error_system(error, "cannot create it");
    return bundle_extract(at->bundle, entry, file, error) &&
           (fchmod(file, entry->mode & UNPACKED_BITS) == 0 ||
            error_system(error, "cannot set its mode"));
}

static bool make_link(const struct unpacking *at, const struct bundle_entry *entry,
                      struct error *error)
{
    return symlinkat(entry->target, at->parent, at->name) == 0 ||
           error_system(error, "cannot create it");
}

/* A folder stays writable until finish_folder. */
static bool make_folder(const struct unpacking *at, struct error *error)
{
    struct stat status;
    if (fstatat(at->parent, at->name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode))
        return (status.st_mode & S_IRWXU) == S_IRWXU ||
               fchmodat(at->parent, at->name, S_IRWXU, AT_SYMLINK_NOFOLLOW) == 0 ||
               error_system(error, "cannot open it up");
    return make_room(at, error) &&
           (mkdirat(at->parent, at->name, S_IRWXU) == 0 || error_system(error, "cannot create it"));
}

static bool apply(struct unpacking *at, const struct bundle_entry *entry, struct error *error)
{
    if (entry->type == FILE_SPECIAL)
        return true;
    if (!go_to(at, entry->path, entry->type != FILE_NONE, error))
        return entry->type == FILE_NONE && tree_is_absent(error->number);
    if (entry->type == FILE_NONE)
        return folder_remove(at->parent, at->name, error);
    if (entry->type == FILE_FOLDER)
        return make_folder(at, error);
    return make_room(at, error) &&
           (entry->type == FILE_REGULAR ? make_file : make_link)(at, entry, error) &&
           set_time(at, entry, error);
}

/* A later entry may have removed the folder, or one above it. */
static bool finish_folder(struct unpacking *at, const struct bundle_entry *entry,
                          struct error *error)
{
    if (!go_to(at, entry->path, false, error))
        return tree_is_absent(error->number);
    OWNED_FD int folder = openat(at->parent, at->name,
                                 O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return tree_is_absent(errno) || error_system(error, "cannot open it");
    if (fchmod(folder, entry->mode & UNPACKED_BITS) < 0)
        return error_system(error, "cannot set its mode");
    return set_time(at, entry, error);
}

/* Contents before their folder, and the last entry for a path before the earlier ones. */
static int compare_inside_out(const void *left, const void *right)
{
    const struct bundle_entry *one = left;
    const struct bundle_entry *other = right;
    int order = strcmp(other->path, one->path);
    return order ? order : one->data_offset < other->data_offset ? 1 : -1;
}

static bool finish_folders(struct unpacking *at, struct bundle_entries *entries,
                           struct error *error)
{
    if (entries->count > 1)
        qsort(entries->items, entries->count, sizeof *entries->items, compare_inside_out);
    const char *finished = NULL;
    list_each (entry, entries) {
        if (entry->type == FILE_SPECIAL || text_equal(entry->path, finished))
            continue;
        finished = entry->path;
        if (entry->type == FILE_FOLDER && !finish_folder(at, entry, error))
            return error_wrap(error, "%.200s", entry->path);
    }
    return true;
}

bool bundle_unpack_adjusted(int bundle, int folder, bundle_adjuster *adjust, void *context,
                            struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    if (!bundle_list(bundle, &entries, error))
        return false;
    OWNED(unpacking_end) struct unpacking at = {.bundle = bundle, .top = folder, .parent = -1};
    list_each (entry, &entries)
        if ((adjust && !adjust(context, entry, error)) || !apply(&at, entry, error))
            return error_wrap(error, "%.200s", entry->path);
    return finish_folders(&at, &entries, error);
}

bool bundle_unpack(int bundle, int folder, struct error *error)
{
    return bundle_unpack_adjusted(bundle, folder, NULL, NULL, error);
}
