#include "engine/base/hash.h"

#include <sodium/randombytes.h>
#include <sodium/utils.h>
#include <string.h>

static struct hash spell(const unsigned char bytes[crypto_hash_sha256_BYTES])
{
    struct hash hash;
    sodium_bin2hex(hash.hex, sizeof(hash.hex), bytes, crypto_hash_sha256_BYTES);
    return hash;
}

void hasher_start(struct hasher *hasher)
{
    crypto_hash_sha256_init(&hasher->state);
}

void hasher_add(struct hasher *hasher, const void *data, size_t size)
{
    crypto_hash_sha256_update(&hasher->state, data, size);
}

struct hash hasher_finish(struct hasher *hasher)
{
    unsigned char bytes[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_final(&hasher->state, bytes);
    return spell(bytes);
}

struct hash hash_bytes(const void *data, size_t size)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, data, size);
    return hasher_finish(&hasher);
}

bool hash_is_valid(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == HASH_LENGTH && !text[HASH_LENGTH];
}

struct hash hash_random(size_t digits)
{
    unsigned char bytes[crypto_hash_sha256_BYTES];
    randombytes_buf(bytes, sizeof(bytes));
    struct hash hash = spell(bytes);
    hash.hex[digits < HASH_LENGTH ? digits : HASH_LENGTH] = '\0';
    return hash;
}
