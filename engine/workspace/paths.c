#include "engine/workspace/paths.h"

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

static size_t cover_position(const struct strings *cover, const char *path)
{
    return path_position(cover->items, cover->count, sizeof(char *), path);
}

bool cover_holds(const struct strings *cover, const char *path)
{
    size_t at = cover_position(cover, path);
    return (at < cover->count && text_equal(cover->items[at], path)) ||
           (at > 0 && path_below(cover->items[at - 1], path));
}

void cover_remove(struct strings *cover, const char *path)
{
    size_t at = cover_position(cover, path);
    while (at < cover->count && path_below(path, cover->items[at])) {
        free(cover->items[at]);
        list_remove(cover, at);
    }
}

void cover_add(struct strings *cover, const char *path)
{
    if (cover_holds(cover, path))
        return;
    cover_remove(cover, path);
    size_t at = cover_position(cover, path);
    list_add(cover);
    memmove(cover->items + at + 1, cover->items + at, (cover->count - 1 - at) * sizeof(char *));
    cover->items[at] = text_copy(path);
}
