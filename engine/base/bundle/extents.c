#include "engine/base/bundle/extents.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/file.h"

enum { COPY_CHUNK = 128 << 10 };

void extents_free(struct extents *extents)
{
    free(take(*extents).items);
}

/* Where the next data or hole begins, or `size` if none does before that. */
static int64_t seek_within(int file, int64_t from, int whence, int64_t size)
{
    int64_t found = lseek(file, from, whence);
    return found > size || (found < 0 && errno == ENXIO) ? size : found;
}

bool extents_of_file(int file, int64_t size, struct extents *extents, struct error *error)
{
    extents->size = size;
    for (int64_t end = 0; end < size;) {
        int64_t start = seek_within(file, end, SEEK_DATA, size);
        end = start < 0 || start == size ? start : seek_within(file, start, SEEK_HOLE, size);
        if (end < 0)
            return error_system(error, "cannot find its data");
        if (end == start && end < size)
            return error_set(error, "it changed while it was read");
        if (end > start)
            *list_add(extents) = (struct extent){file, start, start, end - start};
    }
    return true;
}

/* The index of the first extent that ends after the offset, or the count. */
static size_t first_after(const struct extents *extents, int64_t offset)
{
    size_t low = 0;
    for (size_t high = extents->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (extents->items[middle].offset + extents->items[middle].size <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void extents_append(struct extents *to, const struct extents *from, int64_t offset, int64_t size)
{
    for (size_t i = first_after(from, offset); i < from->count; i++) {
        const struct extent *whole = &from->items[i];
        int64_t start = MAX(whole->offset, offset);
        int64_t end = MIN(whole->offset + whole->size, offset + size);
        if (start >= end)
            break;
        *list_add(to) = (struct extent){whole->fd, whole->source + (start - whole->offset),
                                        to->size + (start - offset), end - start};
    }
    to->size += size;
}

int64_t extents_next_data(const struct extents *extents, int64_t offset)
{
    size_t first = first_after(extents, offset);
    return first < extents->count ? MAX(extents->items[first].offset, offset) : extents->size;
}

bool extents_read(const struct extents *extents, int64_t offset, void *data, size_t size,
                  struct error *error)
{
    OWNED_EXTENTS struct extents part = {0};
    extents_append(&part, extents, offset, (int64_t)size);
    memset(data, 0, size);
    list_each (extent, &part) {
        if (fd_read_at(extent->fd, extent->source, (char *)data + extent->offset, extent->size,
                       error) < 0)
            return false;
    }
    return true;
}

/* Returns how much the kernel took on: it declines between file systems, and for a pipe. */
static int64_t copy_in_kernel(const struct extent *extent, int to)
{
    off64_t at = extent->source;
    int64_t end = extent->source + extent->size;
    while (at < end && copy_file_range(extent->fd, &at, to, NULL, end - at, 0) > 0)
        continue;
    return at - extent->source;
}

bool extent_copy(const struct extent *extent, int to, struct error *error)
{
    OWNED_MEMORY char *chunk = must_resize(NULL, MIN(extent->size, COPY_CHUNK) + 1, 1);
    int64_t done = extent->size < REFLINK_WORTH ? 0 : copy_in_kernel(extent, to);
    while (done < extent->size) {
        int64_t count = fd_read_at(extent->fd, extent->source + done, chunk,
                                   MIN(extent->size - done, COPY_CHUNK), error);
        if (count == 0)
            return error_set(error, "the data is cut short");
        if (count < 0 || !fd_write_all(to, chunk, count, error))
            return false;
        done += count;
    }
    return true;
}

bool extents_write(const struct extents *extents, int file, struct error *error)
{
    int64_t end = 0;
    list_each (extent, extents) {
        if (lseek(file, extent->offset, SEEK_SET) < 0)
            return error_system(error, "cannot write");
        if (!extent_copy(extent, file, error))
            return false;
        end = extent->offset + extent->size;
    }
    return end == extents->size || ftruncate(file, extents->size) == 0 ||
           error_system(error, "cannot write");
}
