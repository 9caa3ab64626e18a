#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/sandbox/remote/wire.h"

struct packing {
    struct bundle_writer writer;
    struct strings left_out; /* sorted */
};

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static bool is_left_out(const struct packing *packing, const char *path)
{
    const struct strings *paths = &packing->left_out;
    return paths->count &&
           bsearch(&path, paths->items, paths->count, sizeof(char *), compare_paths);
}

/* What this user cannot read, a script here could not either. */
static enum tree_step pack_visible(void *context, const struct tree_node *node, struct error *error)
{
    struct packing *packing = context;
    mode_t mode = node->status.st_mode;
    int access = S_ISDIR(mode) ? R_OK | X_OK : R_OK;
    bool readable = S_ISLNK(mode) || ((S_ISDIR(mode) || S_ISREG(mode)) &&
                                      faccessat(node->folder, node->name, access, 0) == 0);
    if (!readable || is_left_out(packing, node->path))
        return TREE_SKIP;
    return bundle_add_file(&packing->writer, node->folder, node->name, node->path, error)
               ? TREE_CONTINUE
               : TREE_FAIL;
}

static bool is_opaque(const struct tree_node *node)
{
    OWNED_FD int folder = openat(node->folder, node->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    char value = '\0';
    return fgetxattr(folder, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

/* Only a plain folder merges with what lies below. A whiteout is a device, so it adds nothing. */
static enum tree_step pack_layered(void *context, const struct tree_node *node, struct error *error)
{
    struct packing *packing = context;
    struct bundle_entry removal = {.path = (char *)node->path, .type = FILE_NONE};
    bool merges = S_ISDIR(node->status.st_mode) && !is_opaque(node);
    if (!merges && !bundle_add(&packing->writer, &removal, NULL, error))
        return TREE_FAIL;
    return pack_visible(context, node, error);
}

static bool pack(const char *path, tree_visitor *visit, struct packing *packing,
                 struct error *error)
{
    OWNED_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return error_system(error, "cannot open %s", path);
    if (tree_walk(folder, visit, NULL, packing, error))
        return true;
    if (error->number != EFBIG)
        return error_wrap(error, "cannot send the workspace");
    return error_set(error,
                     "the workspace's visible files are over %s, the most that travels to a "
                     "worker; leave some out with --hide",
                     size_label(WIRE_FOLDER_LIMIT).text);
}

bool wire_pack_folder(const struct job_folder *folder, const struct strings *concealed, int bundle,
                      struct error *error)
{
    struct packing packing = {.writer = {.fd = bundle, .limit = WIRE_FOLDER_LIMIT}};
    struct strings *left_out = &packing.left_out;
    strings_add_all(left_out, &folder->hidden);
    list_each (path, concealed)
        if (path_below(folder->path, *path))
            strings_add(left_out, path_below(folder->path, *path));
    if (left_out->count)
        qsort(left_out->items, left_out->count, sizeof(char *), compare_paths);
    bool packed = pack(folder->path, pack_visible, &packing, error);
    strings_free(left_out);
    for (size_t i = folder->layers.count; packed && i-- > 0;)
        packed = pack(folder->layers.items[i], pack_layered, &packing, error);
    return packed;
}

bool wire_check_written(int bundle, const struct strings *read_only, struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    if (!bundle_list(bundle, &entries, error))
        return false;
    list_each (entry, &entries)
        list_each (path, read_only) {
            const char *below = path_below(*path, entry->path);
            if (below && (*below || entry->type != FILE_FOLDER))
                return error_set(error, "%.200s is read-only", entry->path);
        }
    return true;
}
