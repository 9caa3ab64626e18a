#include "engine/base/map.h"

#include <search.h>
#include <string.h>

struct map_pair {
    const void *key; /* in the tree, it follows the pair in the same allocation */
    size_t size;
    void *value;
};

static int compare_keys(const void *left, const void *right)
{
    const struct map_pair *a = left;
    const struct map_pair *b = right;
    return a->size != b->size ? (a->size < b->size ? -1 : 1) : memcmp(a->key, b->key, a->size);
}

void map_free(struct map *map)
{
    tdestroy(take(map->root), free);
}

static struct map_pair *find(const struct map *map, const void *key, size_t size)
{
    struct map_pair **found = tfind(&(struct map_pair){key, size}, &map->root, compare_keys);
    return found ? *found : NULL;
}

void *map_get_bytes(const struct map *map, const void *key, size_t size)
{
    const struct map_pair *pair = find(map, key, size);
    return pair ? pair->value : NULL;
}

void *map_get(const struct map *map, const char *key)
{
    return map_get_bytes(map, key, strlen(key));
}

void map_set_bytes(struct map *map, const void *key, size_t size, void *value)
{
    OWNED_MEMORY struct map_pair *old = find(map, key, size);
    if (old)
        tdelete(old, &map->root, compare_keys);
    if (value) {
        struct map_pair *pair = must_allocate(1, sizeof(*pair) + size);
        *pair = (struct map_pair){memcpy(pair + 1, key, size), size, value};
        must_exist(tsearch(pair, &map->root, compare_keys));
    }
}

void map_set(struct map *map, const char *key, void *value)
{
    map_set_bytes(map, key, strlen(key), value);
}

struct map_visitor {
    void (*visit)(void *value, void *context);
    void *context;
};

static void visit_node(const void *node, VISIT order, void *context)
{
    const struct map_visitor *visitor = context;
    if (order == postorder || order == leaf)
        visitor->visit((*(struct map_pair *const *)node)->value, visitor->context);
}

void map_each(const struct map *map, void (*visit)(void *value, void *context), void *context)
{
    twalk_r(map->root, visit_node, &(struct map_visitor){visit, context});
}
