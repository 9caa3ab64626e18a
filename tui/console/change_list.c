#include "tui/console/change_list.h"

#include <string.h>

#include "engine/base/file.h"

enum { FOLDED_FROM = 8 }; /* changes below a new or removed folder */

static int by_group(const void *left_item, const void *right_item)
{
    const struct change *left = ((const struct change_item *)left_item)->change;
    const struct change *right = ((const struct change_item *)right_item)->change;
    if (text_equal(left->group, right->group))
        return (left > right) - (left < right);
    return !left->group ? 1 : !right->group ? -1 : strcmp(left->group, right->group);
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static struct strings sorted(const struct strings *paths)
{
    struct strings copy = {0};
    strings_add_all(&copy, paths);
    if (copy.count > 0)
        qsort((void *)copy.items, copy.count, sizeof *copy.items, by_text);
    return copy;
}

static bool holds(const struct strings *paths, const char *path)
{
    return paths->count > 0 && bsearch((const void *)&path, (const void *)paths->items,
                                       paths->count, sizeof *paths->items, by_text);
}

static const char *group_at(const struct change_list *list, size_t index)
{
    return list->items[index].change->group;
}

/* The item, with all that lies below it. */
static size_t extent(const struct change_list *list, size_t first, size_t end)
{
    size_t last = first + 1;
    while (last < end &&
           path_below(list->items[first].change->path, list->items[last].change->path))
        last++;
    return last - first;
}

static size_t group_extent(const struct change_list *list, size_t first)
{
    size_t last = first + 1;
    while (last < list->count && text_equal(group_at(list, first), group_at(list, last)))
        last++;
    return last - first;
}

static struct change_row row_from(const struct change_list *list, size_t first, size_t end)
{
    const struct change *change = list->items[first].change;
    size_t count = extent(list, first, end);
    bool is_whole = (change->before.type == FILE_FOLDER) != (change->after.type == FILE_FOLDER);
    bool folds = is_whole && count > FOLDED_FROM;
    return (struct change_row){folds ? CHANGE_ROW_FOLDER : CHANGE_ROW_SINGLE, first, count};
}

static void add_rows(struct change_list *list, size_t first, size_t end, int depth)
{
    struct {
        size_t *items;
        size_t count;
    } open_ends = {0};
    for (size_t index = first; index < end;) {
        while (open_ends.count > 0 && open_ends.items[open_ends.count - 1] <= index)
            open_ends.count--;
        struct change_row row = row_from(list, index, end);
        row.depth = depth + (int)open_ends.count;
        *list_add(&list->rows) = row;
        bool is_folder = row.kind == CHANGE_ROW_FOLDER;
        if (is_folder && list->items[index].open)
            *list_add(&open_ends) = index + row.count;
        index += is_folder && !list->items[index].open ? row.count : 1;
    }
    free(open_ends.items);
}

static void arrange(struct change_list *list)
{
    free(take(list->rows).items);
    size_t index = 0;
    while (index < list->count && group_at(list, index)) {
        size_t count = group_extent(list, index);
        *list_add(&list->rows) = (struct change_row){CHANGE_ROW_GROUP, index, count};
        if (list->items[index].group_open)
            add_rows(list, index, index + count, 1);
        index += count;
    }
    add_rows(list, index, list->count, 0);
}

static void leave_out(struct change_list *list, size_t first, size_t count, bool left_out)
{
    size_t end = first + count;
    while (first > 0 && group_at(list, first) &&
           text_equal(group_at(list, first), group_at(list, first - 1)))
        first--;
    if (group_at(list, end - 1))
        end += group_extent(list, end - 1) - 1;
    for (size_t index = first; index < end; index++)
        list->items[index].left_out = left_out;
}

void change_list_fill(struct change_list *list, const struct story *story,
                      const struct change_list *earlier)
{
    OWNED_STRINGS struct strings reviewed = sorted(&story->reviewed.paths);
    OWNED_STRINGS struct strings kept_new = sorted(&story->kept_new.paths);
    bool was_kept =
        story->changes_status == CHANGES_KEPT || story->changes_status == CHANGES_UNDONE;
    list_each (change, &story->finished.changes) {
        bool is_named = holds(&reviewed, change->path);
        *list_add(list) = (struct change_item){
            .change = change,
            .left_out = was_kept && reviewed.count > 0 && !is_named,
            .conflicts = story->changes_status == CHANGES_CONFLICT && is_named,
            .already_kept = holds(&kept_new, change->path),
        };
    }
    if (list->count > 0)
        qsort(list->items, list->count, sizeof *list->items, by_group);
    bool carries_over = !was_kept && earlier->count == list->count;
    for (size_t index = 0; index < list->count; index++) {
        bool was_left_out = carries_over && earlier->items[index].left_out;
        if (!list->items[index].left_out && (was_left_out || list->items[index].conflicts))
            leave_out(list, index, 1, true);
    }
    list->patch_wanted = story->changes_status == CHANGES_DISCARDED;
    arrange(list);
}

void change_list_free(struct change_list *list)
{
    list_each (item, list) {
        buffer_free(&item->before);
        document_free(&item->preview);
    }
    document_free(&list->patch);
    free(list->items);
    free(list->rows.items);
    *list = (struct change_list){0};
}

static bool is_choosable(const struct change_item *item)
{
    return !item->change->skipped && !item->already_kept;
}

bool change_is_chosen(const struct change_item *item)
{
    return is_choosable(item) && !item->left_out;
}

struct change_tally change_list_tally(const struct change_list *list, size_t first, size_t count)
{
    struct change_tally tally = {0};
    for (size_t index = first; index < first + count; index++) {
        const struct change_item *item = &list->items[index];
        const struct change *change = item->change;
        const struct file_state *state = change->after.type ? &change->after : &change->before;
        tally.files += state->type != FILE_FOLDER;
        tally.choosable += is_choosable(item);
        tally.chosen += change_is_chosen(item);
        tally.warnings += change->warning != NULL;
        tally.conflicts += item->conflicts;
        tally.size += state->type == FILE_REGULAR ? state->size : 0;
    }
    return tally;
}

bool change_row_is_open(const struct change_list *list, const struct change_row *row)
{
    const struct change_item *item = &list->items[row->first];
    return row->kind == CHANGE_ROW_GROUP ? item->group_open : item->open;
}

void change_list_flip(struct change_list *list, const struct change_row *row)
{
    struct change_item *item = &list->items[row->first];
    bool *open = row->kind == CHANGE_ROW_GROUP ? &item->group_open : &item->open;
    *open = !*open;
    arrange(list);
}

void change_list_toggle(struct change_list *list, size_t first, size_t count)
{
    leave_out(list, first, count, change_list_tally(list, first, count).chosen > 0);
}

void change_list_paths(const struct change_list *list, struct strings *paths)
{
    struct change_tally tally = change_list_tally(list, 0, list->count);
    if (tally.chosen == tally.choosable)
        return;
    /* A path keeps all below it, so one with anything left out below must go unnamed. */
    OWNED_STRINGS struct strings spoilt = {0};
    list_each (item, list) {
        const char *path = item->change->path;
        for (const char *slash = path; item->left_out && (slash = strchr(slash, '/')); slash++)
            strings_add_owned(&spoilt, text_slice(path, (size_t)(slash - path)));
    }
    OWNED_STRINGS struct strings folders = sorted(&spoilt);
    list_each (item, list)
        if (change_is_chosen(item) && !holds(&folders, item->change->path))
            strings_add(paths, item->change->path);
}
