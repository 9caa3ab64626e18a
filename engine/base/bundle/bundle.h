/*
 * A bundle is a tree of files, or the changes to one, in a single file. Inputs, what a run wrote,
 * and what goes back to a proposer all travel this way. Holes in sparse files stay holes.
 *
 * Entries apply in order. Every bundle is untrusted: reading refuses paths that are absolute or
 * hold an empty, "." or ".." part, and unpacking follows no link. Bundles are read with pread, so a
 * descriptor's offset does not matter. An empty file is an empty bundle.
 */
#pragma once

#include "engine/base/bundle/extents.h"
#include "engine/base/text.h"
#include "engine/base/tree.h"

struct bundle_entry {
    char *path;
    enum file_type type; /* FILE_NONE: whatever was here is removed, with all below it */
    int64_t mode;        /* permission bits */
    struct timespec modified;
    int64_t size;
    char *target;        /* of a symlink */
    int64_t data_offset; /* where reading found a regular file's content */
};

struct bundle_entries {
    struct bundle_entry *items;
    size_t count;
};

#define OWNED_ENTRIES OWNED(bundle_entries_free)

/* Writes at the descriptor's offset, and fails with EFBIG once the bundle would pass `limit`. */
struct bundle_writer {
    int fd;
    int64_t limit;
    int64_t size;
};

/* An entry with its content, if it is a regular file, in memory (entry->size bytes). */
bool bundle_add(struct bundle_writer *writer, const struct bundle_entry *entry, const void *content,
                struct error *error);
/* The one file, link or folder (without its contents) at `name` in `folder`, as `path`. */
bool bundle_add_file(struct bundle_writer *writer, int folder, const char *name, const char *path,
                     struct error *error);
/* Changes the mode of the entry that was added when the writer's size was `start`. */
bool bundle_set_mode(const struct bundle_writer *writer, int64_t start, int64_t mode,
                     struct error *error);
/* An entry of another bundle. */
bool bundle_add_from(struct bundle_writer *writer, int bundle, const struct bundle_entry *entry,
                     struct error *error);
/* A regular file that is known by its place in the list, and never unpacked. */
bool bundle_add_nameless(struct bundle_writer *writer, const struct extents *content,
                         struct error *error);
/* All below an open folder, under `prefix` ("" for none), less what `wanted` (or NULL) refuses. */
typedef bool bundle_filter(void *context, const char *path, const struct stat *status);
bool bundle_add_tree(struct bundle_writer *writer, int folder, const char *prefix,
                     bundle_filter *wanted, void *context, struct error *error);

bool bundle_list(int bundle, struct bundle_entries *entries, struct error *error);
void bundle_entries_free(struct bundle_entries *entries);
/* Fills an empty list. It stays empty unless the entry is a regular file. */
bool bundle_extents(int bundle, const struct bundle_entry *entry, struct extents *extents,
                    struct error *error);
/* A regular file's content: into an empty file, or into memory (EFBIG past `limit`). */
bool bundle_extract(int bundle, const struct bundle_entry *entry, int file, struct error *error);
bool bundle_read(int bundle, const struct bundle_entry *entry, size_t limit, struct buffer *out,
                 struct error *error);
/* Up to `size` bytes of it, from an offset that is not negative. */
bool bundle_read_part(int bundle, const struct bundle_entry *entry, int64_t offset, size_t size,
                      struct buffer *out, struct error *error);
/*
 * Applies every entry below an open folder, without set-id bits or special files. An entry replaces
 * what is at its path, but only FILE_NONE removes a folder that has contents. A time of zero
 * becomes the present. A malformed bundle changes nothing.
 */
bool bundle_unpack(int bundle, int folder, struct error *error);
/* The same, but `adjust` sees each entry first, to replace its path or skip it as FILE_SPECIAL. */
typedef bool bundle_adjuster(void *context, struct bundle_entry *entry, struct error *error);
bool bundle_unpack_adjusted(int bundle, int folder, bundle_adjuster *adjust, void *context,
                            struct error *error);
