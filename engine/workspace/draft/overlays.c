/* What a name means in an overlay. overlay_choice.c decides which there are. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "engine/base/file.h"
#include "engine/base/overlay_marks.h"
#include "engine/workspace/draft/mirror.h"

#define FILE_UPPERS "uppers"

/* A file that is taken out is copied up to this size, so that it has a new time. */
enum { SMALL_FILE = 1 << 20 };

static bool lies_in_overlay(const struct draft_entry *entry)
{
    while (entry && !entry->overlay)
        entry = entry->parent;
    return entry != NULL;
}

struct label overlays_upper_of_file(const char *path)
{
    struct label upper;
    snprintf(upper.text, sizeof(upper.text), FILE_UPPERS "/%" PRIx64, fingerprint_path(path));
    return upper;
}

static bool is_placeholder(const struct tree_node *node)
{
    return S_ISREG(node->status.st_mode) && node->status.st_size == 0 && node->status.st_mtime == 0;
}

static bool make_placeholder(struct mirror *mirror, struct draft_entry *entry, struct error *error)
{
    int folder = side_folder(mirror, entry->parent, IN_DRAFT, S_IWUSR, error);
    return folder >= 0 &&
           ((mknodat(folder, entry->name, S_IFREG | 0600, 0) == 0 &&
             utimensat(folder, entry->name, (struct timespec[2]){0}, AT_SYMLINK_NOFOLLOW) == 0) ||
            error_system(error, "cannot make its mount point"));
}

/* A rename over a mount point unmounts it, and whoever has the copy open goes on writing to it. */
static bool find_file(struct mirror *mirror, struct draft_entry *entry, bool *is_bare,
                      struct error *error)
{
    OWNED_MEMORY char *path = entry_path(entry);
    OWNED_MEMORY char *copy = path_join(overlays_upper_of_file(path).text, entry->name);
    struct tree_node node;
    if (!side_find(mirror, entry, IN_DRAFT, &node, error))
        return false;
    if (node.folder < 0 || (node.status.st_mode && !is_placeholder(&node)))
        return true;
    if (faccessat(mirror->folder, copy, F_OK, 0) == 0)
        return side_folder(mirror, entry->parent, IN_DRAFT, S_IWUSR, error) >= 0 &&
               (renameat(mirror->folder, copy, node.folder, node.name) == 0 ||
                error_system(error, "cannot take its copy"));
    *is_bare = true;
    return node.status.st_mode || make_placeholder(mirror, entry, error);
}

bool overlays_find(struct mirror *mirror, struct draft_entry *entry, bool *is_bare,
                   struct error *error)
{
    struct tree_node node;
    *is_bare = entry->is_whiteout = false;
    if (entry->overlay == OVERLAY_OF_FILE) {
        if (!find_file(mirror, entry, is_bare, error))
            return false;
    } else if (entry->parent->is_merged) {
        if (!side_find(mirror, entry, IN_DRAFT, &node, error))
            return false;
        *is_bare = !node.status.st_mode;
        entry->is_whiteout = is_whiteout(&node.status);
    } else {
        *is_bare = entry->is_lower && entry_type(entry->parent, IN_WORKSPACE) != FILE_FOLDER;
    }
    entry->is_lower &= *is_bare;
    return true;
}

/* An overlay shows an edit in place, but remembers what it found under a name. */
static bool is_same_file(const struct sighting *left, const struct sighting *right)
{
    return left->inode == right->inode && left->version.type == right->version.type &&
           left->version.mode == right->version.mode;
}

void overlays_notice(struct mirror *mirror, const struct draft_entry *entry,
                     const struct sighting *before, bool was_hidden)
{
    if (mirror->overlays.mounts.count &&
        (!is_same_file(before, &entry->now[IN_WORKSPACE]) || was_hidden != entry->is_hidden) &&
        lies_in_overlay(entry))
        mirror->overlays.version++;
}

static void leave_behind(struct mirror *mirror, struct draft_entry *entry)
{
    if (!entry->is_behind)
        strings_add_owned(&mirror->overlays.behind, entry_path(entry));
    entry->is_behind = true;
}

static bool draft_has_base(const struct draft_entry *entry)
{
    return versions_resemble(&entry->now[IN_DRAFT].version, &entry->base) &&
           stamps_match(entry->base_stamps[IN_DRAFT], entry->now[IN_DRAFT].stamp);
}

