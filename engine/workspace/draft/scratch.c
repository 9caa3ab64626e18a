/* Scratch stays in the draft, and goes into a change set only where it is chosen. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "engine/base/file.h"
#include "engine/workspace/draft/mirror.h"
#include "engine/workspace/node.h"

/* Where 0.1.0 kept scratch, below the state folder: an overlay's upper layer. */
#define OLD_SCRATCH "scratch"
#define OLD_LAYER OLD_SCRATCH "/layer"

enum { MOST_LISTED = 50 };

static void choose(struct draft_entry *entry)
{
    for (; entry; entry = entry->parent)
        entry->is_chosen = true;
}

static bool unchoose(UNUSED void *context, struct draft_entry *entry)
{
    return take(entry->is_chosen);
}

void scratch_choose_none(struct mirror *mirror)
{
    if (take(mirror->index.top->is_chosen))
        entry_each(mirror->index.top, unchoose, NULL);
}

static bool choose_if_changed(UNUSED void *context, struct draft_entry *entry)
{
    bool is_socket = entry_type(entry, IN_DRAFT) == FILE_SPECIAL && entry->base.type == FILE_NONE;
    if (entry->class == CLASS_SCRATCH && entry->is_changed && !is_socket)
        choose(entry);
    return entry->class != CLASS_FOREIGN;
}

bool scratch_choose(struct mirror *mirror, const struct strings *paths, struct error *error)
{
    list_each (given, paths) {
        OWNED_MEMORY char *path = path_tidy(*given);
        struct draft_entry *entry = tree_path_is_plain(path)
                                        ? index_find(&mirror->index, path, false)
                                        : NULL;
        if (!entry || entry->class != CLASS_SCRATCH)
            return error_set(error, "%s is neither among the changes nor in scratch", path);
        choose_if_changed(NULL, entry);
        entry_each(entry, choose_if_changed, NULL);
    }
    return true;
}

/* The files that are deleted and in no set yet, by three keys. */
struct move_search {
    struct mirror *mirror;
    struct u64_map sizes;
    struct u64_map contents;
    struct u64_map places; /* by name and inode, for one that was written again after the move */
};

static uint64_t digest_key(const struct draft_version *version)
{
    uint64_t key;
    memcpy(&key, version->digest, sizeof(key));
    return key;
}

static uint64_t place_key(const struct draft_entry *entry, uint64_t inode)
{
    return fingerprint_add(fingerprint_path(entry->name), inode);
}

static bool note_if_deleted(void *context, struct draft_entry *entry)
{
    struct move_search *search = context;
    const struct draft_version *was = entry->steps ? &entry->steps->after : &entry->base;
    if (entry->is_unheld && entry_type(entry, IN_DRAFT) != was->type && was->type != FILE_FOLDER &&
        was->type != FILE_NONE) {
        u64_map_set(&search->places, place_key(entry, entry->now[IN_DRAFT].inode), true);
        u64_map_set(&search->sizes, was->size + 1, true);
        if (was->has_digest)
            u64_map_set(&search->contents, digest_key(was), true);
    }
    return entry->totals.unheld > 0;
}

static bool choose_if_moved(void *context, struct draft_entry *entry)
{
    struct move_search *search = context;
    const struct sighting *now = &entry->now[IN_DRAFT];
    if (entry->class == CLASS_SCRATCH && entry->is_changed && now->version.type != FILE_FOLDER &&
        now->version.type != FILE_NONE) {
        bool may_be_copy = version_has_content(&now->version) &&
                           u64_map_get(&search->sizes, now->version.size + 1);
        if (may_be_copy)
            side_hash(search->mirror, entry, IN_DRAFT);
        /* One copy is enough. */
        if (u64_map_get(&search->places, place_key(entry, now->inode)) ||
            (may_be_copy && now->version.has_digest &&
             take(*u64_map_place(&search->contents, digest_key(&now->version)))))
            choose(entry);
    }
    return entry->totals.scratch_bytes > 0;
}

void scratch_choose_moved(struct mirror *mirror)
{
    struct move_search search = {mirror};
    if (mirror->index.top->totals.scratch_bytes > 0)
        entry_each(mirror->index.top, note_if_deleted, &search);
    if (search.sizes.used > 0)
        entry_each(mirror->index.top, choose_if_moved, &search);
    u64_map_free(&search.sizes);
    u64_map_free(&search.contents);
    u64_map_free(&search.places);
}

static bool list_if_written(void *paths, struct draft_entry *entry)
{
    if (entry->class == CLASS_SCRATCH && entry->totals.written > 0 &&
        ((struct strings *)paths)->count < MOST_LISTED)
        strings_add_owned(paths, entry_path(entry));
    return entry->class == CLASS_ORDINARY && entry->totals.written > 0;
}

