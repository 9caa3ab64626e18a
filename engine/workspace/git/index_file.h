/* The entries of Git's index, without the file times that `git status` keeps rewriting. */
#pragma once

#include "engine/base/hash.h"
#include "engine/base/text.h"

struct staged_entry {
    char *path;
    struct hash object;
    unsigned mode;
    unsigned stage;
    bool only_intended; /* by git add -N */
    bool overlooked;    /* by --skip-worktree or --assume-unchanged */
};

struct staged {
    struct staged_entry *items;
    size_t count;
};

#define OWNED_STAGED OWNED(staged_free)

/* No bytes are an empty index. */
bool staged_parse(const struct buffer *index, size_t hash_size, struct staged *staged,
                  struct error *error);
void staged_free(struct staged *staged);
bool staged_digest(const struct buffer *index, size_t hash_size, struct hash *digest,
                   struct error *error);
/*
 * Adds what `git update-index -z --index-info` takes to get from one to the other, the paths that
 * this stages, and a line with each new object.
 */
void staged_difference(const struct staged *from, const struct staged *to, struct buffer *orders,
                       struct strings *paths, struct buffer *objects);
