#include "engine/workspace/changes/collect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "engine/base/file.h"
#include "engine/base/map.h"
#include "engine/workspace/changes/blocks.h"
#include "engine/workspace/changes/change_rules.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/git/git_changes.h"
#include "engine/workspace/node.h"

enum { USUAL_FOLDER_MODE = 0755 };

/* The search of a folder that the run emptied or removed, for what went with it. */
struct clearing {
    const struct baseline *baseline;
    const char *folder;
    struct strings removed;
};

static bool is_out_of_reach(const struct baseline *baseline, const char *path)
{
    return change_rules_is_hidden(baseline, path) || change_rules_is_elsewhere(baseline, path);
}

static enum tree_step note_removed(void *context, const struct tree_node *node,
                                   UNUSED struct error *error)
{
    struct clearing *clearing = context;
    OWNED_MEMORY char *path = path_join(clearing->folder, node->path);
    strings_add(&clearing->removed, path);
    return is_out_of_reach(clearing->baseline, path) ? TREE_SKIP : TREE_CONTINUE;
}

static bool search_cleared(struct clearing *clearing, const struct delta *delta,
                           struct error *error)
{
    OWNED_NODE(node);
    if (!delta->cleared || (delta->parent && delta->parent->cleared) ||
        is_out_of_reach(clearing->baseline, delta->path))
        return true;
    if (!node_find(clearing->baseline->top, delta->path, &node, error))
        return false;
    if (tree_node_type(&node) != FILE_FOLDER)
        return true;
    OWNED_FD int folder = node_open(&node);
    clearing->folder = delta->path;
    if (folder < 0)
        return error_system(error, "cannot open %s", delta->path);
    return tree_walk(folder, note_removed, NULL, clearing, error);
}

static void add_missing(struct deltas *deltas, const struct strings *paths)
{
    size_t sorted = deltas->count;
    list_each (path, paths) {
        if (!deltas_find(&(struct deltas){deltas->items, sorted}, *path))
            list_add(deltas)->path = text_copy(*path);
    }
    deltas_sort(deltas);
}

static bool add_removed(const struct baseline *baseline, struct deltas *deltas, struct error *error)
{
    struct clearing clearing = {baseline};
    bool searched = true;
    if (baseline->prior)
        add_missing(deltas, baseline->prior->removed);
    list_each (delta, deltas)
        searched = searched && search_cleared(&clearing, delta, error);
    add_missing(deltas, &clearing.removed);
    strings_free(&clearing.removed);
    return searched;
}

static bool find_before(const struct baseline *baseline, const char *path, struct tree_node *node,
                        struct error *error)
{
    const struct prior_tree *prior = baseline->prior;
    return prior ? prior->find(prior->context, path, node, error)
                 : node_find(baseline->top, path, node, error);
}

static bool is_mount_point(const struct tree_node *node)
{
    struct stat above;
    return tree_node_type(node) == FILE_FOLDER && fstat(node->folder, &above) == 0 &&
           above.st_dev != node->status.st_dev;
}

static bool describe_before(const struct baseline *baseline, struct delta *delta,
                            struct error *error)
{
    OWNED_NODE(node);
    if (!find_before(baseline, delta->path, &node, error))
        return false;
    file_version_set_time(&delta->before, node.status.st_mtim);
    delta->owner = node.status.st_uid;
    delta->group = node.status.st_gid;
    delta->disk_size = node.status.st_blocks * S_BLKSIZE;
    delta->fingerprint = fingerprint_status(&node.status);
    delta->disturbed = baseline->view && concurrent_edits_touch(&baseline->view->edits, &node);
    if (delta->after.state.type != FILE_FOLDER && is_mount_point(&node))
        change_rules_skip(delta, "it is a mount point");
    if (content_describe_node(&node, &delta->before.state, error))
        return true;
    if (error->number == EACCES)
        change_rules_skip(delta, "it cannot be read, so the change could not be undone");
    delta->disturbed |= tree_is_absent(error->number);
    return error->number == EACCES || tree_is_absent(error->number);
}

