#include "engine/audit/keys.h"

#include <sodium/randombytes.h>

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
