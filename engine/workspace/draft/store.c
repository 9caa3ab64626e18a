/*
 * The one place where bytes leave a draft. They are copied aside first, since a script may be
 * writing them, and then become a held change set as a run's do.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/changeset.h"
#include "engine/workspace/draft/mirror.h"
#include "engine/workspace/node.h"

struct set_packing {
    struct mirror *mirror;
    const struct draft_request *request;
    struct bundle_writer writer;
    struct strings removed;
    struct list_size size;
    bool has_failed;
    struct error *error;
};

/*
 * A folder that an earlier set makes is made by this one too, so that either can be kept without
 * the other. Only the first lists it.
 */
static bool is_shared_folder(const struct draft_entry *entry)
{
    return entry->steps && entry->steps->after.type == FILE_FOLDER &&
           entry->base.type == FILE_NONE &&
           versions_equal(&entry->steps->after, &entry->now[IN_DRAFT].version);
}

static bool begins_at_step(const struct draft_entry *entry)
{
    return entry && entry->steps && !is_shared_folder(entry);
}

/* If the earlier set has just been discarded, the workspace's file is found, which is a conflict.
 */
static bool find_prior(void *context, const char *path, struct tree_node *node, struct error *error)
{
    struct mirror *mirror = context;
    struct draft_entry *entry = index_find(&mirror->index, path, false);
    node_close(node);
    if (begins_at_step(entry) && sets_find_step(mirror, entry, node, error)) {
        node->path = path;
        return true;
    }
    if (begins_at_step(entry) && !sets_lack_step(error))
        return false;
    return node_find(mirror->sides[IN_WORKSPACE].top, path, node, error);
}

static bool is_in_workspace(void *context, const char *path)
{
    return !begins_at_step(index_find(&((struct mirror *)context)->index, path, false));
}

static bool is_disturbed(void *context, const char *path, const struct file_state *found)
{
    const struct mirror *mirror = context;
    const struct draft_entry *entry = index_find(&mirror->index, path, false);
    struct draft_version version = version_of_state(found);
    if (!entry)
        return found->type != FILE_NONE;
    return entry->class == CLASS_ORDINARY &&
           !versions_equal(&version, begins_at_step(entry) ? &entry->steps->after : &entry->base);
}

static bool is_left_in_scratch(void *context, const char *path)
{
    const struct mirror *mirror = context;
    const struct draft_entry *entry = index_find(&mirror->index, path, false);
    return entry && entry->class == CLASS_SCRATCH && !entry->is_chosen;
}

static bool is_asked_for(const struct draft_request *request, const struct strings *authors)
{
    return !request->only_authors ||
           (authors->count == 1 && text_equal(authors->items[0], request->author));
}

static bool is_wanted(const struct set_packing *packing, const struct draft_entry *entry)
{
    const struct draft_request *request = packing->request;
    if (entry->class == CLASS_SCRATCH)
        return entry->is_chosen;
    if (!entry->is_unheld || request->fetch.count > 0)
        return false;
    return is_asked_for(request, &entry->authors);
}

/* A file that goes or shrinks meanwhile waits for the next set. */
static bool pack_file(struct set_packing *packing, struct draft_entry *entry, const char *path)
{
    struct bundle_writer *writer = &packing->writer;
    struct error *error = packing->error;
    struct tree_node node;
    int64_t size = writer->size;
    if ((entry_type(entry, IN_DRAFT) == FILE_REGULAR &&
         !side_unlock(packing->mirror, entry, S_IRUSR, error)) ||
        !side_find(packing->mirror, entry, IN_DRAFT, &node, error))
        return false;
    if (tree_node_type(&node) != entry_type(entry, IN_DRAFT))
        return true;
    if (bundle_add_file(writer, node.folder, node.name, path, error))
        return !entry->is_unlocked || bundle_set_mode(writer, size, entry->locked_mode, error);
    writer->size = size;
    return (error->number == 0 || tree_is_absent(error->number)) &&
           lseek(writer->fd, size, SEEK_SET) == size && ftruncate(writer->fd, size) == 0;
}

static bool pack_entry(struct set_packing *packing, struct draft_entry *entry)
{
    const struct draft_version *now = &entry->now[IN_DRAFT].version;
    OWNED_MEMORY char *path = entry_path(entry);
    if (!list_size_add(&packing->size, &(struct delta){path}, packing->error))
        return error_set(packing->error,
                         "%s; do it in parts, or put generated files under --scratch",
                         packing->error->text);
    if (entry->is_too_deep)
        return error_set(packing->error, "%.200s lies too deep", path);
    if (now->type == FILE_NONE)
        strings_add(&packing->removed, path);
    if (now->type == FILE_NONE || now->type == FILE_FOLDER)
        return bundle_add(&packing->writer, &(struct bundle_entry){path, now->type, now->mode},
                          NULL, packing->error);
    return pack_file(packing, entry, path);
}

/* A new folder that is not wanted for itself still comes with its own mode. */
static bool pack_with_folders(struct set_packing *packing, struct draft_entry *entry)
{
    struct draft_entry *folder = entry->parent;
    if (folder->parent && folder->base.type != FILE_FOLDER && !folder->is_packed &&
        entry_type(folder, IN_DRAFT) == FILE_FOLDER && !pack_with_folders(packing, folder))
        return false;
    entry->is_packed = true;
    return pack_entry(packing, entry);
}

static bool pack_if_wanted(void *context, struct draft_entry *entry)
{
    struct set_packing *packing = context;
    entry->is_packed = false;
    if (!packing->has_failed && is_wanted(packing, entry))
        packing->has_failed = !pack_with_folders(packing, entry);
    return entry->totals.unheld > 0 || entry->is_chosen;
}

