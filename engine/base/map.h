/*
 * From strings or other bytes to pointers, in a balanced tree. A zeroed map is empty. It copies its
 * keys and owns no value.
 */
#pragma once

#include "engine/base/memory.h"

struct map {
    void *root;
};

#define OWNED_MAP OWNED(map_free)

void map_free(struct map *map);
/* NULL if the key is not there. */
void *map_get(const struct map *map, const char *key);
void *map_get_bytes(const struct map *map, const void *key, size_t size);
/* A NULL value removes the key. */
void map_set(struct map *map, const char *key, void *value);
void map_set_bytes(struct map *map, const void *key, size_t size, void *value);
/* `visit` may free the value, but not change the map. */
void map_each(const struct map *map, void (*visit)(void *value, void *context), void *context);