static bool describe_after(int bundle, struct delta *delta, struct error *error)
{
    const struct file_state *before = &delta->before.state;
    struct file_state *after = &delta->after.state;
    if (delta->written && !content_describe_entry(bundle, delta->written, after, error))
        return false;
    if (delta->written && after->type != FILE_NONE)
        file_version_set_time(&delta->after, delta->written->modified);
    if (after->type == FILE_FOLDER && before->type == FILE_FOLDER)
        after->mode = delta->written ? after->mode | (before->mode & (S_ISUID | S_ISGID))
                                     : before->mode;
    else if (after->type == FILE_FOLDER && !delta->written)
        after->mode = USUAL_FOLDER_MODE;
    return true;
}

static bool is_unchanged(const struct delta *delta)
{
    return !delta->hidden && content_equal(&delta->before.state, &delta->after.state) &&
           mode_without_set_id(delta->before.state.mode) ==
               mode_without_set_id(delta->after.state.mode);
}

static bool judge_paths(const struct baseline *baseline, struct deltas *deltas, struct error *error)
{
    struct list_size size = {0};
    list_each (delta, deltas) {
        change_rules_judge_path(baseline, delta);
        if (!delta->ignored && !list_size_add(&size, delta, error))
            return error_set(error, "%s; do it in parts, or put generated files under --scratch",
                             error->text);
    }
    return true;
}

/* Nothing of a hidden file is read: its change is reported as if it were not there. */
static bool describe(const struct baseline *baseline, int bundle, struct delta *delta,
                     struct error *error)
{
    if (delta->ignored)
        return true;
    if ((!delta->hidden && !describe_before(baseline, delta, error)) ||
        !describe_after(bundle, delta, error))
        return false;
    delta->quiet = is_unchanged(delta);
    if (baseline->prior && !delta->hidden)
        delta->disturbed |= baseline->prior->is_disturbed(baseline->prior->context, delta->path,
                                                          &delta->before.state);
    return true;
}

static bool is_needless(const struct delta *delta)
{
    enum file_type after = delta->after.state.type;
    if (delta->ignored || (delta->hidden && after == FILE_NONE))
        return true;
    bool retimed = after == FILE_REGULAR &&
                   !file_version_has_time(&delta->before, file_version_time(&delta->after));
    return delta->quiet && after != FILE_FOLDER && !retimed;
}

/* A new folder that holds nothing but scratch is scratch itself. */
static void ignore_ways_to_scratch(struct deltas *deltas)
{
    OWNED_MEMORY bool *holds_more = must_allocate(deltas->count, sizeof(*holds_more));
    for (size_t i = deltas->count; i-- > 0;) {
        struct delta *delta = &deltas->items[i];
        if (delta->leads_to_scratch && !holds_more[i] && delta->before.state.type == FILE_NONE)
            delta->ignored = true;
        if (delta->parent && delta->ignored)
            delta->parent->leads_to_scratch |= delta->leads_to_scratch;
        else if (delta->parent)
            holds_more[delta->parent - deltas->items] = true;
    }
}

/* A folder on the way to a repository may be a change of the run's too. */
static void add_git_changes(struct git_changes *git_changes, struct changeset *set)
{
    size_t sorted = set->deltas.count;
    set->git_folders = take(git_changes->folders);
    list_each (delta, &set->deltas)
        delta->routine = git_changes->routine && !delta->warning &&
                         git_changes_restore(git_changes, delta, set->bundle);
    list_each (delta, &git_changes->deltas) {
        if (!deltas_find(&(struct deltas){set->deltas.items, sorted}, delta->path))
            *list_add(&set->deltas) = take(*delta);
    }
    deltas_sort(&set->deltas);
}

static void drop_needless(struct deltas *deltas)
{
    bool changed = false;
    list_each (delta, deltas)
        changed |= !delta->quiet && !is_needless(delta);
    size_t kept = 0;
    list_each (delta, deltas) {
        if (changed && !is_needless(delta))
            deltas->items[kept++] = *delta;
        else
            schema_free(&delta_schema, delta);
    }
    deltas->count = kept;
    deltas_link(deltas);
}

/* What the ends of a rename have in common, or NULL. Empty files are all alike but for names. */
static char *rename_key(const struct delta *delta, const struct file_state *state, bool by_name)
{
    const char *content = state->target ? state->target : state->sha256;
    if (delta->partner || delta->repository || !content ||
        !(by_name || state->size || state->target))
        return NULL;
    return text_format("%d/%s/%s", state->type, by_name ? path_name(delta->path) : "", content);
}