/* The copy that is made here is copied once more, into the set. */
static bool pack(struct set_packing *packing, int bundle)
{
    struct statvfs disk;
    packing->writer = (struct bundle_writer){bundle, INT64_MAX};
    if (fstatvfs(bundle, &disk) == 0 && disk.f_blocks > 0)
        packing->writer.limit = (int64_t)(disk.f_bavail * disk.f_frsize / 2);
    entry_each(packing->mirror->index.top, pack_if_wanted, packing);
    if (packing->has_failed && packing->error->number == EFBIG)
        return error_set(packing->error,
                         "copies of the files would take over half of the %s that "
                         "the state folder's disk has free",
                         size_label(2 * packing->writer.limit).text);
    return !packing->has_failed;
}

/* Edits are told by content, in is_disturbed. */
static struct run_view *enter_workspace(struct mirror *mirror, struct error *error)
{
    struct run_view *view = workspace_enter(mirror->workspace, NULL, NULL, error);
    if (!view)
        return NULL;
    view->edits.local_clock = false;
    list_each (path, &mirror->withheld)
        path_set_add(&view->hidden, *path);
    return view;
}

static bool collect(struct mirror *mirror, const struct draft_request *request,
                    struct git_changes *git_changes, struct changes *changes, struct error *error)
{
    struct set_packing packing = {mirror, request, .error = error};
    OWNED_FD int bundle = openat(mirror->staging, "written", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC,
                                 0600);
    if (bundle < 0 || unlinkat(mirror->staging, "written", 0) < 0)
        return error_system(error, "cannot copy the changes");
    struct run_view *view = pack(&packing, bundle) ? enter_workspace(mirror, error) : NULL;
    OWNED_STRINGS struct strings removed = packing.removed;
    struct prior_tree prior = {mirror->sides[IN_WORKSPACE].top,
                               &removed,
                               find_prior,
                               is_in_workspace,
                               is_disturbed,
                               is_left_in_scratch,
                               mirror};
    struct finished_run run = {request->id, bundle, -1, view, &prior, .git_changes = git_changes};
    bool collected = view && held_collect(mirror->held, &run, changes, error);
    workspace_leave(mirror->workspace, view);
    return collected;
}

static void add_named(const struct strings *authors, struct strings *made_by)
{
    list_each (author, authors) {
        if (**author)
            authors_add(made_by, *author);
    }
}

static void add_authors(const struct mirror *mirror, const char *path, struct strings *made_by)
{
    const struct draft_entry *entry = path ? index_find(&mirror->index, path, false) : NULL;
    if (entry)
        add_named(&entry->authors, made_by);
}

static int publish(const struct mirror *mirror, struct changes *changes, struct error *error)
{
    size_t listed = 0;
    list_each (change, changes) {
        const struct draft_entry *entry = index_find(&mirror->index, change->path, false);
        if (change->group)
            add_named(&mirror->git_authors, &change->made_by);
        add_authors(mirror, change->from, &change->made_by);
        add_authors(mirror, change->path, &change->made_by);
        if (entry && is_shared_folder(entry))
            schema_free(&change_schema, change);
        else
            changes->items[listed++] = take(*change);
    }
    changes->count = listed;
    OWNED_JSON json_t *json = schema_to_json(&draft_changes_schema,
                                             &(struct draft_changes){*changes});
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, json);
    return fd_from_bytes(text.data, text.size, error);
}

static bool check_unused(const struct mirror *mirror, const char *id, struct error *error)
{
    OWNED_STRINGS struct strings kept = {0};
    return held_list_kept(mirror->held, id, &kept, error) &&
           (kept.count == 0 ||
            error_set(error, "some of the changes of %s have been kept, so they cannot be replaced",
                      id));
}

/* Where the repositories cannot be kept, the files still can. */
static bool collect_git(struct mirror *mirror, const char *id, struct git_changes *git_changes)
{
    struct error why;
    if (!mirror->repositories)
        return false;
    if (repositories_collect(mirror->repositories, id, git_changes, &mirror->notes, &why))
        return git_changes->deltas.count > 0;
    git_changes_free(git_changes);
    strings_add_owned(
        &mirror->notes,
        text_format("What it did to the Git repository cannot be kept: %s.", why.text));
    return false;
}

bool store_set(struct mirror *mirror, const struct draft_request *request,
               struct draft_reply *reply, struct error *error)
{
    struct error ignored;
    struct changes changes = {0};
    if (!check_unused(mirror, request->id, error))
        return false;
    OWNED_GIT_CHANGES(git_changes);
    bool has_git = request->fetch.count == 0 &&
                   (!mirror->git_authors.count || is_asked_for(request, &mirror->git_authors)) &&
                   collect_git(mirror, request->id, &git_changes);
    bool has_any = mirror->index.top->totals.unheld > 0 || mirror->index.top->is_chosen || has_git;
    bool stored = !has_any || collect(mirror, request, mirror->repositories ? &git_changes : NULL,
                                      &changes, error);
    if (stored && changes.count > 0)
        stored = (reply->changes = publish(mirror, &changes, error)) >= 0 &&
                 (changes.count == 0 || sets_add(mirror, request->id, error));
    reply->stored = stored ? (int64_t)changes.count : 0;
    if (reply->stored == 0) {
        fd_close(&reply->changes);
        held_drop(mirror->held, request->id, &ignored);
        if (has_git)
            repositories_settle(mirror->repositories, request->id, true, &mirror->notes, &ignored);
    }
    schema_free_list(&change_schema, &changes);
    return stored;
}
