/*
 * A compact hash table from 64-bit keys to numbers, for facts about a million files or records. A
 * key is a name's hash_keyed, which nobody can make collide; or else a fingerprint, where two
 * things with one fingerprint err on the safe side.
 */
#pragma once

#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/hash.h"
#include "engine/base/memory.h"

struct u64_slot {
    uint64_t key; /* 0 in an empty slot, so the key 0 is stored as 1 */
    int64_t value;
};

/* A zeroed map is empty. list_each visits every slot; the value of an empty one is 0. */
struct u64_map {
    struct u64_slot *items;
    size_t count;
    size_t used;
};

#define OWNED_U64_MAP OWNED(u64_map_free)

void u64_map_free(struct u64_map *map);
/* 0 if the key is missing. */
int64_t u64_map_get(const struct u64_map *map, uint64_t key);
void u64_map_set(struct u64_map *map, uint64_t key, int64_t value);
/* The key's number, which starts as 0. The place lasts until the map is next changed. */
int64_t *u64_map_place(struct u64_map *map, uint64_t key);

static inline uint64_t text_key(const char *text)
{
    return hash_keyed(text, strlen(text));
}

/* Extends a fingerprint, which starts as 0, by a number. A path's is made of its bytes. */
uint64_t fingerprint_add(uint64_t fingerprint, uint64_t number);
uint64_t fingerprint_path(const char *path);
uint64_t fingerprint_inode(const struct stat *status);
/* Changes when the file does; for a folder, only when it is replaced or its mode changes. */
uint64_t fingerprint_status(const struct stat *status);