static bool list_if_filled(void *paths, struct draft_entry *entry)
{
    if (entry->class == CLASS_SCRATCH && entry->totals.scratch_bytes > 0 &&
        ((struct strings *)paths)->count < MOST_LISTED)
        strings_add_owned(paths, entry_path(entry));
    return entry->class == CLASS_ORDINARY && entry->totals.scratch_bytes > 0;
}

void scratch_list(struct mirror *mirror, struct strings *paths)
{
    strings_free(paths);
    entry_each(mirror->index.top, list_if_filled, paths);
}

/* A new folder with nothing but scratch in it goes when that does. */
static void note_if_leftover(struct draft_entry *entry)
{
    entry->is_leftover |= entry->class == CLASS_ORDINARY && entry->is_changed &&
                          !entry->is_unkept && entry_type(entry, IN_DRAFT) == FILE_FOLDER;
}

static bool mark_if_written(void *any, struct draft_entry *entry)
{
    note_if_leftover(entry);
    if (entry->class == CLASS_SCRATCH && entry->is_written && !entry->is_chosen && !entry->steps) {
        entry_mark(entry, MARK_TAKE_OUT);
        *(bool *)any = true;
    }
    return entry->totals.written > 0;
}

void scratch_review(struct mirror *mirror, bool distrusted, struct strings *written)
{
    struct draft_entry *top = mirror->index.top;
    int64_t size = top->totals.scratch_bytes;
    int64_t limit = mirror->setup->scratch_size;
    bool is_too_large = limit > 0 && size > limit && size > mirror->scratch_bytes;
    bool any = false;
    if (!distrusted && !is_too_large) {
        entry_each(top, list_if_written, written);
        return;
    }
    scratch_choose_moved(mirror);
    entry_each(top, mark_if_written, &any);
    scratch_choose_none(mirror);
    if (any && !distrusted)
        strings_add_owned(&mirror->notes,
                          text_format("What it wrote to scratch was not saved: it would take %s, "
                                      "and --scratch-size is %s; remove some of it, or ask the "
                                      "operator to run `signoff reset`.",
                                      size_label(size).text, size_label(limit).text));
}

static bool mark_if_scratch(UNUSED void *context, struct draft_entry *entry)
{
    note_if_leftover(entry);
    if (entry->class == CLASS_SCRATCH)
        entry_mark(entry, MARK_OVERWRITE | MARK_LIST);
    return entry->class == CLASS_ORDINARY;
}

void scratch_mark_all(struct mirror *mirror)
{
    entry_each(mirror->index.top, mark_if_scratch, NULL);
}

/* The copying of scratch from another tree, over a first copy. */
struct seeding {
    struct mirror *mirror;
    const struct draft_index *index; /* of the other draft; NULL for 0.1.0's layer */
};

/* The other draft may be old, so only what a script wrote over today's workspace counts. */
static bool is_worth_seeding(const struct seeding *seeding, const struct draft_entry *entry,
                             const struct tree_node *node)
{
    const struct draft_entry *other = index_find(seeding->index, node->path, false);
    if (entry->is_hidden || path_set_holds(workspace_hidden(seeding->mirror->followed), node->path))
        return false;
    if (!other || other->base.type == FILE_NONE)
        return entry->base.type == FILE_NONE;
    return !stamps_match(other->base_stamps[IN_DRAFT], sighting_of(&node->status).stamp) &&
           stamps_match(other->base_stamps[IN_WORKSPACE], entry->base_stamps[IN_WORKSPACE]);
}

/* With the folders that lead to it, which the workspace may lack. */
static bool seed(struct mirror *mirror, struct draft_entry *entry, const struct tree_node *node,
                 struct error *error)
{
    struct draft_entry *folder = entry->parent;
    struct tree_node plain_folder = {.folder = -1, .status.st_mode = S_IFDIR | 0755};
    if (entry_type(folder, IN_DRAFT) == FILE_NONE && !seed(mirror, folder, &plain_folder, error))
        return false;
    entry_mark(entry, MARK_VISIT);
    entry->is_leftover = entry->class == CLASS_ORDINARY;
    return entry_type(folder, IN_DRAFT) != FILE_FOLDER ||
           transfer_from_node(mirror, entry, node, error) != TRANSFER_FAILED ||
           error->number == EACCES;
}

