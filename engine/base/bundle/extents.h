/*
 * A regular file's content as a list of the places where its data lies: in the file itself, in a
 * bundle, or partly in each. Work on it takes time that follows the data and not the holes.
 */
#pragma once

#include <stdint.h>

#include "engine/base/memory.h"

/* `size` bytes that belong at `offset` in a file and stand at `source` in the borrowed `fd`. */
struct extent {
    int fd;
    int64_t source;
    int64_t offset;
    int64_t size;
};

/* In rising order, and none is empty. What lies between them is a hole. */
struct extents {
    struct extent *items;
    size_t count;
    int64_t size; /* of the file */
};

#define OWNED_EXTENTS OWNED(extents_free)

/* From this size on, it pays to ask the file system to share data rather than copy it. */
enum { REFLINK_WORTH = 1 << 20 };

void extents_free(struct extents *extents);
/* Fills an empty list with the first `size` bytes of an open file. */
bool extents_of_file(int file, int64_t size, struct extents *extents, struct error *error);
/* Makes `to` longer by the `size` bytes that `from` has at `offset`. */
void extents_append(struct extents *to, const struct extents *from, int64_t offset, int64_t size);

/* The first offset from this one on that has data, or else the file's size. */
int64_t extents_next_data(const struct extents *extents, int64_t offset);
/* Holes read as zeros, and so does whatever has been cut off a source meanwhile. */
bool extents_read(const struct extents *extents, int64_t offset, void *data, size_t size,
                  struct error *error);
/* Writes the bytes at the offset of `to`, as a reflink where the file system can. */
bool extent_copy(const struct extent *extent, int to, struct error *error);
/* Makes an empty file hold the content. */
bool extents_write(const struct extents *extents, int file, struct error *error);
