/*
 * A compact map from 64-bit fingerprints to numbers other than 0, for facts about every file in a
 * large tree. Use it only where two things with one fingerprint err on the safe side.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "engine/base/memory.h"

struct index_slot {
    uint64_t key;
    uint64_t value; /* 0 in an empty slot */
};

/* A zeroed index is empty. list_each visits every slot. */
struct index {
    struct index_slot *items;
    size_t count;
    size_t used;
};

#define OWNED_INDEX OWNED(index_free)

void index_free(struct index *index);
void index_set(struct index *index, uint64_t key, uint64_t value);
/* 0 if the key is missing. */
uint64_t index_get(const struct index *index, uint64_t key);

/* Extends a fingerprint, which starts as 0, by a number. A path's is made of its bytes. */
uint64_t fingerprint_add(uint64_t fingerprint, uint64_t number);
uint64_t fingerprint_path(const char *path);
uint64_t fingerprint_inode(const struct stat *status);
/* Changes when the file does; for a folder, only when it is replaced or its mode changes. */
uint64_t fingerprint_status(const struct stat *status);
