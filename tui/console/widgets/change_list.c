#include "tui/console/widgets/change_list.h"

#include <string.h>

#include "engine/base/map.h"
#include "engine/base/path.h"

enum { FOLDED_FROM = 8 }; /* changes below a new or removed folder */

static struct map set_of(const struct strings *paths)
{
    struct map set = {0};
    list_each (path, paths)
        map_set(&set, *path, *path);
    return set;
}

/* The item, with all that lies below it. */
static size_t extent(const struct change_list *list, size_t first)
{
    size_t last = first + 1;
    while (last < list->count &&
           path_below(list->items[first].change->path, list->items[last].change->path))
        last++;
    return last - first;
}

static struct change_row row_from(const struct change_list *list, size_t first)
{
    const struct change *change = list->items[first].change;
    size_t count = extent(list, first);
    bool is_whole = (change->before.type == FILE_FOLDER) != (change->after.type == FILE_FOLDER);
    return (struct change_row){first, count, .folds = is_whole && count > FOLDED_FROM};
}

static void arrange(struct change_list *list)
{
    struct {
        size_t *items;
        size_t count;
    } open_ends = {0};
    free(take(list->rows).items);
    for (size_t index = 0; index < list->count;) {
        while (open_ends.count > 0 && open_ends.items[open_ends.count - 1] <= index)
            open_ends.count--;
        struct change_row row = row_from(list, index);
        row.depth = (int)open_ends.count;
        *list_add(&list->rows) = row;
        if (row.folds && list->items[index].open)
            *list_add(&open_ends) = index + row.count;
        index += row.folds && !list->items[index].open ? row.count : 1;
    }
    free(open_ends.items);
}

static bool is_same_change(const struct change *one, const struct change *other)
{
    OWNED_JSON json_t *first = schema_to_json(&change_schema, one);
    OWNED_JSON json_t *second = schema_to_json(&change_schema, other);
    return json_equal(first, second);
}

/* What appears in a folder that was left out is left out with it. */
static bool is_in_folder_left_out(const struct map *by_path, const char *path)
{
    OWNED_MEMORY char *folder = text_copy(path);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        const struct change_item *item = map_get(by_path, folder);
        if (item)
            return item->left_out;
    }
    return false;
}

static void carry_over(struct change_list *list, const struct change_list *earlier, bool has_grown)
{
    OWNED_MAP struct map by_path = {0};
    list_each (item, earlier)
        map_set(&by_path, item->change->path, item);
    list_each (item, list) {
        const struct change_item *was = map_get(&by_path, item->change->path);
        item->left_out |= was ? was->left_out : is_in_folder_left_out(&by_path, item->change->path);
        item->open = was && was->open;
        item->is_newer = has_grown && (!was || !is_same_change(was->change, item->change));
    }
}

void change_list_fill(struct change_list *list, const struct story *story,
                      const struct change_list *earlier)
{
    OWNED_MAP struct map reviewed = set_of(&story->kept.paths);
    OWNED_MAP struct map conflicts = set_of(&story->conflict.paths);
    OWNED_MAP struct map kept_new = set_of(&story->kept_new.paths);
    bool was_kept = story->changes_status == CHANGES_KEPT ||
                    story->changes_status == CHANGES_UNDONE;
    list_each (change, &story->finished.changes) {
        bool is_named = map_get(&reviewed, change->path);
        *list_add(list) = (struct change_item){
            .change = change,
            .left_out = was_kept && story->kept.paths.count > 0 && !is_named,
            .conflicts = story_has_conflict(story) && map_get(&conflicts, change->path),
            .already_kept = map_get(&kept_new, change->path),
        };
    }
    list_each (item, list)
        item->left_out |= item->conflicts;
    if (!was_kept && earlier->count > 0)
        carry_over(list, earlier, story->is_gathered);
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
        tally.newer += item->is_newer;
        tally.size += state->type == FILE_REGULAR ? state->size : 0;
    }
    return tally;
}

void change_list_flip(struct change_list *list, const struct change_row *row)
{
    list->items[row->first].open = !list->items[row->first].open;
    arrange(list);
}

void change_list_toggle(struct change_list *list, size_t first, size_t count)
{
    bool left_out = change_list_tally(list, first, count).chosen > 0;
    for (size_t index = first; index < first + count; index++)
        list->items[index].left_out = left_out;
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
    OWNED_MAP struct map folders = set_of(&spoilt);
    list_each (item, list)
        if (change_is_chosen(item) && !map_get(&folders, item->change->path))
            strings_add(paths, item->change->path);
}
