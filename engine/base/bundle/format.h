/*
 * How a bundle lies on disk; for bundle*.c alone. Numbers are little-endian.
 *
 * A bundle is a run of entries. Each is a header, its path, a symlink's target, and for a regular
 * file the extents that hold its data, in rising order, until one ends at the file's size. What
 * lies between extents is a hole; a final hole is closed by an empty extent at the file's size.
 */
#pragma once

#include <endian.h>

#include "engine/base/bundle/bundle.h"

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

/* `size` bytes that belong at `offset` in a file and stand at `source` in the descriptor `fd`. */
struct stretch {
    int fd;
    int64_t source;
    int64_t offset;
    int64_t size;
};

typedef bool stretch_visitor(void *context, const struct stretch *stretch, struct error *error);

/* Checks each extent of a regular file anew, since the bundle may have changed, and visits it. */
bool bundle_each_stretch(int bundle, const struct bundle_entry *entry, stretch_visitor *visit,
                         void *context, struct error *error);
/* Writes the stretch's bytes at the offset of `to`. */
bool bundle_copy_stretch(const struct stretch *stretch, int to, struct error *error);
/* What both writing and reading ask of an entry. */
bool bundle_check_entry(const struct bundle_entry *entry, struct error *error);
