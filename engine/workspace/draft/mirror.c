/*
 * A draft's folder holds:
 *
 *   tree/     the copy, at the workspace's own path below it; so named only once it is whole
 *   index     see index.c
 *   sets/     the steps of each waiting set
 *   staging/  files on their way in or out
 *   overlays  the list of what is not copied; uppers/ has the layers of single files
 *   inputs/   what a draft of nothing follows
 */
#include "engine/workspace/draft/mirror.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/changeset.h"
#include "engine/workspace/node.h"

#define UNFINISHED_TREE "tree.new"
#define STAGING "staging"

/* However busy the workspace is. What is left has an event on its way. */
enum { MOST_PASSES = 4 };

static void note_edit(struct mirror *mirror, struct draft_entry *entry, unsigned marks)
{
    entry_mark(entry, marks);
    if (!mirror->is_updating)
        mirror->on_workspace_edit(mirror->context);
}

static void note_repository(struct mirror *mirror, const char *path)
{
    if (!mirror->setup->git || !text_equal(path_name(path), GIT_NAME))
        return;
    OWNED_MEMORY char *above = path_parent(path);
    const struct draft_entry *folder = index_find(&mirror->index, above, false);
    struct draft_entry *entry = folder && (folder->vouched_inode || !folder->parent)
                                    ? index_find(&mirror->index, path, true)
                                    : NULL;
    if (entry)
        note_edit(mirror, entry, MARK_VISIT);
}

static void on_workspace_event(void *context, const struct file_event *event)
{
    struct mirror *mirror = context;
    struct draft_entry *entry = index_find(&mirror->index, event->path, false);
    note_repository(mirror, event->path);
    if (mirror->ignores)
        git_ignores_notice(mirror->ignores, event->path);
    if (entry)
        note_edit(mirror, entry,
                  event->kind == EDIT_MODIFIED ? MARK_LOOK_AT_WORKSPACE : MARK_SEARCH_WORKSPACE);
}

/* Git renames its own files into the working tree. */
static void note_secret(struct mirror *mirror, const struct tree_node *node)
{
    if (S_ISREG(node->status.st_mode) && node->status.st_size > 0 &&
        !path_below(GIT_NAME, node->path) && !strstr(node->path, "/" GIT_NAME "/"))
        u64_map_set(&mirror->secrets, fingerprint_inode(&node->status),
                    (int64_t)content_key(&node->status));
}

static void on_workspace_node(void *context, const struct tree_node *node, enum secret_zone zone)
{
    struct mirror *mirror = context;
    if (zone >= ZONE_HIDDEN) {
        note_secret(mirror, node);
        note_repository(mirror, node->path);
        return;
    }
    struct draft_entry *entry = index_find(&mirror->index, node->path, true);
    if (!entry)
        return;
    uint64_t known = entry->now[IN_WORKSPACE].stamp;
    entry->vouched_inode = node->status.st_ino;
    entry->walk = mirror->walk;
    entry->zone = zone;
    overlays_weigh(mirror, entry, &node->status);
    if (!(known & STAMP_SURE) || !stamps_match(known, sighting_of(&node->status).stamp))
        note_edit(mirror, entry, MARK_LOOK_AT_WORKSPACE);
}

static bool mark_if_gone(void *context, struct draft_entry *entry)
{
    struct mirror *mirror = context;
    if (entry->walk != mirror->walk && (entry->vouched_inode || entry_type(entry, IN_WORKSPACE))) {
        entry->vouched_inode = 0;
        note_edit(mirror, entry, MARK_LOOK_AT_WORKSPACE);
    }
    return entry->class != CLASS_FOREIGN;
}

static void on_workspace_walk(void *context, bool ends)
{
    struct mirror *mirror = context;
    if (ends) {
        entry_each(mirror->index.top, mark_if_gone, mirror);
    } else {
        mirror->walk++;
        if (mirror->ignores)
            git_ignores_notice(mirror->ignores, NULL);
        fd_close(&mirror->sides[IN_WORKSPACE].top); /* it may be another folder now */
    }
}

static void on_draft_event(void *context, const struct file_event *event)
{
    struct mirror *mirror = context;
    struct draft_entry *entry = index_find(&mirror->index, event->path, true);
    survey_forget(mirror);
    if (entry)
        entry_mark(entry, event->content == CONTENT_WRITTEN                  ? MARK_WRITTEN
                          : event->is_folder && event->kind != EDIT_MODIFIED ? MARK_LIST
                                                                             : MARK_VISIT);
}

