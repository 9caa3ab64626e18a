#include "engine/workspace/changes/renames.h"

#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/change_rules.h"

/* One end of a possible move. */
struct end {
    struct step *step;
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
    return order ? order : (first->step > second->step) - (first->step < second->step);
}

static const struct file_state *moving_side(const struct step *step, enum side side)
{
    if (side == SIDE_BEFORE)
        return step->after.state.type == FILE_NONE && !step->skipped ? &step->before.state : NULL;
    return step->before.state.type == FILE_NONE || step->skipped ? &step->after.state : NULL;
}

/* All empty files are alike, so only their names can tie them together. */
static struct ends gather(struct steps *steps, enum side side, enum file_type type, bool by_name)
{
    struct ends ends = {0};
    list_each (step, steps) {
        const struct file_state *state = step->partner || step->repository
                                             ? NULL
                                             : moving_side(step, side);
        if (!state || state->type != type || !(by_name || state->size || state->target))
            continue;
        *list_add(&ends) = (struct end){step, state->target ? state->target : state->sha256,
                                        by_name ? path_name(step->path) : ""};
    }
    if (ends.count)
        qsort(ends.items, ends.count, sizeof(struct end), by_likeness_then_path);
    return ends;
}

static void join(struct steps *steps, struct step *from, struct step *to)
{
    if (to->skipped) {
        keepable_skip(from, "it was moved to where it cannot be kept");
        return;
    }
    from->partner = to - steps->items + 1;
    to->partner = from - steps->items + 1;
    if (!to->warning)
        to->warning = from->warning;
}

static void pair(struct steps *steps, enum file_type type, bool by_name)
{
    OWNED(ends_free) struct ends gone = gather(steps, SIDE_BEFORE, type, by_name);
    OWNED(ends_free) struct ends come = gather(steps, SIDE_AFTER, type, by_name);
    for (size_t from = 0, to = 0; from < gone.count && to < come.count;) {
        int order = by_likeness(&gone.items[from], &come.items[to]);
        if (order == 0)
            join(steps, gone.items[from].step, come.items[to].step);
        from += order <= 0;
        to += order >= 0;
    }
}

void renames_pair(struct steps *steps)
{
    pair(steps, FILE_REGULAR, true);
    pair(steps, FILE_REGULAR, false);
    pair(steps, FILE_SYMLINK, true);
    pair(steps, FILE_SYMLINK, false);
}
