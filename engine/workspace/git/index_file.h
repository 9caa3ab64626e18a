/* Git's index: reading its entries, and writing a new one. */
#pragma once

#include <sys/stat.h>

#include "engine/base/hash.h"
#include "engine/base/text.h"

enum { GIT_SHA1_SIZE = 20, GIT_SHA256_SIZE = 32 };
enum { GIT_MODE_SUBMODULE = 0160000 };

/* What Git noted of a file when it last found it unchanged. All zero if it never did. */
struct index_file_status {
    uint32_t changed[2]; /* seconds and nanoseconds */
    uint32_t modified[2];
    uint32_t device, inode, owner, group, size;
};

struct index_file_entry {
    char *path;
    struct hash object;
    unsigned mode;
    unsigned stage;
    bool only_intended;     /* by git add -N */
    bool assumed_unchanged; /* by --assume-unchanged */
    bool skipped;           /* by --skip-worktree, or outside a sparse checkout */
    struct index_file_status status;
};

struct index_file {
    struct index_file_entry *items;
    size_t count;
    struct buffer trees; /* the cache of the trees that the entries make up */
};

#define OWNED_INDEX_FILE OWNED(index_file_free)

/* No bytes are an empty index. */
bool index_file_parse(const struct buffer *index, size_t hash_size, struct index_file *entries,
                      struct error *error);
void index_file_free(struct index_file *entries);
/* Leaves out the file times, which `git status` keeps rewriting. */
bool index_file_digest(const struct buffer *index, size_t hash_size, struct hash *digest,
                       struct error *error);

void index_file_sort(struct index_file *entries);
/* The path's entry of the lowest stage, or NULL. */
struct index_file_entry *index_file_find(const struct index_file *entries, const char *path);
/* The first entry below a folder, or NULL. */
struct index_file_entry *index_file_find_below(const struct index_file *entries,
                                               const char *folder);
struct index_file_status index_file_status_of(const struct stat *status);
/* The cached trees are those of `model` that these entries leave as they are. */
void index_file_write(const struct index_file *entries, const struct index_file *model,
                      size_t hash_size, struct buffer *index);

/* The hash by which Git names objects, fed piece by piece. */
struct git_hasher {
    const struct nettle_hash *kind;
    struct sha256_ctx state; /* the larger of the two */
};

void git_hasher_start(struct git_hasher *hasher, size_t hash_size);
void git_hasher_add(struct git_hasher *hasher, const void *data, size_t size);
struct hash git_hasher_finish(struct git_hasher *hasher);
