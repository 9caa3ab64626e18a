/* The ways to read a change set that held.h declares. */
#include "engine/workspace/changes/held.h"

#include "engine/base/file.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/changes/patch.h"
#include "engine/workspace/changes/shelf.h"

int held_open_file(struct held *held, const char *id, const char *path, enum side side,
                   struct error *error)
{
    OWNED_PLAN(plan);
    if (!shelf_load(held, id, &plan, error))
        return -1;
    const struct delta *delta = deltas_find(&plan.set.deltas, path);
    const struct bundle_entry *entry = NULL;
    if (delta)
        entry = changeset_content(&plan.set, side == SIDE_AFTER
                                                 ? &delta->after
                                                 : &delta_origin(&plan.set.deltas, delta)->before);
    if (entry)
        return content_open(plan.set.bundle, entry, held->folder, error);
    error_format(error, "the changes hold no file %s from %s the run", path,
                 side == SIDE_AFTER ? "after" : "before");
    return -1;
}

int held_patch(struct held *held, const char *id, struct error *error)
{
    OWNED_PLAN(plan);
    OWNED_BUFFER struct buffer patch = {0};
    if (!shelf_load(held, id, &plan, error) || !patch_write(&patch, &plan.set, error))
        return -1;
    return fd_from_bytes(patch.data, patch.size, error);
}

static bool add_kept(struct bundle_writer *writer, const struct changeset *set,
                     const struct delta *delta, struct error *error)
{
    const struct file_state *state = &delta->after.state;
    const struct bundle_entry *content = changeset_content(set, &delta->after);
    struct bundle_entry entry = {delta->path,
                                 state->type,
                                 state->mode,
                                 file_version_time(&delta->after),
                                 state->size,
                                 state->target,
                                 content ? content->data_offset : 0};
    return bundle_add_from(writer, set->bundle, &entry, error);
}

/* It has no deletions: the folder that it is unpacked in is not the one that the run saw. */
int held_kept_bundle(struct held *held, const char *id, struct error *error)
{
    OWNED_PLAN(plan);
    if (!shelf_load(held, id, &plan, error))
        return -1;
    OWNED_FD int bundle = fd_from_bytes(NULL, 0, error);
    struct bundle_writer writer = {bundle, INT64_MAX};
    bool written = bundle >= 0;
    list_each (delta, &plan.set.deltas) {
        if (*plan_mark(&plan, delta) == MARK_KEPT && !delta->quiet &&
            delta->after.state.type != FILE_NONE)
            written = written && add_kept(&writer, &plan.set, delta, error);
    }
    return written && lseek(bundle, 0, SEEK_SET) == 0 ? take_fd(&bundle) : -1;
}
