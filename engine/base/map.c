#include "engine/base/map.h"

#include <search.h>
#include <string.h>

#include "engine/base/text.h"

struct pair {
    char *key;
    void *value;
};

static int compare_keys(const void *left, const void *right)
{
    return strcmp(((const struct pair *)left)->key, ((const struct pair *)right)->key);
}

static void pair_free(void *pair)
{
    free(((struct pair *)pair)->key);
    free(pair);
}

void map_free(struct map *map)
{
    tdestroy(take(map->root), pair_free);
}

static struct pair *find(const struct map *map, const char *key)
{
    struct pair **found = tfind(&(struct pair){(char *)key}, &map->root, compare_keys);
    return found ? *found : NULL;
}

void *map_get(const struct map *map, const char *key)
{
    const struct pair *pair = find(map, key);
    return pair ? pair->value : NULL;
}

void map_set(struct map *map, const char *key, void *value)
{
    struct pair *pair = find(map, key);
    if (pair) {
        tdelete(pair, &map->root, compare_keys);
        pair_free(pair);
    }
    if (value) {
        pair = NEW(struct pair);
        *pair = (struct pair){text_copy(key), value};
        must_exist(tsearch(pair, &map->root, compare_keys));
    }
}
