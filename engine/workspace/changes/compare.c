#include "engine/workspace/changes/compare.h"

#include <errno.h>

#include "engine/workspace/changes/content.h"
#include "engine/workspace/changes/renames.h"
#include "engine/workspace/concurrent_edits.h"
#include "engine/workspace/git/repository.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

enum { USUAL_FOLDER_MODE = 0755 };

/* The search of a folder that the run emptied or removed, for what went with it. */
struct clearing {
    const struct ground *ground;
    const struct steps *written;
    const char *folder;
    struct strings removed;
};

static bool is_out_of_reach(const struct ground *ground, const char *path)
{
    return keepable_is_hidden(ground, path) || keepable_is_layered(ground, path);
}

static enum tree_step note_removed(void *context, const struct tree_node *node,
                                   UNUSED struct error *error)
{
    struct clearing *clearing = context;
    OWNED_MEMORY char *path = path_join(clearing->folder, node->path);
    if (!steps_find(clearing->written, path))
        strings_add(&clearing->removed, path);
    return is_out_of_reach(clearing->ground, path) ? TREE_SKIP : TREE_CONTINUE;
}

static bool search_cleared(struct clearing *clearing, const struct step *step, struct error *error)
{
    OWNED_PLACE(place);
    if (!step->cleared || (step->parent && step->parent->cleared) ||
        is_out_of_reach(clearing->ground, step->path))
        return true;
    if (!place_find(clearing->ground->top, step->path, &place, error))
        return false;
    if (tree_node_type(&place) != FILE_FOLDER)
        return true;
    OWNED_FD int folder = place_open(&place);
    clearing->folder = step->path;
    if (folder < 0)
        return error_system(error, "cannot open %s", step->path);
    return tree_walk(folder, note_removed, NULL, clearing, error);
}

static bool add_removed(const struct ground *ground, struct steps *steps, struct error *error)
{
    struct clearing clearing = {ground, steps};
    bool searched = true;
    list_each (step, steps)
        searched = searched && search_cleared(&clearing, step, error);
    list_each (path, &clearing.removed)
        list_add(steps)->path = take(*path);
    strings_free(&clearing.removed);
    steps_sort(steps);
    return searched;
}

static bool is_mount_point(const struct tree_node *place)
{
    struct stat above;
    return tree_node_type(place) == FILE_FOLDER && fstat(place->folder, &above) == 0 &&
           above.st_dev != place->status.st_dev;
}

static bool describe_before(const struct ground *ground, struct step *step, struct error *error)
{
    OWNED_PLACE(place);
    if (!place_find(ground->top, step->path, &place, error))
        return false;
    imprint_set_time(&step->before, place.status.st_mtim);
    step->owner = place.status.st_uid;
    step->group = place.status.st_gid;
    step->disk_size = place.status.st_blocks * S_BLKSIZE;
    step->fingerprint = fingerprint_status(&place.status);
    step->disturbed = ground->visit && traces_disturb(ground->visit->traces, &place);
    if (step->after.state.type != FILE_FOLDER && is_mount_point(&place))
        keepable_skip(step, "it is a mount point");
    if (content_describe_place(&place, &step->before.state, error))
        return true;
    if (error->number == EACCES)
        keepable_skip(step, "it cannot be read, so the change could not be undone");
    step->disturbed |= tree_is_absent(error->number);
    return error->number == EACCES || tree_is_absent(error->number);
}

static bool describe_after(int bundle, struct step *step, struct error *error)
{
    const struct file_state *before = &step->before.state;
    struct file_state *after = &step->after.state;
    if (step->written && !content_describe_entry(bundle, step->written, after, error))
        return false;
    if (step->written && after->type != FILE_NONE)
        imprint_set_time(&step->after, step->written->modified);
    if (after->type == FILE_FOLDER && before->type == FILE_FOLDER)
        after->mode = step->written ? after->mode | (before->mode & (S_ISUID | S_ISGID))
                                    : before->mode;
    else if (after->type == FILE_FOLDER && !step->written)
        after->mode = USUAL_FOLDER_MODE;
    return true;
}

static bool is_unchanged(const struct step *step)
{
    return !step->hidden && content_equal(&step->before.state, &step->after.state) &&
           mode_without_set_id(step->before.state.mode) ==
               mode_without_set_id(step->after.state.mode);
}

