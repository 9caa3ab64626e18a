#include "engine/base/u64_map.h"

enum { FIRST_SLOTS = 16 };

void index_free(struct index *index)
{
    free(index->items);
    *index = (struct index){0};
}

static struct index_slot *find_slot(const struct index *index, uint64_t key)
{
    size_t at = key & (index->count - 1);
    while (index->items[at].value && index->items[at].key != key)
        at = (at + 1) & (index->count - 1);
    return &index->items[at];
}

static void grow(struct index *index)
{
    OWNED_INDEX struct index old = *index;
    index->count = old.count ? 2 * old.count : FIRST_SLOTS;
    index->items = must_allocate(index->count, sizeof(*index->items));
    list_each (slot, &old) {
        if (slot->value)
            *find_slot(index, slot->key) = *slot;
    }
}

void index_set(struct index *index, uint64_t key, uint64_t value)
{
    if (2 * index->used >= index->count)
        grow(index);
    struct index_slot *slot = find_slot(index, key);
    index->used += !slot->value;
    *slot = (struct index_slot){key, value};
}

uint64_t index_get(const struct index *index, uint64_t key)
{
    return index->count ? find_slot(index, key)->value : 0;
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
