#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/bundle/format.h"
#include "engine/base/file.h"
#include "engine/base/tree.h"

enum { COPY_CHUNK = 128 << 10, NANOSECONDS_PER_SECOND = 1000000000 };

struct reader {
    int fd;
    int64_t offset;
    int64_t size;
};

static bool reader_start(struct reader *reader, int bundle, int64_t offset, struct error *error)
{
    struct stat status;
    if (fstat(bundle, &status) < 0)
        return error_system(error, "cannot read the bundle");
    if (!S_ISREG(status.st_mode))
        return error_set(error, "the bundle is not a regular file");
    *reader = (struct reader){bundle, offset, status.st_size};
    return true;
}

static bool read_at(int fd, int64_t offset, void *data, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pread(fd, (char *)data + done, size - done, offset + (off_t)done));
        if (count < 0)
            return error_system(error, "cannot read");
        if (count == 0)
            return error_set(error, "the data is cut short");
        done += (size_t)count;
    }
    return true;
}

static bool read_next(struct reader *reader, void *data, size_t size, struct error *error)
{
    if (!read_at(reader->fd, reader->offset, data, size, error))
        return false;
    reader->offset += (int64_t)size;
    return true;
}

static bool read_name(struct reader *reader, uint64_t size, char **name, struct error *error)
{
    if (size > BUNDLE_PATH_LIMIT)
        return error_set(error, "a name is longer than %s", size_label(BUNDLE_PATH_LIMIT).text);
    *name = must_allocate(size + 1, 1);
    return read_next(reader, *name, size, error) &&
           (strlen(*name) == size || error_set(error, "a name holds a NUL byte"));
}

bool bundle_check_entry(const struct bundle_entry *entry, struct error *error)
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

/* `visit` may be NULL. */
static bool read_extents(struct reader *reader, uint64_t file_size, stretch_visitor *visit,
                         void *context, struct error *error)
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
        struct stretch stretch = {reader->fd, reader->offset, (int64_t)offset, (int64_t)size};
        if (stretch.size > reader->size - reader->offset)
            return error_set(error, "the data is cut short");
        if (visit && !visit(context, &stretch, error))
            return false;
        reader->offset += stretch.size;
        end = offset + size;
    }
    return true;
}

static bool read_header(struct reader *reader, struct bundle_header *header, struct error *error)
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

static bool read_entry(struct reader *reader, struct bundle_entry *entry, struct error *error)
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
        !bundle_check_entry(entry, error))
        return false;
    entry->data_offset = reader->offset;
    return entry->type != FILE_REGULAR || read_extents(reader, entry->size, NULL, NULL, error);
}

bool bundle_list(int bundle, struct bundle_entries *entries, struct error *error)
{
    struct reader reader;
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

bool bundle_each_stretch(int bundle, const struct bundle_entry *entry, stretch_visitor *visit,
                         void *context, struct error *error)
{
    struct reader reader;
    return entry->type != FILE_REGULAR ||
           (reader_start(&reader, bundle, entry->data_offset, error) &&
            read_extents(&reader, entry->size, visit, context, error));
}

bool bundle_copy_stretch(const struct stretch *stretch, int to, struct error *error)
{
    OWNED_MEMORY char *chunk = must_resize(NULL, MIN(stretch->size, COPY_CHUNK) + 1, 1);
    for (int64_t done = 0; done < stretch->size; done += COPY_CHUNK) {
        size_t size = MIN(stretch->size - done, COPY_CHUNK);
        if (!read_at(stretch->fd, stretch->source + done, chunk, size, error) ||
            !fd_write_all(to, chunk, size, error))
            return false;
    }
    return true;
}

static bool stretch_to_file(void *context, const struct stretch *stretch, struct error *error)
{
    int file = *(int *)context;
    if (stretch->size == 0)
        return ftruncate(file, stretch->offset) == 0 || error_system(error, "cannot write");
    if (lseek(file, stretch->offset, SEEK_SET) < 0)
        return error_system(error, "cannot write");
    return bundle_copy_stretch(stretch, file, error);
}

bool bundle_extract(int bundle, const struct bundle_entry *entry, int file, struct error *error)
{
    return bundle_each_stretch(bundle, entry, stretch_to_file, &file, error);
}

/* The bytes of a file from `offset` up to `end` belong in `content`. */
struct window {
    char *content;
    int64_t offset;
    int64_t end;
};

static bool stretch_to_memory(void *context, const struct stretch *stretch, struct error *error)
{
    const struct window *window = context;
    int64_t from = MAX(stretch->offset, window->offset);
    int64_t to = MIN(stretch->offset + stretch->size, window->end);
    return from >= to || read_at(stretch->fd, stretch->source + (from - stretch->offset),
                                 window->content + (from - window->offset), to - from, error);
}

bool bundle_read_part(int bundle, const struct bundle_entry *entry, int64_t offset, size_t size,
                      struct buffer *out, struct error *error)
{
    size = entry->type == FILE_REGULAR ? MIN(size, (size_t)MAX(entry->size - offset, 0)) : 0;
    struct window window = {buffer_reserve(out, size + 1), offset, offset + (int64_t)size};
    memset(window.content, 0, size);
    bool complete = bundle_each_stretch(bundle, entry, stretch_to_memory, &window, error);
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
