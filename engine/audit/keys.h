/*
 * Small stand-ins for ids and hashes, so that a million of them fit in a few megabytes. A key is a
 * 64-bit SipHash under a random secret: nobody can choose two names that share one.
 */
#pragma once

#include <sodium/crypto_shorthash.h>

#include "engine/audit/record.h"

struct key_secret {
    unsigned char bytes[crypto_shorthash_KEYBYTES];
};

struct key_secret key_secret_new(void);
uint64_t key_of(const struct key_secret *secret, const void *data, size_t size);

struct key_slot {
    uint64_t key; /* 0 in an empty slot */
    int64_t value;
};

/* A number for each name. A zeroed table is empty. */
struct key_table {
    struct key_secret secret;
    struct key_slot *slots;
    size_t capacity;
    size_t count;
};

#define OWNED_KEY_TABLE OWNED(key_table_free)

void key_table_free(struct key_table *table);
/* The name's number, which starts as 0. The place lasts until the next call. */
int64_t *key_table_place(struct key_table *table, struct span name);
/* 0 for a name that was never given a place. */
int64_t key_table_get(const struct key_table *table, struct span name);
