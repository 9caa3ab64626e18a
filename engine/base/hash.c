#include "engine/base/hash.h"

#include <nettle/cmac.h>
#include <string.h>
#include <sys/random.h>

#include "engine/base/memory.h"

#define DIGEST(function, state, bytes) NETTLE_DIGEST(function, state, sizeof(bytes), bytes)

/* Nettle's base16 makes a call for each byte, which is a tenth of verifying a log. */
static struct hash spell(const unsigned char bytes[SHA256_DIGEST_SIZE])
{
    struct hash hash = {0};
    for (size_t i = 0; i < SHA256_DIGEST_SIZE; i++) {
        hash.hex[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        hash.hex[2 * i + 1] = "0123456789abcdef"[bytes[i] & 15];
    }
    return hash;
}

/* Up to 256 bytes come whole, and no signal interrupts them. */
static void fill_randomly(unsigned char *bytes, size_t size)
{
    if (getrandom(bytes, size, 0) != (ssize_t)size)
        abort();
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
    DIGEST(sha256_digest, &hasher->state, bytes);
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
    fill_randomly(bytes, sizeof(bytes));
    struct hash hash = spell(bytes);
    hash.hex[digits < HASH_LENGTH ? digits : HASH_LENGTH] = '\0';
    return hash;
}

uint64_t hash_keyed(const void *data, size_t size)
{
    static struct cmac_aes128_ctx mac;
    static bool has_key;
    unsigned char bytes[CMAC128_DIGEST_SIZE];
    if (!has_key) {
        fill_randomly(bytes, AES128_KEY_SIZE);
        cmac_aes128_set_key(&mac, bytes);
        has_key = true;
    }
    if (size > 0)
        cmac_aes128_update(&mac, size, data);
    DIGEST(cmac_aes128_digest, &mac, bytes);
    uint64_t hash;
    memcpy(&hash, bytes, sizeof(hash));
    return hash;
}
