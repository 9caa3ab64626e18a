#include "engine/scan/match/excerpt.h"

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

static const struct excerpt_piece *piece_at(const struct excerpt *excerpt, size_t at)
{
    size_t low = 0;
    for (size_t high = excerpt->pieces.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (excerpt->pieces.items[middle].at <= at)
            low = middle;
        else
            high = middle;
    }
    return &excerpt->pieces.items[low];
}

void excerpt_add_part(struct excerpt *excerpt, const struct excerpt *from, size_t start, size_t end)
{
    while (start < end) {
        const struct excerpt_piece *piece = piece_at(from, start);
        bool last = piece + 1 == from->pieces.items + from->pieces.count;
        size_t stop = last || piece[1].at > end ? end : piece[1].at;
        excerpt_add(excerpt, from->text.data + start, stop - start,
                    piece->origin + (start - piece->at));
        start = stop;
    }
}

size_t excerpt_origin(const struct excerpt *excerpt, size_t at)
{
    if (excerpt->pieces.count == 0)
        return 0;
    const struct excerpt_piece *piece = piece_at(excerpt, at);
    return piece->origin + (at - piece->at);
}
