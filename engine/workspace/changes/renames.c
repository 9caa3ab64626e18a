#include "engine/workspace/changes/renames.h"

#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/change_rules.h"

/* One end of a possible move. */
struct end {
    struct delta *delta;
    const char *content;
    const char *name; /* "" where names need not agree */
};

struct ends {
    struct end *items;
    size_t count;
};

static void ends_free(struct ends *ends)
{
    free(ends->items);
}

static int by_likeness(const struct end *left, const struct end *right)
{
    int order = strcmp(left->content, right->content);
    return order ? order : strcmp(left->name, right->name);
}

static int by_likeness_then_path(const void *left, const void *right)
{
    const struct end *first = left;
    const struct end *second = right;
    int order = by_likeness(first, second);
    return order ? order : (first->delta > second->delta) - (first->delta < second->delta);
}

static const struct file_state *moving_side(const struct delta *delta, enum side side)
{
    if (side == SIDE_BEFORE)
        return delta->after.state.type == FILE_NONE && !delta->skipped ? &delta->before.state
                                                                       : NULL;
    return delta->before.state.type == FILE_NONE || delta->skipped ? &delta->after.state : NULL;
}

/* All empty files are alike, so only their names can tie them together. */
static struct ends gather(struct deltas *deltas, enum side side, enum file_type type, bool by_name)
{
    struct ends ends = {0};
    list_each (delta, deltas) {
        const struct file_state *state = delta->partner || delta->repository
                                             ? NULL
                                             : moving_side(delta, side);
        if (!state || state->type != type || !(by_name || state->size || state->target))
            continue;
        *list_add(&ends) = (struct end){delta, state->target ? state->target : state->sha256,
                                        by_name ? path_name(delta->path) : ""};
    }
    if (ends.count)
        qsort(ends.items, ends.count, sizeof(struct end), by_likeness_then_path);
    return ends;
}

static void join(struct deltas *deltas, struct delta *from, struct delta *to)
{
    if (to->skipped) {
        change_rules_skip(from, "it was moved to where it cannot be kept");
        return;
    }
    from->partner = to - deltas->items + 1;
    to->partner = from - deltas->items + 1;
    if (!to->warning)
        to->warning = from->warning;
}

static void pair(struct deltas *deltas, enum file_type type, bool by_name)
{
    OWNED(ends_free) struct ends gone = gather(deltas, SIDE_BEFORE, type, by_name);
    OWNED(ends_free) struct ends come = gather(deltas, SIDE_AFTER, type, by_name);
    for (size_t from = 0, to = 0; from < gone.count && to < come.count;) {
        int order = by_likeness(&gone.items[from], &come.items[to]);
        if (order == 0)
            join(deltas, gone.items[from].delta, come.items[to].delta);
        from += order <= 0;
        to += order >= 0;
    }
}

void renames_pair(struct deltas *deltas)
{
    pair(deltas, FILE_REGULAR, true);
    pair(deltas, FILE_REGULAR, false);
    pair(deltas, FILE_SYMLINK, true);
    pair(deltas, FILE_SYMLINK, false);
}