static void remove_name(struct mirror *mirror, struct draft_entry *entry)
{
    struct error ignored;
    unlinkat(side_folder(mirror, entry->parent, IN_DRAFT, S_IWUSR, &ignored), entry->name, 0);
    mirror->overlays.version++;
}

/* Both sides and the base become the workspace's file, or nothing. */
static void take_lower(struct mirror *mirror, struct draft_entry *entry, bool is_there)
{
    entry->now[IN_WORKSPACE].stamp |= is_there ? STAMP_SURE : 0;
    struct sighting shown = is_there ? entry->now[IN_WORKSPACE] : (struct sighting){0};
    bool is_news = entry->base_stamps[IN_DRAFT] != shown.stamp ||
                   entry->base_stamps[IN_WORKSPACE] != shown.stamp ||
                   entry->base.type != shown.version.type;
    entry->now[IN_DRAFT] = shown;
    entry->base = shown.version;
    entry->base_stamps[IN_DRAFT] = entry->base_stamps[IN_WORKSPACE] = shown.stamp;
    entry->is_own = entry->is_written = false;
    entry->is_lower = is_there;
    if (is_news)
        index_save(&mirror->index, entry);
}

/*
 * Until the next mount a script may still be given the old file, so that stays the base: what it
 * then writes there is a conflict, and does not pass for an edit of the new one.
 */
bool overlays_show_through(struct mirror *mirror, struct draft_entry *entry)
{
    enum file_type theirs = entry_type(entry, IN_WORKSPACE);
    bool is_file = entry->overlay == OVERLAY_OF_FILE;
    if (is_file ? theirs != FILE_REGULAR : theirs == FILE_NONE) {
        if (is_file)
            remove_name(mirror, entry);
        if (is_file || entry->is_lower)
            take_lower(mirror, entry, false);
        return false;
    }
    bool may_be_stale = (entry->is_lower || entry->base.type == FILE_NONE) &&
                        draft_has_base(entry) &&
                        !is_same_file(&entry->now[IN_DRAFT], &entry->now[IN_WORKSPACE]);
    if (may_be_stale && !mirror->overlays.will_mount && !mirror->is_new)
        leave_behind(mirror, entry);
    else
        take_lower(mirror, entry, true);
    return entry->is_lower = true;
}

void overlays_forget(struct mirror *mirror, struct draft_entry *entry)
{
    if (entry->is_whiteout || (entry->is_lower && entry->overlay == OVERLAY_OF_FILE))
        remove_name(mirror, entry);
    if (entry->is_lower)
        take_lower(mirror, entry, false);
    entry->is_whiteout = entry->is_merged = false;
    entry->overlay = OVERLAY_NONE;
}

bool overlays_defer(struct mirror *mirror, struct draft_entry *entry)
{
    struct draft_overlays *overlays = &mirror->overlays;
    int64_t limit = mirror->setup->copy_limit;
    if (overlays->is_needless || overlays->will_mount || mirror->is_new || entry->steps ||
        overlays->outside + overlays->growth <= limit || entry_type(entry, IN_DRAFT) != FILE_NONE ||
        entry_type(entry, IN_WORKSPACE) != FILE_REGULAR || lies_in_overlay(entry))
        return false;
    overlays->copied_unasked += entry->scanned_size;
    if (overlays->copied_unasked < limit / OVERLAY_SHARE)
        return false;
    take_lower(mirror, entry, false);
    leave_behind(mirror, entry);
    return true;
}

static bool note_if_waiting(void *any, struct draft_entry *entry)
{
    *(bool *)any |= entry->steps != NULL;
    return !*(bool *)any;
}

bool overlays_can_uncover(struct draft_entry *entry, bool overwrites)
{
    const struct draft_version *theirs = &entry->now[IN_WORKSPACE].version;
    enum file_type ours = entry_type(entry, IN_DRAFT);
    bool is_waiting = entry->steps != NULL;
    if (!entry->parent->is_merged || entry->is_lower || theirs->type == FILE_NONE ||
        (ours == FILE_FOLDER && (entry->is_merged || !overwrites)) ||
        (ours == FILE_REGULAR && theirs->type == FILE_REGULAR && theirs->size <= SMALL_FILE &&
         entry->class == CLASS_ORDINARY))
        return false;
    entry_each(entry, note_if_waiting, &is_waiting);
    return !is_waiting;
}

