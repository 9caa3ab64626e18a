/*
 * Reads and writes bundles. Numbers are little-endian.
 *
 * A bundle is a run of entries. Each is a header, its path, a symlink's target, and for a regular
 * file the extents that hold its data, in rising order, until one ends at the file's size. What
 * lies between extents is a hole; a final hole is closed by an empty extent at the file's size.
 */
#include "engine/base/bundle/bundle.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"

#define BUNDLE_MAGIC "SOB"

enum { BUNDLE_VERSION = 1, BUNDLE_PATH_LIMIT = 1 << 20 };

struct bundle_header {
    char magic[sizeof BUNDLE_MAGIC - 1];
    uint8_t version;
    uint16_t type;
    uint16_t mode;
    uint32_t path_size;
    uint32_t nanoseconds;
    uint64_t seconds;
    uint64_t size; /* of a regular file or a symlink's target, else 0 */
};

/* Its data follows it. */
struct bundle_extent {
    uint64_t offset;
    uint64_t size;
};

_Static_assert(sizeof(struct bundle_header) == 32, "the stored header has no padding");
_Static_assert(FILE_NONE == 0 && FILE_REGULAR == 1 && FILE_FOLDER == 2 && FILE_SYMLINK == 3 &&
                   FILE_SPECIAL == 4,
               "stored bundles hold these numbers");

enum { NANOSECONDS_PER_SECOND = 1000000000 };

struct bundle_reader {
    int fd;
    int64_t offset;
    int64_t size;
};

static bool reader_start(struct bundle_reader *reader, int bundle, int64_t offset,
                         struct error *error)
{
    struct stat status;
    if (fstat(bundle, &status) < 0)
        return error_system(error, "cannot read the bundle");
    if (!S_ISREG(status.st_mode))
        return error_set(error, "the bundle is not a regular file");
    *reader = (struct bundle_reader){bundle, offset, status.st_size};
    return true;
}

static bool read_next(struct bundle_reader *reader, void *data, size_t size, struct error *error)
{
    int64_t count = fd_read_at(reader->fd, reader->offset, data, size, error);
    reader->offset += (int64_t)size;
    return count == (int64_t)size || (count >= 0 && error_set(error, "the data is cut short"));
}

static bool read_name(struct bundle_reader *reader, uint64_t size, char **name, struct error *error)
{
    if (size > BUNDLE_PATH_LIMIT)
        return error_set(error, "a name is longer than %s", size_label(BUNDLE_PATH_LIMIT).text);
    *name = must_allocate(size + 1, 1);
    return read_next(reader, *name, size, error) &&
           (strlen(*name) == size || error_set(error, "a name holds a NUL byte"));
}

/* What both writing and reading ask of an entry. */
static bool check_entry(const struct bundle_entry *entry, struct error *error)
{
    if (strlen(entry->path) > BUNDLE_PATH_LIMIT)
        return error_set(error, "a name is longer than %s", size_label(BUNDLE_PATH_LIMIT).text);
    if (!tree_path_is_plain(entry->path))
        return error_set(error, "the path \"%.200s\" must be relative, without \".\" or \"..\"",
                         entry->path);
    if (entry->type == FILE_SYMLINK && (!*entry->target || strlen(entry->target) >= PATH_MAX))
        return error_set(error, "the link %.200s has an impossible target", entry->path);
    if (entry->type > FILE_SPECIAL || entry->size < 0 || entry->modified.tv_nsec < 0 ||
        entry->modified.tv_nsec >= NANOSECONDS_PER_SECOND)
        return error_set(error, "%.200s has an impossible type, size or time", entry->path);
    return true;
}

/* `extents` may be NULL. */
static bool read_extents(struct bundle_reader *reader, uint64_t file_size, struct extents *extents,
                         struct error *error)
{
    for (uint64_t end = 0; end < file_size;) {
        struct bundle_extent extent;
        if (!read_next(reader, &extent, sizeof extent, error))
            return false;
        uint64_t offset = le64toh(extent.offset);
        uint64_t size = le64toh(extent.size);
        if (offset < end || offset > file_size || size > file_size - offset ||
            (size == 0 && offset != file_size))
            return error_set(error, "a file's data is out of place");
        struct extent range = {reader->fd, reader->offset, (int64_t)offset, (int64_t)size};
        if (range.size > reader->size - reader->offset)
            return error_set(error, "the data is cut short");
        if (extents && size)
            *list_add(extents) = range;
        reader->offset += range.size;
        end = offset + size;
    }
    return true;
}

static bool read_header(struct bundle_reader *reader, struct bundle_header *header,
                        struct error *error)
{
    if (!read_next(reader, header, sizeof *header, error))
        return false;
    if (memcmp(header->magic, BUNDLE_MAGIC, sizeof header->magic) != 0)
        return error_set(error, "no entry starts here");
    if (header->version != BUNDLE_VERSION)
        return error_set(error, "it has format %d, and this signoff reads format %d",
                         header->version, BUNDLE_VERSION);
    return true;
}