static bool seed_removals(const struct seeding *seeding, struct draft_entry *folder,
                          const struct tree_node *node, struct error *error)
{
    OWNED_FD int theirs = node_open(node);
    list_each (child, &folder->children) {
        OWNED_MEMORY char *path = entry_path(*child);
        struct tree_node nothing = {-1, .path = path};
        bool is_gone = theirs >= 0 &&
                       faccessat(theirs, (*child)->name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
                       errno == ENOENT;
        if (!is_gone || !is_worth_seeding(seeding, *child, &nothing))
            continue;
        if (!seed(seeding->mirror, *child, &nothing, error))
            return false;
        entry_mark(*child, MARK_LIST);
    }
    return true;
}

static enum tree_step seed_node(void *context, const struct tree_node *node, struct error *error)
{
    struct seeding *seeding = context;
    struct mirror *mirror = seeding->mirror;
    struct draft_entry *entry = index_find(&mirror->index, node->path, true);
    enum file_type type = tree_node_type(node);
    bool is_folder = type == FILE_FOLDER;
    bool is_whiteout = !seeding->index && S_ISCHR(node->status.st_mode);
    if (!entry || entry->overlay || (is_folder && !node_allows(node, R_OK | X_OK)))
        return TREE_SKIP;
    entry_mark(entry, MARK_VISIT);
    if (!entry->class)
        entry->class = reconcile_classify(mirror, entry, is_folder);
    if (entry->class != CLASS_SCRATCH)
        return entry->class == CLASS_ORDINARY ? TREE_CONTINUE : TREE_SKIP;
    if (is_folder && entry_type(entry, IN_DRAFT) == FILE_FOLDER)
        return !seeding->index || seed_removals(seeding, entry, node, error) ? TREE_CONTINUE
                                                                             : TREE_FAIL;
    if ((type == FILE_SPECIAL && !is_whiteout) ||
        (seeding->index && !is_worth_seeding(seeding, entry, node)))
        return TREE_SKIP;
    if (is_whiteout && entry_type(entry, IN_DRAFT) == FILE_NONE)
        return TREE_SKIP;
    if (!seed(mirror, entry, is_whiteout ? &(struct tree_node){-1} : node, error))
        return TREE_FAIL;
    entry_mark(entry, is_folder ? MARK_VISIT : MARK_LIST);
    return TREE_CONTINUE;
}

/* It is in use meanwhile, and it is only a head start: a part of it is no use, but none is no harm.
 */
static bool seed_from_draft(struct mirror *mirror, struct error *error)
{
    struct error ignored;
    const struct draft_setup *setup = mirror->setup;
    OWNED_MEMORY char *path = draft_files(".", &setup->workspace, setup->git);
    OWNED_FD int folder = node_open_top(setup->seed, &ignored);
    OWNED(index_free) struct draft_index index = {.file = -1};
    OWNED_NODE(node);
    if (folder < 0 || !index_load(&index, folder, &ignored) ||
        !node_find(folder, path + strlen("./"), &node, &ignored))
        return true;
    OWNED_FD int top = tree_node_type(&node) == FILE_FOLDER ? node_open(&node) : -1;
    if (top < 0 || tree_walk(top, seed_node, NULL, &(struct seeding){mirror, &index}, error))
        return true;
    scratch_mark_all(mirror);
    return error->number != ENOSPC && error->number != EDQUOT;
}

bool scratch_awaits_layer(const struct mirror *mirror, const struct draft_entry *entry)
{
    OWNED_MEMORY char *path = entry_path(entry);
    OWNED_MEMORY char *in_layer = path_join(OLD_LAYER, path);
    return mirror->is_new && faccessat(mirror->state, in_layer, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool scratch_seed(struct mirror *mirror, struct error *error)
{
    const struct draft_setup *setup = mirror->setup;
    if (!setup->scratch.count && !setup->scratch_ignored)
        return true;
    OWNED_FD int layer = openat(mirror->state, OLD_LAYER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (layer < 0 || flock(layer, LOCK_EX | LOCK_NB) < 0)
        return !setup->seed || seed_from_draft(mirror, error);
    if (!tree_walk(layer, seed_node, NULL, &(struct seeding){mirror}, error))
        return error_wrap(error, "the scratch layer (`signoff reset` empties it)");
    mirror->old_layer = take_fd(&layer);
    return true;
}

/* One rename, so that no later draft finds a part of it. */
void scratch_forget_layer(struct mirror *mirror)
{
    struct error ignored;
    if (mirror->old_layer >= 0 &&
        renameat(mirror->state, OLD_LAYER, mirror->state, OLD_LAYER ".old") == 0)
        folder_remove(mirror->state, OLD_SCRATCH, &ignored);
    fd_close(&mirror->old_layer);
}
