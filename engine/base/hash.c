#include "engine/base/hash.h"

#include <nettle/version.h>
#include <sodium/randombytes.h>
#include <sodium/utils.h>
#include <string.h>

static struct hash spell(const unsigned char bytes[SHA256_DIGEST_SIZE])
{
    struct hash hash;
    sodium_bin2hex(hash.hex, sizeof(hash.hex), bytes, SHA256_DIGEST_SIZE);
    return hash;
}

void hasher_start(struct hasher *hasher)
{
    sha256_init(&hasher->state);
}

void hasher_add(struct hasher *hasher, const void *data, size_t size)
{
    if (size > 0)
        sha256_update(&hasher->state, size, data);
}

struct hash hasher_finish(struct hasher *hasher)
{
    unsigned char bytes[SHA256_DIGEST_SIZE];
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(&hasher->state, bytes);
#else
    sha256_digest(&hasher->state, sizeof(bytes), bytes);
#endif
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
    unsigned char bytes[SHA256_DIGEST_SIZE];
    randombytes_buf(bytes, sizeof(bytes));
    struct hash hash = spell(bytes);
    hash.hex[digits < HASH_LENGTH ? digits : HASH_LENGTH] = '\0';
    return hash;
}
