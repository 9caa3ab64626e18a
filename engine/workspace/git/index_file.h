/* The entries of Git's index, without the file times that `git status` keeps rewriting. */
#pragma once

#include "engine/base/hash.h"
#include "engine/base/text.h"

struct index_file_entry {
    char *path;
    struct hash object;
    unsigned mode;
    unsigned stage;
    bool only_intended;     /* by git add -N */
    bool assumed_unchanged; /* by --skip-worktree or --assume-unchanged */
};

struct index_file {
    struct index_file_entry *items;
    size_t count;
};

#define OWNED_INDEX_FILE OWNED(index_file_free)

/* No bytes are an empty index. */
bool index_file_parse(const struct buffer *index, size_t hash_size, struct index_file *entries,
                      struct error *error);
void index_file_free(struct index_file *entries);
bool index_file_digest(const struct buffer *index, size_t hash_size, struct hash *digest,
                       struct error *error);
/*
 * Adds what `git update-index -z --index-info` takes to get from one to the other, the paths that
 * this stages, and a line with each new object.
 */
void index_file_difference(const struct index_file *from, const struct index_file *to,
                           struct buffer *index_info, struct strings *paths,
                           struct buffer *objects);