static char *files_path(const struct mirror *mirror, const char *tree)
{
    return text_format("%s%s", tree, mirror->setup->workspace.path ?: DRAFT_OF_NOTHING);
}

/* Makes a path in the draft's folder lead to a folder that its owner can use, and finds that. */
static bool mend_way(const struct mirror *mirror, const char *path, struct tree_node *node,
                     struct error *error)
{
    OWNED_MEMORY char *above = path_parent(path);
    bool is_found = node_find(mirror->folder, path, node, error) && node->folder >= 0;
    if (!is_found && !(*above && mend_way(mirror, above, node, error) &&
                       node_find(mirror->folder, path, node, error)))
        return false;
    mode_t mode = node->status.st_mode;
    if (S_ISDIR(mode) && (mode & S_IRWXU) == S_IRWXU)
        return true;
    if (!S_ISDIR(mode))
        unlinkat(node->folder, node->name, 0);
    int mended = S_ISDIR(mode) ? fchmodat(node->folder, node->name, (mode & ALLPERMS) | S_IRWXU,
                                          AT_SYMLINK_NOFOLLOW)
                               : mkdirat(node->folder, node->name, 0755);
    return mended == 0 ? node_find(mirror->folder, path, node, error)
                       : error_system(error, "cannot reach its files");
}

/*
 * A script can change the mode of the top folder, and where the root lies above that, replace it or
 * what leads to it. The descriptor keeps its number, since the watcher has borrowed it.
 */