/* Pairs deleted files with added ones that are alike, each in path order. */
static void pair_renames(struct deltas *deltas, bool by_name)
{
    OWNED_MAP struct map first_deleted = {0};
    OWNED_MEMORY void **next_deleted = must_allocate(deltas->count, sizeof(*next_deleted));
    for (size_t i = deltas->count; i-- > 0;) {
        struct delta *from = &deltas->items[i];
        bool goes = from->after.state.type == FILE_NONE && !from->skipped;
        OWNED_MEMORY char *key = goes ? rename_key(from, &from->before.state, by_name) : NULL;
        if (key) {
            next_deleted[i] = map_get(&first_deleted, key);
            map_set(&first_deleted, key, from);
        }
    }
    list_each (to, deltas) {
        bool comes = to->before.state.type == FILE_NONE || to->skipped;
        OWNED_MEMORY char *key = comes ? rename_key(to, &to->after.state, by_name) : NULL;
        struct delta *from = key ? map_get(&first_deleted, key) : NULL;
        if (!from)
            continue;
        map_set(&first_deleted, key, next_deleted[from - deltas->items]);
        if (to->skipped) {
            change_rules_skip(from, "it was moved to where it cannot be kept");
            continue;
        }
        from->partner = to - deltas->items + 1;
        to->partner = from - deltas->items + 1;
        to->warning = to->warning ? to->warning : from->warning;
    }
}

/* Completes the deltas from changeset_from_bundle. None are left if nothing changed. */
static bool compare(const struct baseline *baseline, struct changeset *set, struct error *error)
{
    struct deltas *deltas = &set->deltas;
    if (!add_removed(baseline, deltas, error) || !judge_paths(baseline, deltas, error))
        return false;
    list_each (delta, deltas) {
        if (!describe(baseline, set->bundle, delta, error))
            return false;
    }
    /* A pass of its own, since a link is followed through the other deltas. */
    list_each (delta, deltas) {
        if (!delta->ignored)
            change_rules_judge_change(baseline, deltas, delta);
    }
    ignore_ways_to_scratch(deltas);
    drop_needless(deltas);
    if (baseline->git_changes && baseline->git_changes->deltas.count)
        add_git_changes(baseline->git_changes, set);
    /* Last, since partners are known by their positions in the list. */
    pair_renames(deltas, true);
    pair_renames(deltas, false);
    return true;
}

struct changeset_writer {
    const struct baseline *baseline;
    struct changeset *set;
    struct bundle_writer writer;
    int64_t count; /* of entries so far */
};

static struct delta *destination_of(const struct changeset *set, struct delta *delta)
{
    return delta->partner ? &set->deltas.items[delta->partner - 1] : delta;
}

/* Leaves *file at -1 if it is no longer the file that was hashed. */
static bool open_before(const struct changeset_writer *storing, const struct delta *delta,
                        int *file, struct extents *content, struct error *error)
{
    OWNED_NODE(node);
    return find_before(storing->baseline, delta->path, &node, error) &&
           (fingerprint_status(&node.status) != delta->fingerprint ||
            (*file = content_open_node(&node, content, error)) >= 0 ||
            error_wrap(error, "%s", delta->path));
}

/* Only where the workspace has the old file now, and can be read for the new one after a keep. */
static bool find_shared(const struct changeset_writer *storing, struct delta *delta,
                        struct error *error)
{
    const struct prior_tree *prior = storing->baseline->prior;
    struct delta *to = destination_of(storing->set, delta);
    if (prior && !prior->is_in_workspace(prior->context, delta->path))
        return true;
    if (!storing->set->workspace || delta->before.state.type != FILE_REGULAR ||
        to->after.state.type != FILE_REGULAR || !(to->after.state.mode & S_IRUSR) || delta->quiet ||
        delta->repository || delta->skipped || delta->disturbed)
        return true;
    if (content_equal(&delta->before.state, &to->after.state)) {
        blocks_share_all(delta->before.state.size, &delta->shared);
        if (to != delta)
            blocks_share_all(delta->before.state.size, &to->shared);
        return true;
    }
    OWNED_FD int file = -1;
    OWNED_EXTENTS struct extents before = {0};
    OWNED_EXTENTS struct extents after = {0};
    return delta->before.state.size < SHARING_WORTH ||
           (open_before(storing, delta, &file, &before, error) &&
            bundle_extents(storing->set->bundle, delta->written, &after, error) &&
            blocks_find_shared(&before, &after, &delta->shared, error));
}