static bool judge_paths(const struct ground *ground, struct steps *steps, struct error *error)
{
    struct list_size size = {0};
    list_each (step, steps) {
        keepable_judge_path(ground, step);
        if (!step->ignored && !list_size_add(&size, step, error))
            return error_set(error, "%s; do it in parts, or put generated files under --scratch",
                             error->text);
    }
    return true;
}

/* Nothing of a hidden file is read: its change is reported as if it were not there. */
static bool describe(const struct ground *ground, int bundle, struct step *step,
                     struct error *error)
{
    if (step->ignored)
        return true;
    if ((!step->hidden && !describe_before(ground, step, error)) ||
        !describe_after(bundle, step, error))
        return false;
    step->quiet = is_unchanged(step);
    return true;
}

static bool is_needless(const struct step *step)
{
    enum file_type after = step->after.state.type;
    if (step->ignored || (step->hidden && after == FILE_NONE))
        return true;
    bool retimed = after == FILE_REGULAR &&
                   !imprint_has_time(&step->before, imprint_time(&step->after));
    return step->quiet && after != FILE_FOLDER && !retimed;
}

/* A new folder that holds nothing but scratch lives in the scratch layer. */
static void ignore_ways_to_scratch(struct steps *steps)
{
    OWNED_MEMORY bool *holds_more = must_allocate(steps->count, sizeof(*holds_more));
    for (size_t i = steps->count; i-- > 0;) {
        struct step *step = &steps->items[i];
        if (step->leads_to_scratch && !holds_more[i] && step->before.state.type == FILE_NONE)
            step->ignored = true;
        if (step->parent && step->ignored)
            step->parent->leads_to_scratch |= step->leads_to_scratch;
        else if (step->parent)
            holds_more[step->parent - steps->items] = true;
    }
}

static void add_graft(struct graft *graft, struct changeset *set)
{
    set->git_folder = text_copy(graft->repository->common);
    set->git_hash_size = graft->repository->hash_size;
    list_each (step, &graft->steps)
        *list_add(&set->steps) = take(*step);
    steps_sort(&set->steps);
}

static void drop_needless(struct steps *steps)
{
    bool changed = false;
    list_each (step, steps)
        changed |= !step->quiet && !is_needless(step);
    size_t kept = 0;
    list_each (step, steps) {
        if (changed && !is_needless(step))
            steps->items[kept++] = *step;
        else
            schema_free(&step_schema, step);
    }
    steps->count = kept;
    steps_link(steps);
}

bool compare_written(const struct ground *ground, struct changeset *set, struct error *error)
{
    struct steps *steps = &set->steps;
    if (!add_removed(ground, steps, error) || !judge_paths(ground, steps, error))
        return false;
    list_each (step, steps) {
        if (!describe(ground, set->bundle, step, error))
            return false;
    }
    list_each (step, steps) {
        if (!step->ignored)
            keepable_judge_change(ground, steps, step);
    }
    ignore_ways_to_scratch(steps);
    drop_needless(steps);
    if (ground->graft && ground->graft->steps.count)
        add_graft(ground->graft, set);
    renames_pair(steps);
    return true;
}

static enum change_kind kind_of(const struct step *step)
{
    if (step->partner)
        return CHANGE_RENAMED;
    if (step->before.state.type == FILE_NONE)
        return CHANGE_ADDED;
    return step->after.state.type == FILE_NONE ? CHANGE_DELETED : CHANGE_MODIFIED;
}

void compare_publish(const struct ground *ground, const struct steps *steps,
                     struct changes *changes)
{
    list_each (step, steps) {
        if (!step_is_listed(step))
            continue;
        const struct step *origin = step_origin(steps, step);
        struct change *change = list_add(changes);
        *change = (struct change){.path = text_copy(step->path),
                                  .kind = kind_of(step),
                                  .from = origin == step ? NULL : text_copy(origin->path),
                                  .warning = text_copy(step->warning),
                                  .skipped = text_copy(step->skipped)};
        if (step->repository)
            change->group = text_copy(ground->graft->description);
        file_state_publish(&change->before, &origin->before.state);
        file_state_publish(&change->after, &step->after.state);
    }
}
