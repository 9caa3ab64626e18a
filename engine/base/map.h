/* From strings to pointers. A zeroed map is empty. It copies its keys and owns no value. */
#pragma once

#include "engine/base/memory.h"

struct map {
    void *root;
};

#define OWNED_MAP OWNED(map_free)

void map_free(struct map *map);
/* NULL if the key is not there. */
void *map_get(const struct map *map, const char *key);
/* A NULL value removes the key. */
void map_set(struct map *map, const char *key, void *value);