static bool read_entry(struct bundle_reader *reader, struct bundle_entry *entry,
                       struct error *error)
{
    struct bundle_header header;
    if (!read_header(reader, &header, error))
        return false;
    entry->type = le16toh(header.type);
    entry->mode = le16toh(header.mode) & ALLPERMS;
    entry->modified.tv_sec = (time_t)le64toh(header.seconds);
    entry->modified.tv_nsec = le32toh(header.nanoseconds);
    entry->size = (int64_t)le64toh(header.size);
    if (!read_name(reader, le32toh(header.path_size), &entry->path, error) ||
        (entry->type == FILE_SYMLINK && !read_name(reader, entry->size, &entry->target, error)) ||
        !check_entry(entry, error))
        return false;
    entry->data_offset = reader->offset;
    return entry->type != FILE_REGULAR || read_extents(reader, entry->size, NULL, error);
}

bool bundle_list(int bundle, struct bundle_entries *entries, struct error *error)
{
    struct bundle_reader reader;
    if (!reader_start(&reader, bundle, 0, error))
        return false;
    while (reader.offset < reader.size) {
        long long start = reader.offset;
        if (!read_entry(&reader, list_add(entries), error)) {
            bundle_entries_free(entries);
            return error_wrap(error, "bad bundle of files, at byte %lld", start);
        }
    }
    return true;
}

void bundle_entries_free(struct bundle_entries *entries)
{
    list_each (entry, entries) {
        free(entry->path);
        free(entry->target);
    }
    free(entries->items);
    *entries = (struct bundle_entries){0};
}

/* Checks them anew, since the bundle may have changed. */
bool bundle_extents(int bundle, const struct bundle_entry *entry, struct extents *extents,
                    struct error *error)
{
    struct bundle_reader reader;
    if (entry->type != FILE_REGULAR)
        return true;
    extents->size = entry->size;
    return reader_start(&reader, bundle, entry->data_offset, error) &&
           read_extents(&reader, entry->size, extents, error);
}

bool bundle_extract(int bundle, const struct bundle_entry *entry, int file, struct error *error)
{
    OWNED_EXTENTS struct extents content = {0};
    return bundle_extents(bundle, entry, &content, error) && extents_write(&content, file, error);
}

bool bundle_read_part(int bundle, const struct bundle_entry *entry, int64_t offset, size_t size,
                      struct buffer *out, struct error *error)
{
    OWNED_EXTENTS struct extents content = {0};
    size = entry->type == FILE_REGULAR ? MIN(size, (size_t)MAX(entry->size - offset, 0)) : 0;
    char *room = buffer_reserve(out, size + 1);
    bool complete = bundle_extents(bundle, entry, &content, error) &&
                    extents_read(&content, offset, room, size, error);
    buffer_resize(out, out->size + (complete ? size : 0));
    return complete;
}

bool bundle_read(int bundle, const struct bundle_entry *entry, size_t limit, struct buffer *out,
                 struct error *error)
{
    if (entry->type != FILE_REGULAR || (size_t)entry->size <= limit)
        return bundle_read_part(bundle, entry, 0, limit, out, error);
    error_format(error, "%.200s is larger than %s", entry->path, size_label((int64_t)limit).text);
    error->number = EFBIG;
    return false;
}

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
    if (!check_entry(entry, error))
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

static bool write_content(struct bundle_writer *writer, const struct extents *content,
                          struct error *error)
{
    int64_t end = 0;
    list_each (extent, content) {
        if (!write_extent(writer, extent->offset, extent->size, error) ||
            !claim_room(writer, extent->size, error) || !extent_copy(extent, writer->fd, error))
            return false;
        end = extent->offset + extent->size;
    }
    return end == content->size || write_extent(writer, content->size, 0, error);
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
    OWNED_EXTENTS struct extents content = {0};
    return bundle_extents(bundle, entry, &content, error) && write_header(writer, entry, error) &&
           write_content(writer, &content, error);
}

/* A reflink needs whole blocks on both sides, so the name is as long as it takes to reach one. */
bool bundle_add_nameless(struct bundle_writer *writer, const struct extents *content,
                         struct error *error)
{
    enum {
        DISK_BLOCK = 4096,
        HEADERS = sizeof(struct bundle_header) + sizeof(struct bundle_extent)
    };
    size_t length = content->size < REFLINK_WORTH
                        ? 1
                        : DISK_BLOCK - (writer->size + HEADERS) % DISK_BLOCK;
    OWNED_MEMORY char *name = memset(must_allocate(length + 1, 1), '_', length);
    struct bundle_entry entry = {name, FILE_REGULAR, 0600, .size = content->size};
    return write_header(writer, &entry, error) && write_content(writer, content, error);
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
    OWNED_EXTENTS struct extents content = {0};
    return extents_of_file(file, entry.size, &content, error) &&
           write_header(writer, &entry, error) && write_content(writer, &content, error);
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

bool bundle_set_mode(const struct bundle_writer *writer, int64_t start, int64_t mode,
                     struct error *error)
{
    uint16_t stored = htole16(mode & ALLPERMS);
    off_t at = lseek(writer->fd, 0, SEEK_CUR) - writer->size + start;
    return pwrite(writer->fd, &stored, sizeof stored,
                  at + (off_t)offsetof(struct bundle_header, mode)) == sizeof stored ||
           error_system(error, "cannot write");
}

struct tree_packing {
    struct bundle_writer *writer;
    const char *prefix;
    bundle_filter *wanted;
    void *context;
};

static enum tree_step pack_node(void *context, const struct tree_node *found, struct error *error)
{
    const struct tree_packing *packing = context;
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
    struct tree_packing packing = {writer, prefix, wanted, context};
    return tree_walk(folder, pack_node, NULL, &packing, error);
}
