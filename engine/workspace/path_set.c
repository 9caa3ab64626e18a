#include "engine/workspace/path_set.h"

#include <string.h>

static int rank(unsigned char byte)
{
    return byte == '\0' ? 0 : byte == '/' ? 1 : byte + 1;
}

int path_compare(const char *left, const char *right)
{
    while (*left && *left == *right) {
        left++;
        right++;
    }
    return rank(*left) - rank(*right);
}

char *path_join(const char *folder, const char *name)
{
    return text_format("%s%s%s", folder, *folder ? "/" : "", name);
}

size_t path_position(const void *items, size_t count, size_t item_size, const char *path)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (path_compare(*(char *const *)((const char *)items + middle * item_size), path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t position(const struct strings *set, const char *path)
{
    return path_position(set->items, set->count, sizeof(char *), path);
}

bool path_set_holds(const struct strings *set, const char *path)
{
    size_t at = position(set, path);
    return (at < set->count && text_equal(set->items[at], path)) ||
           (at > 0 && path_below(set->items[at - 1], path));
}

void path_set_remove(struct strings *set, const char *path)
{
    size_t at = position(set, path);
    while (at < set->count && path_below(path, set->items[at])) {
        free(set->items[at]);
        list_remove(set, at);
    }
}

void path_set_add(struct strings *set, const char *path)
{
    if (path_set_holds(set, path))
        return;
    path_set_remove(set, path);
    size_t at = position(set, path);
    list_add(set);
    memmove(set->items + at + 1, set->items + at, (set->count - 1 - at) * sizeof(char *));
    set->items[at] = text_copy(path);
}
