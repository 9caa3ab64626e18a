#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "engine/base/bundle/format.h"
#include "engine/base/file.h"
#include "engine/base/tree.h"

static bool claim_room(struct bundle_writer *writer, int64_t size, struct error *error)
{
    if (size > writer->limit - writer->size) {
        error_format(error, "the files are larger than the limit of %s",
                     size_label(writer->limit).text);
        error->number = EFBIG;
        return false;
    }
    writer->size += size;
    return true;
}

static bool write_bytes(struct bundle_writer *writer, const void *data, size_t size,
                        struct error *error)
{
    return claim_room(writer, (int64_t)size, error) && fd_write_all(writer->fd, data, size, error);
}

static bool write_header(struct bundle_writer *writer, const struct bundle_entry *entry,
                         struct error *error)
{
    if (!bundle_check_entry(entry, error))
        return false;
    const char *target = entry->type == FILE_SYMLINK ? entry->target : "";
    struct bundle_header header = {
        .version = BUNDLE_VERSION,
        .type = htole16(entry->type),
        .mode = htole16(entry->mode & ALLPERMS),
        .path_size = htole32(strlen(entry->path)),
        .nanoseconds = htole32(entry->modified.tv_nsec),
        .seconds = htole64(entry->modified.tv_sec),
        .size = htole64(entry->type == FILE_REGULAR ? (uint64_t)entry->size : strlen(target)),
    };
    memcpy(header.magic, BUNDLE_MAGIC, sizeof header.magic);
    OWNED_BUFFER struct buffer bytes = {0};
    buffer_add(&bytes, &header, sizeof header);
    buffer_add_text(&bytes, entry->path);
    buffer_add_text(&bytes, target);
    return write_bytes(writer, bytes.data, bytes.size, error);
}

static bool write_extent(struct bundle_writer *writer, int64_t offset, int64_t size,
                         struct error *error)
{
    struct bundle_extent extent = {htole64(offset), htole64(size)};
    return write_bytes(writer, &extent, sizeof extent, error);
}

static bool write_stretch(void *context, const struct stretch *stretch, struct error *error)
{
    struct bundle_writer *writer = context;
    return write_extent(writer, stretch->offset, stretch->size, error) &&
           claim_room(writer, stretch->size, error) &&
           bundle_copy_stretch(stretch, writer->fd, error);
}

bool bundle_add(struct bundle_writer *writer, const struct bundle_entry *entry, const void *content,
                struct error *error)
{
    if (!write_header(writer, entry, error))
        return false;
    if (entry->type != FILE_REGULAR || entry->size == 0)
        return true;
    return write_extent(writer, 0, entry->size, error) &&
           write_bytes(writer, content, (size_t)entry->size, error);
}

bool bundle_add_from(struct bundle_writer *writer, int bundle, const struct bundle_entry *entry,
                     struct error *error)
{
    return write_header(writer, entry, error) &&
           bundle_each_stretch(bundle, entry, write_stretch, writer, error);
}

/* Where the next data or hole begins, or `size` if none does before that. */
static int64_t seek_within(int file, int64_t from, int whence, int64_t size)
{
    int64_t found = lseek(file, from, whence);
    return found > size || (found < 0 && errno == ENXIO) ? size : found;
}

static bool write_content(struct bundle_writer *writer, int file, int64_t size, struct error *error)
{
    for (int64_t end = 0; end < size;) {
        int64_t start = seek_within(file, end, SEEK_DATA, size);
        end = start < 0 || start == size ? start : seek_within(file, start, SEEK_HOLE, size);
        if (end < 0)
            return error_system(error, "cannot find its data");
        if (end == start && end < size)
            return error_set(error, "it changed while it was read");
        if (!write_stretch(writer, &(struct stretch){file, start, start, end - start}, error))
            return false;
    }
    return true;
}

static struct bundle_entry describe(const char *path, enum file_type type,
                                    const struct stat *status)
{
    return (struct bundle_entry){.path = (char *)path,
                                 .type = type,
                                 .mode = status->st_mode,
                                 .modified = status->st_mtim,
                                 .size = status->st_size};
}

static bool add_regular(struct bundle_writer *writer, const struct tree_node *node,
                        struct error *error)
{
    OWNED_FD int file = openat(node->folder, node->name,
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return error_system(error, "cannot open it");
    if (!S_ISREG(status.st_mode))
        return error_set(error, "it changed while it was read");
    struct bundle_entry entry = describe(node->path, FILE_REGULAR, &status);
    return write_header(writer, &entry, error) && write_content(writer, file, entry.size, error);
}

static bool add_other(struct bundle_writer *writer, const struct tree_node *node,
                      struct error *error)
{
    enum file_type type = tree_node_type(node);
    char target[PATH_MAX + 1] = "";
    if (type == FILE_SYMLINK && readlinkat(node->folder, node->name, target, PATH_MAX) < 0)
        return error_system(error, "cannot read the link");
    struct bundle_entry entry = describe(node->path, type, &node->status);
    entry.target = target;
    return write_header(writer, &entry, error);
}

static bool add_node(struct bundle_writer *writer, const struct tree_node *node,
                     struct error *error)
{
    bool added = S_ISREG(node->status.st_mode) ? add_regular(writer, node, error)
                                               : add_other(writer, node, error);
    return added || error_wrap(error, "%.200s", node->path);
}

bool bundle_add_file(struct bundle_writer *writer, int folder, const char *name, const char *path,
                     struct error *error)
{
    struct tree_node node = {.folder = folder, .name = name, .path = path};
    if (fstatat(folder, name, &node.status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_system(error, "%.200s", path);
    return add_node(writer, &node, error);
}

struct packing {
    struct bundle_writer *writer;
    const char *prefix;
    bundle_filter *wanted;
    void *context;
};

static enum tree_step pack_node(void *context, const struct tree_node *found, struct error *error)
{
    const struct packing *packing = context;
    OWNED_MEMORY char *path = text_format("%s%s%s", packing->prefix, *packing->prefix ? "/" : "",
                                          found->path);
    struct tree_node node = *found;
    node.path = path;
    if (packing->wanted && !packing->wanted(packing->context, path, &node.status))
        return TREE_SKIP;
    return add_node(packing->writer, &node, error) ? TREE_CONTINUE : TREE_FAIL;
}

bool bundle_add_tree(struct bundle_writer *writer, int folder, const char *prefix,
                     bundle_filter *wanted, void *context, struct error *error)
{
    struct packing packing = {writer, prefix, wanted, context};
    return tree_walk(folder, pack_node, NULL, &packing, error);
}
