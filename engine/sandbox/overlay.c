#include "engine/sandbox/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/map.h"
#include "engine/base/overlay_marks.h"
#include "engine/base/tree.h"

int job_folder_open(const struct job_folder *folder, const struct strings *concealed,
                    struct strings *hidden, struct error *error)
{
    const char *base = folder->source ?: folder->path;
    strings_add_all(hidden, &folder->hidden);
    list_each (path, concealed) {
        if (path_below(base, *path))
            strings_add(hidden, path_below(base, *path));
    }
    int opened = open(base, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (opened < 0)
        error_format_errno(error, "cannot open %s", base);
    return opened;
}

void layers_free(struct layers *layers)
{
    list_each (layer, layers)
        fd_close(layer);
    free(take(*layers).items);
}

/* Opens the folder that holds the path, in the layer that has its say. */
static int find_parent(const struct layers *layers, const char *path, struct stat *status)
{
    list_each (layer, layers) {
        const char *name;
        struct error error;
        OWNED_FD int parent = tree_open_parent(*layer, path, false, &name, &error);
        if (parent >= 0 && fstatat(parent, name, status, AT_SYMLINK_NOFOLLOW) == 0)
            return is_whiteout(status) ? -1 : take_fd(&parent);
        if (parent < 0 && error.number != ENOENT)
            return -1;
    }
    return -1;
}

bool layers_find(const struct layers *layers, const char *path, struct stat *status)
{
    OWNED_FD int parent = find_parent(layers, path, status);
    return parent >= 0;
}

bool layers_hold(const struct layers *layers, const char *path, const struct buffer *content)
{
    struct stat status;
    struct error ignored;
    OWNED_BUFFER struct buffer found = {0};
    OWNED_FD int parent = find_parent(layers, path, &status);
    return parent >= 0 && S_ISREG(status.st_mode) &&
           file_read(parent, path_name(path), content->size, &found, &ignored) &&
           found.size == content->size &&
           memcmp(buffer_text(&found), buffer_text(content), found.size) == 0;
}

bool copy_attributes(int folder, const char *name, const struct stat *status)
{
    struct timespec times[] = {status->st_atim, status->st_mtim};
    return fchmodat(folder, name, status->st_mode & ALLPERMS, 0) == 0 &&
           utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW) == 0;
}

/* An overlay shows a folder as its top layer has it. */
static int mirror(int layer, const struct layers *below, const char *path)
{
    OWNED_FD int folder = openat(layer, ".", O_PATH | O_CLOEXEC);
    for (size_t end = 1; folder >= 0 && end <= strlen(path); end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        OWNED_MEMORY char *part = text_slice(path, end);
        OWNED_FD int parent = take_fd(&folder);
        struct stat status;
        const char *name = path_name(part);
        if (mkdirat(parent, name, 0700) == 0 || errno == EEXIST)
            folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder >= 0 && layers_find(below, part, &status))
            copy_attributes(parent, name, &status);
    }
    return take_fd(&folder);
}

int layer_mirror(int layer, const struct layers *below, const char *path, struct error *error)
{
    int folder = mirror(layer, below, path);
    if (folder < 0)
        error_format_errno(error, "cannot prepare the folder %s", path);
    return folder;
}

bool layer_hide(int layer, const struct layers *below, const char *path, struct error *error)
{
    if (!tree_path_is_plain(path))
        return error_set(error, "cannot hide \"%s\", which is not a plain relative path", path);
    const char *name = path_name(path);
    OWNED_MEMORY char *folder = path_parent(path);
    struct stat status;
    if (*folder && !(layers_find(below, folder, &status) && S_ISDIR(status.st_mode)))
        return true;
    OWNED_FD int parent = layer_mirror(layer, below, folder, error);
    if (parent < 0)
        return error->number == ENOTDIR; /* a folder above it is hidden */
    if (mknodat(parent, name, S_IFCHR, 0) < 0 &&
        !(errno == EEXIST && folder_remove(parent, name, error) &&
          mknodat(parent, name, S_IFCHR, 0) == 0))
        return error_system(error, "cannot hide %s", path);
    /* The whiteout changed its folder's times. */
    OWNED_FD int restored = mirror(layer, below, folder);
    return true;
}

bool bundle_add_removal(struct bundle_writer *writer, const char *path, struct error *error)
{
    return bundle_add(writer, &(struct bundle_entry){(char *)path, FILE_NONE}, NULL, error);
}

struct layer_walk {
    const struct layers *below;
    struct bundle_writer *writer;
    struct map hidden;
};

static bool is_opaque(const struct tree_node *node)
{
    OWNED_FD int folder = openat(node->folder, node->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return folder_is_opaque(folder);
}

/* A file takes the place of a file by itself; all else must be removed first. */
static bool removes_what_is_below(const struct layers *below, const struct tree_node *node)
{
    struct stat old;
    if (!layers_find(below, node->path, &old))
        return false;
    if (S_ISDIR(node->status.st_mode))
        return !S_ISDIR(old.st_mode) || is_opaque(node);
    return S_ISDIR(old.st_mode) || is_whiteout(&node->status);
}

static enum tree_step bundle_node(void *context, const struct tree_node *node, struct error *error)
{
    const struct layer_walk *bundling = context;
    struct bundle_writer *writer = bundling->writer;
    if (removes_what_is_below(bundling->below, node) &&
        !bundle_add_removal(writer, node->path, error))
        return TREE_FAIL;
    return is_whiteout(&node->status) ||
                   bundle_add_file(writer, node->folder, node->name, node->path, error)
               ? TREE_CONTINUE
               : TREE_FAIL;
}

bool layer_bundle(int layer, const struct layers *below, struct bundle_writer *writer,
                  struct error *error)
{
    return tree_walk(layer, bundle_node, NULL, &(struct layer_walk){below, writer}, error);
}

/* What this user cannot read is left out, as are devices, sockets and pipes. */
static enum tree_step bundle_base_node(void *context, const struct tree_node *node,
                                       struct error *error)
{
    const struct layer_walk *bundling = context;
    mode_t mode = node->status.st_mode;
    int needed = S_ISDIR(mode) ? R_OK | X_OK : R_OK;
    if (!(S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode)) ||
        map_get(&bundling->hidden, node->path) ||
        faccessat(node->folder, node->name, needed, AT_EACCESS | AT_SYMLINK_NOFOLLOW) < 0)
        return TREE_SKIP;
    return bundle_add_file(bundling->writer, node->folder, node->name, node->path, error) ||
                   error->number == ENOENT
               ? TREE_CONTINUE
               : TREE_FAIL;
}

bool bundle_add_visible(struct bundle_writer *writer, int folder, const struct strings *hidden,
                        struct error *error)
{
    struct layer_walk base = {.writer = writer};
    list_each (path, hidden)
        map_set(&base.hidden, *path, *path);
    bool is_whole = tree_walk(folder, bundle_base_node, NULL, &base, error);
    map_free(&base.hidden);
    return is_whole;
}
