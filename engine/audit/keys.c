#include "engine/audit/keys.h"

#include <sodium/randombytes.h>

enum { FIRST_CAPACITY = 256 };

struct key_secret key_secret_new(void)
{
    struct key_secret secret;
    randombytes_buf(secret.bytes, sizeof(secret.bytes));
    return secret;
}

uint64_t key_of(const struct key_secret *secret, const void *data, size_t size)
{
    uint64_t key = 0;
    crypto_shorthash((unsigned char *)&key, data, size, secret->bytes);
    return key ? key : 1;
}

void key_table_free(struct key_table *table)
{
    free(take(*table).slots);
}

/* The key's slot, or the empty one where it would go. */
static struct key_slot *find_slot(const struct key_table *table, uint64_t key)
{
    size_t mask = table->capacity - 1;
    size_t at = key & mask;
    while (table->slots[at].key && table->slots[at].key != key)
        at = (at + 1) & mask;
    return &table->slots[at];
}

static void grow(struct key_table *table)
{
    OWNED_KEY_TABLE struct key_table old = *table;
    if (old.capacity == 0)
        table->secret = key_secret_new();
    table->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    table->slots = must_allocate(table->capacity, sizeof(struct key_slot));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find_slot(table, old.slots[i].key) = old.slots[i];
}

int64_t *key_table_place(struct key_table *table, struct span name)
{
    if (4 * table->count >= 3 * table->capacity)
        grow(table);
    uint64_t key = key_of(&table->secret, name.data, name.size);
    struct key_slot *slot = find_slot(table, key);
    table->count += slot->key == 0;
    slot->key = key;
    return &slot->value;
}

int64_t key_table_get(const struct key_table *table, struct span name)
{
    if (table->count == 0)
        return 0;
    return find_slot(table, key_of(&table->secret, name.data, name.size))->value;
}
