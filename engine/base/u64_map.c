#include "engine/base/u64_map.h"

enum { FIRST_SLOTS = 16 };

void u64_map_free(struct u64_map *map)
{
    free(take(*map).items);
}

/* The key's slot, or the empty one where it would go. */
static struct u64_slot *find_slot(const struct u64_map *map, uint64_t key)
{
    size_t at = key & (map->count - 1);
    while (map->items[at].key && map->items[at].key != key)
        at = (at + 1) & (map->count - 1);
    return &map->items[at];
}

static void grow(struct u64_map *map)
{
    OWNED_U64_MAP struct u64_map old = *map;
    map->count = old.count ? 2 * old.count : FIRST_SLOTS;
    map->items = must_allocate(map->count, sizeof(*map->items));
    list_each (slot, &old) {
        if (slot->key)
            *find_slot(map, slot->key) = *slot;
    }
}

int64_t *u64_map_place(struct u64_map *map, uint64_t key)
{
    if (4 * map->used >= 3 * map->count)
        grow(map);
    struct u64_slot *slot = find_slot(map, key ?: 1);
    map->used += !slot->key;
    slot->key = key ?: 1;
    return &slot->value;
}

void u64_map_set(struct u64_map *map, uint64_t key, int64_t value)
{
    *u64_map_place(map, key) = value;
}

int64_t u64_map_get(const struct u64_map *map, uint64_t key)
{
    return map->count ? find_slot(map, key ?: 1)->value : 0;
}

uint64_t fingerprint_add(uint64_t fingerprint, uint64_t number)
{
    fingerprint = (fingerprint + number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return fingerprint ^ fingerprint >> 32;
}

uint64_t fingerprint_path(const char *path)
{
    uint64_t fingerprint = 0;
    while (*path)
        fingerprint = fingerprint_add(fingerprint, (unsigned char)*path++);
    return fingerprint;
}

uint64_t fingerprint_inode(const struct stat *status)
{
    return fingerprint_add(fingerprint_add(0, status->st_dev), status->st_ino);
}

uint64_t fingerprint_status(const struct stat *status)
{
    int64_t facts[] = {status->st_size, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    uint64_t fingerprint = fingerprint_add(fingerprint_inode(status), status->st_mode);
    for (size_t i = 0; i < COUNT_OF(facts) && !S_ISDIR(status->st_mode); i++)
        fingerprint = fingerprint_add(fingerprint, facts[i]);
    return fingerprint | 1;
}
