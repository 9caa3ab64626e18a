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