static bool open_top(struct mirror *mirror, struct error *error)
{
    int *top = &mirror->sides[IN_DRAFT].top;
    OWNED_MEMORY char *path = files_path(mirror, DRAFT_TREE);
    OWNED_NODE(node);
    struct stat known = {0};
    if (!mend_way(mirror, path, &node, error))
        return false;
    if (fstat(*top, &known) == 0 && fingerprint_inode(&known) == fingerprint_inode(&node.status))
        return true;
    OWNED_FD int opened = openat(node.folder, node.name,
                                 O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (opened < 0 || dup3(opened, *top, O_CLOEXEC) < 0)
        return error_system(error, "cannot open its files");
    survey_forget(mirror);
    entry_mark(mirror->index.top, MARK_LIST);
    return true;
}

/* Nothing reads them meanwhile, so a build costs the kernel one full queue at most. */
bool mirror_read_events(struct mirror *mirror, struct error *error)
{
    if (mirror->is_new)
        return true;
    bool is_complete = mirror->watcher && watcher_fetch(mirror->watcher) && !mirror->is_unwatched;
    while (mirror->watcher && watcher_step(mirror->watcher, on_draft_event, mirror)) {
    }
    if (!is_complete) {
        survey_forget(mirror);
        entry_mark(mirror->index.top, MARK_LIST);
    }
    overlays_mark_upper(mirror);
    return open_top(mirror, error);
}

bool mirror_rest(struct mirror *mirror, struct error *error)
{
    side_lock_again(mirror);
    side_forget_folders(mirror);
    return index_flush(&mirror->index, error);
}

static bool refresh(struct mirror *mirror, struct error *error)
{
    int *top = &mirror->sides[IN_WORKSPACE].top;
    return workspace_refresh(mirror->followed, error) &&
           (*top >= 0 ||
            (*top = node_open_top(workspace_settings(mirror->followed)->path, error)) >= 0);
}

static bool run_passes(struct mirror *mirror, struct error *error)
{
    mirror->has_failed = false;
    mirror->wants_another = true;
    for (int pass = 0; pass < MOST_PASSES && mirror->wants_another; pass++) {
        mirror->wants_another = false;
        if (!refresh(mirror, error) || !overlays_begin(mirror, error))
            return false;
        reconcile(mirror);
        survey_forget(mirror);
        mirror->is_resumed = false;
        if (!overlays_end(mirror, error))
            return false;
    }
    if (mirror->has_failed)
        *error = mirror->failure;
    return !mirror->has_failed;
}

static bool copy_folder_time(void *context, struct draft_entry *entry)
{
    struct error ignored;
    struct tree_node theirs;
    struct tree_node ours;
    if (entry_type(entry, IN_DRAFT) != FILE_FOLDER || entry->class == CLASS_FOREIGN ||
        entry->is_lower)
        return false;
    if (side_find(context, entry, IN_WORKSPACE, &theirs, &ignored) && theirs.status.st_mode &&
        side_find(context, entry, IN_DRAFT, &ours, &ignored))
        utimensat(ours.folder, ours.name,
                  (struct timespec[]){{.tv_nsec = UTIME_OMIT}, theirs.status.st_mtim},
                  AT_SYMLINK_NOFOLLOW);
    return true;
}

static bool watch_folder(void *context, struct draft_entry *entry)
{
    struct error ignored;
    struct mirror *mirror = context;
    if (entry_type(entry, IN_DRAFT) != FILE_FOLDER || entry->class == CLASS_FOREIGN ||
        entry->is_lower)
        return false;
    OWNED_MEMORY char *path = entry_path(entry);
    side_watch(mirror, side_folder(mirror, entry, IN_DRAFT, S_IRUSR, &ignored), path);
    return true;
}

/* No script has seen it yet, so it needs no listing. */
static bool finish_first_copy(struct mirror *mirror, struct error *error)
{
    struct stat status;
    int top = mirror->sides[IN_DRAFT].top;
    if (!scratch_seed(mirror, error) || !run_passes(mirror, error))
        return false;
    if (mirror->setup->workspace.path && fstat(mirror->sides[IN_WORKSPACE].top, &status) == 0)
        fchmod(top, (status.st_mode & ACCESSPERMS) | S_IRWXU);
    entry_each(mirror->index.top, copy_folder_time, mirror);
    side_watch(mirror, top, "");
    entry_each(mirror->index.top, watch_folder, mirror);
    if (!mirror_rest(mirror, error) || !index_write(&mirror->index, error))
        return false;
    if (renameat(mirror->folder, UNFINISHED_TREE, mirror->folder, DRAFT_TREE) < 0)
        return error_system(error, "cannot finish the copy");
    mirror->is_new = false;
    scratch_forget_layer(mirror);
    return true;
}

bool mirror_update(struct mirror *mirror, enum pass_kind kind, struct error *error)
{
    bool is_first = mirror->is_new || mirror->is_resumed;
    mirror->kind = mirror->is_new ? PASS_ASKED : kind;
    mirror->is_updating = true;
    if (mirror->ignores && git_ignores_refresh(mirror->ignores))
        entry_mark(mirror->index.top, MARK_SEARCH_WORKSPACE);
    bool updated = sets_advance(mirror, error) && run_passes(mirror, error) &&
                   (!mirror->is_new || finish_first_copy(mirror, error));
    mirror->is_updating = false;
    if (is_first)
        mirror->scratch_bytes = mirror->index.top->totals.scratch_bytes;
    return updated;
}

bool mirror_follow_git(struct mirror *mirror, struct error *error)
{
    const struct draft_setup *setup = mirror->setup;
    if (!setup->git || !setup->workspace.path || mirror->is_new)
        return true;
    struct repositories_setup git = {setup->workspace.path, setup->folder, mirror->root};
    if (!mirror->repositories && !(mirror->repositories = repositories_open(&git, error)))
        return error_wrap(error, "--git");
    OWNED_STRINGS struct strings met = take(mirror->met);
    OWNED_STRINGS struct strings hidden = {0};
    list_each (path, &met)
        repositories_meet(mirror->repositories, *path);
    strings_add_all(&hidden, workspace_hidden(mirror->followed));
    list_each (path, &mirror->withheld)
        path_set_add(&hidden, *path);
    return repositories_follow(mirror->repositories, &hidden, &mirror->notes, error) ||
           error_wrap(error, "--git");
}

/* The last process may have been killed a moment ago, and not be gone yet. */
static bool lock_folder(int folder, struct error *error)
{
    enum { TRIES = 1000, PAUSE_MICROSECONDS = 10000 };
    for (int i = 0; i < TRIES; i++) {
        if (flock(folder, LOCK_EX | LOCK_NB) == 0)
            return true;
        if (errno != EWOULDBLOCK)
            return error_system(error, "cannot lock its folder");
        usleep(PAUSE_MICROSECONDS);
    }
    return error_set(error, "another process is using its folder");
}

static bool begin_first_copy(struct mirror *mirror, struct error *error)
{
    OWNED_MEMORY char *path = files_path(mirror, UNFINISHED_TREE);
    return folder_remove(mirror->folder, UNFINISHED_TREE, error) &&
           index_remove(mirror->folder, error) &&
           index_load(&mirror->index, mirror->folder, error) &&
           (mirror->sides[IN_DRAFT].top = folder_ensure(mirror->folder, path, 0755, error)) >= 0;
}

static bool note_if_unlocked(void *context, struct draft_entry *entry)
{
    struct mirror *mirror = context;
    if (entry->is_unlocked)
        *list_add(&mirror->unlocked) = entry;
    return true;
}

static bool resume(struct mirror *mirror, struct error *error)
{
    mirror->is_resumed = true;
    mirror->sides[IN_DRAFT].top = fcntl(mirror->folder, F_DUPFD_CLOEXEC, 0);
    if (!index_load(&mirror->index, mirror->folder, error) || !open_top(mirror, error) ||
        (mirror->index.size == 0 && !index_write(&mirror->index, error)))
        return false;
    transfer_recover(mirror);
    entry_each(mirror->index.top, note_if_unlocked, mirror);
    return true;
}

/* All inputs have been through the filter, and all else there is the script's own. */
static bool follow_inputs(struct mirror *mirror, struct loop *loop, struct error *error)
{
    OWNED_FD int folder = folder_ensure(mirror->folder, DRAFT_INPUTS, 0700, error);
    OWNED_MEMORY char *path = path_join(mirror->setup->folder, DRAFT_INPUTS);
    OWNED_MEMORY char *real = path_real(path, NULL);
    struct workspace_settings settings = {real, .show = {(char *[]){"*", NULL}, 1}};
    return folder >= 0 &&
           (mirror->workspace = workspace_open(loop, &mirror->setup->workspace, error)) &&
           (mirror->followed = workspace_follow(loop, &settings, &mirror->listener, error));
}

static bool follow(struct mirror *mirror, struct loop *loop, struct error *error)
{
    mirror->listener = (struct scan_listener){on_workspace_event, on_workspace_node,
                                              on_workspace_walk, mirror};
    if (!mirror->setup->workspace.path)
        return follow_inputs(mirror, loop, error);
    mirror->followed = workspace_follow(loop, &mirror->setup->workspace, &mirror->listener, error);
    return (mirror->workspace = mirror->followed) != NULL;
}

bool mirror_open(struct mirror *mirror, struct loop *loop, struct error *error)
{
    const struct draft_setup *setup = mirror->setup;
    struct error ignored;
    for (int side = 0; side < DRAFT_SIDES; side++)
        mirror->sides[side] = (struct mirror_side){.top = -1, .open_folder = -1};
    mirror->old_layer = -1;
    const char *path = setup->workspace.path;
    mirror->mount_point = path && setup->git ? repositories_top(path)
                                             : text_copy(path ?: DRAFT_OF_NOTHING);
    mirror->root = text_format("%s/" DRAFT_TREE "%s", setup->folder, mirror->mount_point);
    mirror->ignores = path && setup->scratch_ignored ? git_ignores_open(path) : NULL;
    if ((mirror->state = node_open_top(setup->state_path, error)) < 0 ||
        (mirror->folder = node_open_top(setup->folder, error)) < 0 ||
        !lock_folder(mirror->folder, error) || !folder_remove(mirror->folder, STAGING, error) ||
        (mirror->staging = folder_ensure(mirror->folder, STAGING, 0700, error)) < 0)
        return false;
    mirror->is_new = faccessat(mirror->folder, DRAFT_TREE, F_OK, 0) < 0;
    if (!(mirror->is_new ? begin_first_copy : resume)(mirror, error) ||
        !overlays_load(mirror, error))
        return false;
    mirror->watcher = watcher_new(mirror->sides[IN_DRAFT].top, &ignored);
    if (mirror->is_resumed && mirror->watcher)
        survey_begin(mirror);
    mirror->is_updating = true;
    bool opened = follow(mirror, loop, error) &&
                  (mirror->held = held_attach(mirror->state, mirror->workspace, error)) &&
                  sets_load(mirror, error);
    mirror->is_updating = false;
    survey_finish(mirror);
    return opened;
}
