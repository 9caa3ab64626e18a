#include "engine/scan/excerpt.h"

void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->text);
    free(excerpt->pieces.items);
    *excerpt = (struct excerpt){0};
}

void excerpt_add(struct excerpt *excerpt, const char *text, size_t size, size_t origin)
{
    size_t at = excerpt->text.size;
    size_t count = excerpt->pieces.count;
    const struct excerpt_piece *last = count ? &excerpt->pieces.items[count - 1] : NULL;
    if (!last || last->origin + (at - last->at) != origin)
        *list_add(&excerpt->pieces) = (struct excerpt_piece){at, origin};
    buffer_add(&excerpt->text, text, size);
}

size_t excerpt_origin(const struct excerpt *excerpt, size_t at)
{
    const struct excerpt_piece *pieces = excerpt->pieces.items;
    if (excerpt->pieces.count == 0)
        return 0;
    size_t low = 0;
    for (size_t high = excerpt->pieces.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (pieces[middle].at <= at)
            low = middle;
        else
            high = middle;
    }
    return pieces[low].origin + (at - pieces[low].at);
}