bool overlays_uncover(struct mirror *mirror, struct draft_entry *entry, bool *is_done,
                      struct error *error)
{
    enum transfer_result result = TRANSFER_DONE;
    if (entry->is_whiteout || entry_type(entry, IN_DRAFT) == FILE_FOLDER) {
        int folder = side_folder(mirror, entry->parent, IN_DRAFT, S_IWUSR, error);
        result = folder >= 0 && folder_remove(folder, entry->name, error);
        side_forget_folders(mirror);
    } else {
        result = transfer_from_node(mirror, entry, &(struct tree_node){-1}, error);
    }
    mirror->overlays.version++;
    *is_done = result == TRANSFER_DONE;
    if (*is_done) {
        entry->is_whiteout = false;
        take_lower(mirror, entry, true);
    }
    return result != TRANSFER_FAILED;
}

void overlays_open_place(struct mirror *mirror, struct draft_entry *entry)
{
    if (take(entry->is_whiteout))
        remove_name(mirror, entry);
}

bool overlays_white_out(struct mirror *mirror, struct draft_entry *entry, struct error *error)
{
    int folder = side_folder(mirror, entry->parent, IN_DRAFT, S_IWUSR, error);
    return folder >= 0 && (mknodat(folder, entry->name, S_IFCHR, 0) == 0 || errno == EEXIST ||
                           error_system(error, "cannot mark it as deleted"));
}

/* Extended attributes cannot be reached through O_PATH. */
static int open_own_folder(struct mirror *mirror, struct draft_entry *entry, struct error *error)
{
    int folder = side_folder(mirror, entry, IN_DRAFT, S_IRWXU, error);
    int opened = folder < 0 ? -1 : openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && opened < 0)
        error_format_errno(error, "cannot open it");
    return opened;
}

bool overlays_cover_place(struct mirror *mirror, struct draft_entry *entry, bool was_folder,
                          struct error *error)
{
    enum file_type type = entry_type(entry, IN_DRAFT);
    if (mirror->overlays.mounts.count && lies_in_overlay(entry))
        mirror->overlays.version++;
    if (!entry->parent->is_merged || entry_type(entry, IN_WORKSPACE) == FILE_NONE)
        return true;
    if (type == FILE_NONE)
        return entry->is_whiteout = overlays_white_out(mirror, entry, error);
    if (type != FILE_FOLDER || was_folder)
        return true;
    OWNED_FD int folder = open_own_folder(mirror, entry, error);
    return folder >= 0 && (fsetxattr(folder, OPAQUE_MARK, "y", 1, 0) == 0 ||
                           error_system(error, "cannot make it opaque"));
}

bool overlays_enter(struct mirror *mirror, struct draft_entry *entry, bool *is_news,
                    struct error *error)
{
    bool is_folder = entry_type(entry, IN_DRAFT) == FILE_FOLDER;
    bool is_merged = entry->is_lower || (is_folder && entry->overlay == OVERLAY_OF_FOLDER);
    if (entry->is_whiteout && entry_type(entry, IN_WORKSPACE) == FILE_NONE)
        overlays_open_place(mirror, entry);
    if (!is_merged && is_folder && entry->parent->is_merged) {
        OWNED_FD int folder = open_own_folder(mirror, entry, error);
        if (folder < 0)
            return tree_is_absent(error->number);
        is_merged = !folder_is_opaque(folder);
    }
    *is_news = is_merged != entry->is_merged;
    entry->is_merged = is_merged;
    return true;
}

static bool mark_if_upper(UNUSED void *context, struct draft_entry *entry)
{
    if (entry->is_lower || entry->class != CLASS_ORDINARY)
        return false;
    if (entry_type(entry, IN_DRAFT) == FILE_REGULAR)
        entry_mark(entry, MARK_VISIT);
    return true;
}

/* Before Linux 6.5, a write through an overlay gives no event in its upper layer. */
void overlays_mark_upper(struct mirror *mirror)
{
    list_each (mount, &mirror->overlays.mounts) {
        struct draft_entry *top = index_find(&mirror->index, mount->path, true);
        if (mount->is_file)
            entry_mark(top, MARK_VISIT);
        else
            entry_each(top, mark_if_upper, NULL);
    }
}
