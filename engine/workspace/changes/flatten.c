#include "engine/workspace/changes/flatten.h"

#include <fcntl.h>
#include <string.h>

#include "engine/workspace/path_set.h"

/* One long path implies a folder for each of its parts, whose paths add up to its square. */
enum { IMPLIED_PATHS_LIMIT = 64 << 20 };

struct flattening {
    const struct bundle_entries *entries;
    struct deltas *deltas;
    size_t implied_size;
    struct {
        size_t *items;
        size_t count;
    } above; /* the deltas that lead to the path in hand */
};

static int by_path_then_order(const void *left, const void *right, void *entries)
{
    size_t first = *(const size_t *)left;
    size_t second = *(const size_t *)right;
    const struct bundle_entry *items = entries;
    int order = path_compare(items[first].path, items[second].path);
    return order ? order : (first > second) - (first < second);
}

static struct delta *innermost(const struct flattening *flattening)
{
    size_t count = flattening->above.count;
    return count ? &flattening->deltas->items[flattening->above.items[count - 1]] : NULL;
}

static struct delta *add_delta(struct flattening *flattening, char *path)
{
    size_t cleared = flattening->above.count ? innermost(flattening)->cleared : 0;
    *list_add(&flattening->above) = flattening->deltas->count;
    struct delta *delta = list_add(flattening->deltas);
    *delta = (struct delta){.path = path, .after.state.type = FILE_FOLDER, .cleared = cleared};
    return delta;
}

static bool imply_folders(struct flattening *flattening, const char *path, struct error *error)
{
    struct delta *above = innermost(flattening);
    if (above && above->after.state.type == FILE_NONE) {
        above->after.state.type = FILE_FOLDER;
        above->written = NULL;
    }
    if (above && above->after.state.type != FILE_FOLDER)
        return error_set(error, "%.200s lies in something that is not a folder", path);
    const char *rest = above ? path + strlen(above->path) + 1 : path;
    for (const char *slash = strchr(rest, '/'); slash; slash = strchr(slash + 1, '/')) {
        flattening->implied_size += slash - path;
        if (flattening->implied_size > IMPLIED_PATHS_LIMIT)
            return error_set(error, "%.200s lies too deep", path);
        add_delta(flattening, text_slice(path, slash - path));
    }
    return true;
}

static bool add_entry(struct flattening *flattening, size_t number, struct error *error)
{
    const struct bundle_entry *entry = &flattening->entries->items[number];
    while (flattening->above.count && !path_below(innermost(flattening)->path, entry->path))
        flattening->above.count--;
    struct delta *delta = innermost(flattening);
    if (delta && number < delta->cleared)
        return true;
    if (!delta || !text_equal(delta->path, entry->path)) {
        if (delta && delta->after.state.type != FILE_FOLDER && entry->type == FILE_NONE)
            return true;
        if (!imply_folders(flattening, entry->path, error))
            return false;
        delta = add_delta(flattening, text_copy(entry->path));
    }
    delta->written = entry;
    delta->after.state.type = entry->type;
    if (entry->type != FILE_FOLDER)
        delta->cleared = number + 1;
    return true;
}

static bool flatten_entries(const struct bundle_entries *entries, struct deltas *deltas,
                            struct error *error)
{
    struct flattening flattening = {entries, deltas};
    OWNED_MEMORY size_t *order = must_allocate(entries->count, sizeof(*order));
    for (size_t i = 0; i < entries->count; i++)
        order[i] = i;
    qsort_r(order, entries->count, sizeof(*order), by_path_then_order, entries->items);
    size_t done = 0;
    while (done < entries->count && add_entry(&flattening, order[done], error))
        done++;
    free(flattening.above.items);
    deltas_link(deltas);
    return done == entries->count;
}

bool changeset_from_bundle(int bundle, struct changeset *set, struct error *error)
{
    set->bundle = fcntl(bundle, F_DUPFD_CLOEXEC, 0);
    return bundle_list(set->bundle, &set->entries, error) &&
           flatten_entries(&set->entries, &set->deltas, error);
}
