/* SHA-256 in lower-case hex, random names, and hashes for tables. */
#pragma once

#include <nettle/sha2.h>
#include <nettle/version.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if NETTLE_VERSION_MAJOR >= 4
#define NETTLE_DIGEST(function, state, size, bytes) function(state, bytes)
#else
#define NETTLE_DIGEST(function, state, size, bytes) function(state, size, bytes)
#endif

enum { HASH_LENGTH = 64 };

struct hash {
    char hex[HASH_LENGTH + 1];
};

struct hasher {
    struct sha256_ctx state;
};

struct hash hash_bytes(const void *data, size_t size);
void hasher_start(struct hasher *hasher);
void hasher_add(struct hasher *hasher, const void *data, size_t size);
struct hash hasher_finish(struct hasher *hasher);

bool hash_is_valid(const char *text);
/* `digits` unguessable hex digits, at most HASH_LENGTH. */
struct hash hash_random(size_t digits);
/* AES-CMAC under this process's random key: nobody can choose two texts with one hash. */
uint64_t hash_keyed(const void *data, size_t size);