static bool store_side(struct changeset_writer *storing, struct delta *delta, enum side side,
                       const struct extents *content, struct error *error)
{
    OWNED_EXTENTS struct extents held = {0};
    blocks_omit_shared(content, &delta->shared, side, &held);
    (side == SIDE_BEFORE ? &delta->before : &delta->after)->content = ++storing->count;
    return bundle_add_nameless(&storing->writer, &held, error) ||
           error_wrap(error, "%s", delta->path);
}

static bool store_after(struct changeset_writer *storing, struct delta *delta, struct error *error)
{
    OWNED_EXTENTS struct extents content = {0};
    return delta->after.state.type != FILE_REGULAR || delta->quiet || delta->repository ||
           (bundle_extents(storing->set->bundle, delta->written, &content, error) &&
            store_side(storing, delta, SIDE_AFTER, &content, error));
}

/* A file that changes between being hashed and being copied is a conflict like any other. */
static bool copy_before(struct changeset_writer *storing, struct delta *delta, struct error *error)
{
    OWNED_FD int file = -1;
    OWNED_EXTENTS struct extents content = {0};
    OWNED_NODE(node);
    if (!open_before(storing, delta, &file, &content, error))
        return false;
    content.size = delta->shared.count ? delta->before.state.size : content.size;
    if (!store_side(storing, delta, SIDE_BEFORE, &content, error) ||
        !find_before(storing->baseline, delta->path, &node, error))
        return false;
    delta->disturbed |= fingerprint_status(&node.status) != delta->fingerprint;
    return true;
}

/* Bytes that were only moved, or given a new mode, are stored once. */
static bool store_before(struct changeset_writer *storing, struct delta *delta, struct error *error)
{
    if (delta->before.state.type != FILE_REGULAR || delta->quiet || delta->repository ||
        (delta->skipped && !delta->before.state.sha256))
        return true;
    const struct delta *moved_to = destination_of(storing->set, delta);
    if (!content_equal(&delta->before.state, &moved_to->after.state))
        return copy_before(storing, delta, error);
    delta->before.content = moved_to->after.content;
    return true;
}

/* Refuses at once to fill the disk with copies of what a script deleted. */
static bool check_room(const struct changeset_writer *storing, struct error *error)
{
    struct statvfs disk;
    int64_t needed = 0;
    list_each (delta, &storing->set->deltas) {
        if (!delta->quiet && !delta->partner)
            needed += MAX(delta->disk_size - blocks_shared_size(&delta->shared), 0);
    }
    if (fstatvfs(storing->writer.fd, &disk) < 0 || disk.f_blocks == 0)
        return true;
    int64_t room = (int64_t)(disk.f_bavail * disk.f_frsize);
    return needed <= room / 2 ||
           error_set(error,
                     "copies of the files that it replaces would take %s, and the state "
                     "folder's disk has %s free",
                     size_label(needed).text, size_label(room).text);
}

/* These come first, as their deltas already count them so. */
static bool store_git_contents(struct changeset_writer *storing, struct error *error)
{
    const struct git_changes *git_changes = storing->baseline->git_changes;
    if (!git_changes || !git_changes->description)
        return true;
    int contents = git_changes->contents;
    OWNED_ENTRIES struct bundle_entries entries = {0};
    bool stored = bundle_list(contents, &entries, error);
    list_each (entry, &entries)
        stored = stored && bundle_add_from(&storing->writer, contents, entry, error);
    storing->count = (int64_t)entries.count;
    return stored;
}

static bool fill(struct changeset_writer *storing, struct error *error)
{
    bool stored = true;
    list_each (delta, &storing->set->deltas)
        stored = stored && find_shared(storing, delta, error);
    stored = stored && check_room(storing, error) && store_git_contents(storing, error);
    list_each (delta, &storing->set->deltas)
        stored = stored && store_after(storing, delta, error);
    list_each (delta, &storing->set->deltas)
        stored = stored && store_before(storing, delta, error);
    return stored && changeset_add_manifest(&storing->writer, storing->set, error) &&
           (fdatasync(storing->writer.fd) == 0 || error_system(error, "cannot sync"));
}

