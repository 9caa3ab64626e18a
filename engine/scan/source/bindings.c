#include "engine/scan/source/bindings.h"

#include "engine/base/text.h"

/* Values leave room for meanings, which matter more. */
enum { VALUE_LIMIT = 8192, BINDING_LIMIT = 2 * VALUE_LIMIT };

static void free_binding(void *node, UNUSED void *context)
{
    struct binding *binding = node;
    for (size_t i = 0; i < binding->meaning_count; i++)
        free(binding->meanings[i]);
    free(binding);
}

void bindings_free(struct bindings *bindings)
{
    map_each(&bindings->by_name, free_binding, NULL);
    map_free(&bindings->by_name);
}

/* Most names are bound to nothing, and the filter says so without a search. */
static size_t filter_bit(const char *name, size_t size)
{
    return (size * 797 + (size_t)name[0] * 61 + (size_t)name[size - 1] * 7) % FILTER_BITS;
}

static struct binding *find(const struct bindings *bindings, const char *name, size_t size)
{
    size_t bit = filter_bit(name, size);
    if (!(bindings->filter[bit / 64] >> bit % 64 & 1))
        return NULL;
    return map_get_bytes(&bindings->by_name, name, size);
}

const struct binding *bindings_find(const struct bindings *bindings, const char *name, size_t size)
{
    return find(bindings, name, size);
}

static struct binding *find_or_add(struct bindings *bindings, const char *name, size_t size,
                                   size_t limit)
{
    struct binding *binding = find(bindings, name, size);
    if (binding || bindings->count >= limit)
        return binding;
    binding = NEW(struct binding);
    *binding = (struct binding){name, size};
    map_set_bytes(&bindings->by_name, name, size, binding);
    size_t bit = filter_bit(name, size);
    bindings->filter[bit / 64] |= 1ULL << bit % 64;
    bindings->count++;
    return binding;
}

bool bindings_add_meaning(struct bindings *bindings, const char *name, size_t size,
                          const char *meaning)
{
    struct binding *binding = find_or_add(bindings, name, size, BINDING_LIMIT);
    for (size_t i = 0; binding && i < binding->meaning_count; i++)
        if (text_equal(binding->meanings[i], meaning))
            return true;
    if (!binding || binding->meaning_count == MEANING_LIMIT)
        return false;
    binding->meanings[binding->meaning_count++] = text_copy(meaning);
    return true;
}

void bindings_set_value(struct bindings *bindings, const char *name, size_t size, size_t value)
{
    struct binding *binding = find_or_add(bindings, name, size, VALUE_LIMIT);
    if (binding)
        binding->value = value;
}
