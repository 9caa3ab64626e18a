#include "engine/workspace/changes/blocks.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/node.h"

enum {
    BLOCK = 16 << 10,
    SEARCH_REACH = 512 << 10,
    IN_MEMORY_LIMIT = 16 << 20,
};

/* Looks for each block of the new file in the old one. Runs rise on both sides. */
struct block_search {
    const struct extents *before;
    int64_t passed; /* where the last run ends in the old file */
    char block[BLOCK];
    char window[2 * SEARCH_REACH + BLOCK];
};

/* Looks within `reach` of an offset in the old file, unless *found is set already. */
static bool look_near(struct block_search *search, int64_t offset, int64_t reach, int64_t *found,
                      struct error *error)
{
    int64_t start = MAX(offset - reach, search->passed);
    int64_t size = MIN(offset + reach + BLOCK, search->before->size) - start;
    if (*found >= 0 || size < BLOCK)
        return true;
    if (!extents_read(search->before, start, search->window, size, error))
        return false;
    const char *place = search->window;
    if (memcmp(place, search->block, BLOCK) != 0)
        place = size > BLOCK ? memmem(place, size, search->block, BLOCK) : NULL;
    *found = place ? start + (place - search->window) : -1;
    return true;
}

static void add_block(struct shared_runs *shared, int64_t before, int64_t after)
{
    struct shared_run *last = shared->count ? &shared->items[shared->count - 1] : NULL;
    if (last && last->before + last->size == before && last->after + last->size == after)
        last->size += BLOCK;
    else
        *list_add(shared) = (struct shared_run){before, after, BLOCK};
}

/*
 * A block is expected where the last one leads, or as far from the end as it is now. After an
 * insertion or a removal it is searched for, ever more seldom while nothing is found.
 */
bool blocks_find_shared(const struct extents *before, const struct extents *after,
                        struct shared_runs *shared, struct error *error)
{
    OWNED_MEMORY struct block_search *search = NEW(struct block_search);
    search->before = before;
    int64_t shift = 0;
    uint64_t misses = 0;
    for (int64_t at = 0; (at = extents_next_data(after, at)) <= after->size - BLOCK; at += BLOCK) {
        int64_t found = -1;
        bool searches = misses > 0 && powerof2(misses);
        if (!extents_read(after, at, search->block, BLOCK, error) ||
            !look_near(search, at + shift, 0, &found, error) ||
            (searches && !(look_near(search, at + shift, SEARCH_REACH, &found, error) &&
                           look_near(search, before->size - (after->size - at), 0, &found, error))))
            return false;
        misses = found < 0 ? misses + 1 : 0;
        if (found >= 0) {
            add_block(shared, found, at);
            search->passed = found + BLOCK;
            shift = found - at;
        }
    }
    if (blocks_shared_size(shared) < SHARING_WORTH)
        free(take(*shared).items);
    return true;
}

void blocks_share_all(int64_t size, struct shared_runs *shared)
{
    if (size >= SHARING_WORTH)
        list_add(shared)->size = size;
}

int64_t blocks_shared_size(const struct shared_runs *shared)
{
    int64_t size = 0;
    list_each (run, shared)
        size += run->size;
    return size;
}

static int64_t start_in(const struct shared_run *run, enum side side)
{
    return side == SIDE_BEFORE ? run->before : run->after;
}

/* One side, with its shared runs taken from a `base` that is laid out as `base_side`. */
static void splice_runs(const struct extents *own, enum side side, const struct shared_runs *shared,
                        const struct extents *base, enum side base_side, struct extents *result)
{
    list_each (run, shared) {
        extents_append(result, own, result->size, start_in(run, side) - result->size);
        extents_append(result, base, start_in(run, base_side), run->size);
    }
    extents_append(result, own, result->size, own->size - result->size);
}

void blocks_omit_shared(const struct extents *whole, const struct shared_runs *shared,
                        enum side side, struct extents *held)
{
    splice_runs(whole, side, shared, &(struct extents){0}, side, held);
}

/* The delta that has one side of this one's file: the other end, if it was renamed. */
static const struct delta *holder_of(const struct changeset *set, const struct delta *delta,
                                     enum side side)
{
    bool is_here = !delta->partner || delta_side(delta, side)->state.type != FILE_NONE;
    return is_here ? delta : &set->deltas.items[delta->partner - 1];
}

struct rebuilding {
    const struct changeset *set;
    const struct delta *delta;
    enum side side;
    int top;
    int file;
    struct extents held;
    bool is_right;
};

/* Supposes that the workspace has the file as `base_side`. */
static bool rebuild_from(struct rebuilding *rebuilding, enum side base_side, struct error *error)
{
    const struct delta *delta = rebuilding->delta;
    OWNED_EXTENTS struct extents base = {0};
    OWNED_EXTENTS struct extents whole = {0};
    OWNED_NODE(node);
    if (!node_find(rebuilding->top, holder_of(rebuilding->set, delta, base_side)->path, &node,
                   error))
        return false;
    if (tree_node_type(&node) != FILE_REGULAR)
        return true;
    OWNED_FD int source = content_open_node(&node, &base, error);
    if (source < 0)
        return tree_is_absent(error->number);
    splice_runs(&rebuilding->held, rebuilding->side, &delta->shared, &base, base_side, &whole);
    return (ftruncate(rebuilding->file, 0) == 0 || error_system(error, "cannot write")) &&
           extents_write(&whole, rebuilding->file, error) &&
           content_check(rebuilding->file, &delta_side(delta, rebuilding->side)->state,
                         &rebuilding->is_right, error);
}

bool blocks_rebuild(const struct changeset *set, const struct delta *delta, enum side side, int top,
                    int file, struct error *error)
{
    delta = holder_of(set, delta, side);
    const struct bundle_entry *entry = changeset_content(set, delta_side(delta, side));
    if (!delta->shared.count)
        return bundle_extract(set->bundle, entry, file, error);
    struct rebuilding rebuilding = {set, delta, side, top, file};
    bool worked = bundle_extents(set->bundle, entry, &rebuilding.held, error) &&
                  rebuild_from(&rebuilding, side == SIDE_AFTER ? SIDE_BEFORE : SIDE_AFTER, error) &&
                  (rebuilding.is_right || rebuild_from(&rebuilding, side, error));
    extents_free(&rebuilding.held);
    if (!worked || rebuilding.is_right)
        return worked;
    error_format(error,
                 "%s is large, so only the parts that the run changed are held, and the rest has "
                 "since been changed or removed in the workspace",
                 delta->path);
    error->number = ESTALE;
    return false;
}

int blocks_open(const struct changeset *set, const struct delta *delta, enum side side, int folder,
                struct error *error)
{
    const struct file_version *version = delta_side(holder_of(set, delta, side), side);
    OWNED_FD int top = -1;
    OWNED_FD int file = -1;
    if (delta->shared.count && (top = node_open_top(set->workspace, error)) < 0)
        return -1;
    if (folder >= 0 && version->state.size > IN_MEMORY_LIMIT)
        file = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0)
        file = fd_from_bytes(NULL, 0, error);
    if (file < 0 || !blocks_rebuild(set, delta, side, top, file, error))
        return -1;
    lseek(file, 0, SEEK_SET);
    return take_fd(&file);
}