static bool store(int folder, const char *id, const struct baseline *baseline,
                  struct changeset *set, struct error *error)
{
    OWNED_MEMORY char *name = text_format(CHANGESET_NAME, id);
    OWNED_MEMORY char *unfinished = text_format(UNFINISHED_PREFIX "%s", name);
    OWNED_FD int file = openat(folder, unfinished, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return error_system(error, "cannot create held/%s", unfinished);
    struct changeset_writer storing = {baseline, set, {file, INT64_MAX}};
    bool stored = fill(&storing, error) &&
                  ((renameat(folder, unfinished, folder, name) == 0 && fsync(folder) == 0) ||
                   error_system(error, "cannot store held/%s", name));
    if (!stored)
        unlinkat(folder, unfinished, 0);
    return stored;
}

static enum change_kind kind_of(const struct delta *delta)
{
    if (delta->partner)
        return CHANGE_RENAMED;
    if (delta->before.state.type == FILE_NONE)
        return CHANGE_ADDED;
    return delta->after.state.type == FILE_NONE ? CHANGE_DELETED : CHANGE_MODIFIED;
}

/* The list that people see. */
static void publish(const struct baseline *baseline, const struct deltas *deltas,
                    struct changes *changes)
{
    list_each (delta, deltas) {
        if (!delta_is_listed(delta))
            continue;
        const struct delta *origin = delta_origin(deltas, delta);
        struct change *change = list_add(changes);
        *change = (struct change){.path = text_copy(delta->path),
                                  .kind = kind_of(delta),
                                  .from = origin == delta ? NULL : text_copy(origin->path),
                                  .warning = text_copy(delta->warning),
                                  .skipped = text_copy(delta->skipped)};
        change->routine = delta->routine && origin->routine;
        if (delta->repository) {
            change->group = text_copy(baseline->git_changes->description);
            change->warning = text_copy(baseline->git_changes->warning);
            change->routine = baseline->git_changes->routine;
        }
        file_state_publish(&change->before, &origin->before.state);
        file_state_publish(&change->after, &delta->after.state);
    }
}

static bool collect(int folder, const struct workspace *workspace, const struct finished_run *run,
                    int top, struct changes *changes, struct error *error)
{
    struct baseline baseline = {workspace, run->view, top, run->git_changes, run->prior};
    OWNED_CHANGESET(set);
    set.format = HELD_FORMAT;
    set.workspace = text_copy(workspace_settings(workspace)->path);
    set.workspace_birth = set.workspace ? node_birth(top) : 0;
    if (!changeset_from_bundle(run->written, &set, error) || !compare(&baseline, &set, error) ||
        (set.deltas.count && !store(folder, run->id, &baseline, &set, error)))
        return false;
    publish(&baseline, &set.deltas, changes);
    return true;
}

/* Without a workspace, the folder that the run began with is made again to compare against. */
static bool collect_over_inputs(int folder, const struct workspace *workspace,
                                const struct finished_run *run, struct changes *changes,
                                struct error *error)
{
    struct error ignored;
    OWNED_MEMORY char *name = text_format(INPUTS_NAME, run->id);
    OWNED_FD int top = folder_ensure(folder, name, 0700, error);
    bool collected = top >= 0 && bundle_unpack(run->inputs, top, error) &&
                     collect(folder, workspace, &(struct finished_run){run->id, run->written}, top,
                             changes, error);
    folder_remove(folder, name, &ignored);
    return collected;
}

bool collect_changes(int folder, const struct workspace *workspace, const struct finished_run *run,
                     struct changes *changes, struct error *error)
{
    const char *path = workspace_settings(workspace)->path;

    if (run->written < 0)
        return true;
    if (run->prior)
        return collect(folder, workspace, run, run->prior->top, changes, error);
    if (!path)
        return run->inputs < 0 ? collect(folder, workspace, run, -1, changes, error)
                               : collect_over_inputs(folder, workspace, run, changes, error);
    OWNED_FD int top = node_open_top(path, error);
    return top >= 0 && collect(folder, workspace, run, top, changes, error);
}
