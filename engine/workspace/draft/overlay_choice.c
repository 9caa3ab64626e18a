/* Which parts of the workspace get an overlay, and for how long. */
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/overlay_marks.h"
#include "engine/workspace/draft/mirror.h"
#include "engine/workspace/node.h"

#define OVERLAY_LIST "overlays" /* in the draft's folder */

enum {
    MOST_OVERLAYS = 256,
    MOST_PARTS = 8,     /* a folder with more large ones than this is one overlay */
    FEW_NEIGHBOURS = 16 /* with no more than this, a large file takes its folder along */
};

static const struct schema stored_schema = SCHEMA(draft_overlays,
    FIELD(draft_overlays, mounts, FIELD_LIST, .schema = &overlay_mount_schema));

static bool store_list(struct mirror *mirror, struct error *error)
{
    OWNED_JSON json_t *json = schema_to_json(&stored_schema, &mirror->overlays);
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, json);
    mirror->overlays.version++;
    return index_flush(&mirror->index, error) &&
           file_replace(mirror->folder, OVERLAY_LIST, text.data, text.size, 0600, error);
}

static void claim(struct mirror *mirror, const struct overlay_mount *mount)
{
    struct draft_entry *entry = index_find(&mirror->index, mount->path, true);
    entry->overlay = mount->is_file ? OVERLAY_OF_FILE : OVERLAY_OF_FOLDER;
    entry_mark(entry, MARK_LIST | MARK_SEARCH_WORKSPACE);
}

/* An upper layer needs extended attributes, and cannot lie on an overlay or on NFS. */
static bool can_hold_layers(int folder)
{
    struct statfs disk;
    return fstatfs(folder, &disk) == 0 && disk.f_type != OVERLAYFS_SUPER_MAGIC &&
           disk.f_type != NFS_SUPER_MAGIC && disk.f_type != FUSE_SUPER_MAGIC &&
           folder_has_xattrs(folder);
}

bool overlays_load(struct mirror *mirror, struct error *error)
{
    struct draft_overlays *overlays = &mirror->overlays;
    const struct draft_setup *setup = mirror->setup;
    OWNED_BUFFER struct buffer text = {0};
    overlays->version = clock_now() * 1000;
    overlays->is_needless = !setup->copy_limit || !setup->workspace.path ||
                            !path_below(setup->state_path, setup->folder) ||
                            !can_hold_layers(mirror->staging);
    if (mirror->is_new)
        return folder_remove(mirror->folder, OVERLAY_LIST, error);
    if (!file_read(mirror->folder, OVERLAY_LIST, INT32_MAX, &text, error))
        return tree_is_absent(error->number);
    OWNED_JSON json_t *json = json_parse_object(text.data, text.size, error);
    if (!json || !schema_from_json(&stored_schema, json, overlays, error))
        return error_wrap(error, OVERLAY_LIST);
    list_each (mount, &overlays->mounts)
        claim(mirror, mount);
    return true;
}

void overlays_list(const struct mirror *mirror, struct draft_reply *reply)
{
    const struct draft_setup *setup = mirror->setup;
    const char *folder = path_below(setup->state_path, setup->folder);
    list_each (mount, &mirror->overlays.mounts) {
        char *upper = mount->is_file ? path_join(folder, overlays_upper_of_file(mount->path).text)
                                     : text_format("%s/" DRAFT_TREE "%s/%s", folder,
                                                   setup->workspace.path, mount->path);
        *list_add(&reply->overlays) = (struct overlay_mount){text_copy(mount->path), upper,
                                                             mount->is_file};
    }
    reply->overlays_version = mirror->overlays.version;
    if (reply->overlays.count)
        strings_add_all(&reply->withheld, &mirror->withheld);
}

void overlays_weigh(struct mirror *mirror, struct draft_entry *entry, const struct stat *status)
{
    int64_t size = S_ISREG(status->st_mode) ? status->st_blocks * S_BLKSIZE : 0;
    mirror->overlays.growth += MAX(size - entry->scanned_size, 0);
    entry->scanned_size = size;
}

/* Of the workspace's files at and below an entry that are in no overlay. */
struct weight {
    int64_t all;
    int64_t uncopied;
    bool holds_overlay;
    int64_t mounted; /* the bytes in those */
};

static struct weight weigh(const struct draft_entry *entry)
{
    int64_t own = entry->vouched_inode && !entry->is_hidden ? entry->scanned_size : 0;
    struct weight sum = {own, entry->base.type == FILE_NONE ? own : 0};
    list_each (child, &entry->children) {
        struct weight part = weigh(*child);
        sum.all += part.all;
        sum.uncopied += part.uncopied;
        sum.holds_overlay |= part.holds_overlay;
        sum.mounted += part.mounted;
    }
    return entry->overlay ? (struct weight){.holds_overlay = true, .mounted = sum.all} : sum;
}

struct overlay_candidate {
    struct draft_entry *entry;
    int64_t saving;
};

struct overlay_search {
    struct mirror *mirror;
    struct mounts mounts;
    int64_t large;
    struct {
        struct overlay_candidate *items;
        size_t count;
    } found;
};

/* An overlay stops at a mount, and its layers may not overlap. */
static bool can_be_lower(const struct mirror *mirror, const struct mounts *mounts,
                         const struct draft_entry *entry, bool is_file)
{
    OWNED_MEMORY char *path = entry_path(is_file ? entry->parent : entry);
    OWNED_MEMORY char *whole = path_join(mirror->setup->workspace.path, path);
    OWNED_MEMORY char *lower = path_tidy(whole);
    OWNED_MEMORY char *state = path_real(mirror->setup->state_path, NULL);
    return !mounts_any_below(mounts, lower) && !path_below(lower, state);
}

/* The repositories' module writes to the working tree's .git, which must not be stale. */
static bool holds_repository(const struct mirror *mirror, const struct draft_entry *entry)
{
    OWNED_MEMORY char *path = entry_path(entry);
    list_each (hidden, workspace_hidden(mirror->followed)) {
        if (text_equal(path_name(*hidden), GIT_NAME) && path_below(path, *hidden))
            return mirror->setup->git && entry->class == CLASS_ORDINARY;
    }
    return false;
}

static bool can_begin(const struct overlay_search *search, struct draft_entry *entry, bool is_file)
{
    struct mirror *mirror = search->mirror;
    enum file_type ours = entry_type(entry, IN_DRAFT);
    bool is_untouched = entry->base.type == FILE_NONE && ours == FILE_NONE;
    return (is_untouched || (!is_file && (ours == FILE_FOLDER || mirror->is_resumed))) &&
           !entry->steps && !holds_repository(mirror, entry) &&
           !scratch_awaits_layer(mirror, entry) &&
           can_be_lower(mirror, &search->mounts, entry, is_file);
}

/*
 * Sources are better off in the copy, where watchers hear of edits. So the search goes down for as
 * long as a few large parts account for the size, but a folder of scratch is taken whole.
 */
static bool is_better_in_parts(const struct overlay_search *search,
                               const struct draft_entry *folder, int64_t uncopied)
{
    size_t parts = 0;
    list_each (child, &folder->children) {
        int64_t size = weigh(*child).uncopied;
        bool stands_alone = !(*child)->scanned_size || folder->children.count > FEW_NEIGHBOURS;
        if (size >= search->large && stands_alone) {
            parts++;
            uncopied -= size;
        }
    }
    return folder->class == CLASS_ORDINARY && parts <= MOST_PARTS && uncopied < search->large;
}

static bool search_entry(void *context, struct draft_entry *entry)
{
    struct overlay_search *search = context;
    struct weight weight = weigh(entry);
    bool is_file = entry->scanned_size > 0;
    if (weight.uncopied < search->large)
        return false;
    if (!entry->class)
        entry->class = reconcile_classify(search->mirror, entry, !is_file);
    if (entry->class == CLASS_FOREIGN)
        return false;
    if (weight.holds_overlay || !can_begin(search, entry, is_file) ||
        (!is_file && is_better_in_parts(search, entry, weight.uncopied)))
        return true;
    *list_add(&search->found) = (struct overlay_candidate){entry, weight.uncopied};
    return false;
}

static int by_saving(const void *left, const void *right)
{
    int64_t first = ((const struct overlay_candidate *)left)->saving;
    int64_t second = ((const struct overlay_candidate *)right)->saving;
    return (first < second) - (first > second);
}

static bool keep_if_largest(void *context, struct draft_entry *entry)
{
    struct draft_entry **largest = context;
    if (entry->vouched_inode && entry->scanned_size > (*largest)->scanned_size)
        *largest = entry;
    return true;
}

static bool has_reflinks(struct mirror *mirror, struct draft_entry *candidate)
{
    struct error ignored;
    OWNED_NODE(node);
    entry_each(candidate, keep_if_largest, &candidate);
    OWNED_MEMORY char *path = entry_path(candidate);
    OWNED_FD int from = node_find(mirror->sides[IN_WORKSPACE].top, path, &node, &ignored)
                            ? node_open(&node)
                            : -1;
    OWNED_FD int to = openat(mirror->staging, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    return ioctl(to, FICLONERANGE, &(struct file_clone_range){from, .src_length = 64 << 10}) == 0;
}

struct whiting_out {
    struct mirror *mirror;
    bool has_failed;
    struct error *error;
};

/* What a script had deleted from the copy must not come back from below. */
static bool white_out_if_deleted(void *context, struct draft_entry *entry)
{
    struct whiting_out *whiting = context;
    struct error *error = whiting->error;
    OWNED_MEMORY char *path = entry_path(entry);
    OWNED_NODE(node);
    if (entry->base.type == FILE_NONE || whiting->has_failed)
        return false;
    whiting->has_failed = !node_find(whiting->mirror->sides[IN_DRAFT].top, path, &node, error) ||
                          (node.folder >= 0 && !node.status.st_mode &&
                           !overlays_white_out(whiting->mirror, entry, error));
    return S_ISDIR(node.status.st_mode);
}

static bool begin(struct mirror *mirror, struct draft_entry *entry, struct error *error)
{
    struct overlay_mount mount = {entry_path(entry), .is_file = entry->scanned_size > 0};
    OWNED_MEMORY char *path = mount.path;
    struct label upper = overlays_upper_of_file(path);
    struct whiting_out whiting = {mirror, .error = error};
    OWNED_FD int made = mount.is_file ? folder_ensure(mirror->folder, upper.text, 0700, error) : -1;
    entry_each(entry, white_out_if_deleted, &whiting);
    if (whiting.has_failed || (mount.is_file && made < 0))
        return false;
    struct overlay_mounts *mounts = &mirror->overlays.mounts;
    size_t last = mounts->count;
    schema_copy(&overlay_mount_schema, list_add(mounts), &mount);
    if (!store_list(mirror, error)) {
        schema_free(&overlay_mount_schema, &mounts->items[last]);
        list_remove(mounts, last);
        return false;
    }
    claim(mirror, &mount);
    return true;
}

/* The largest first, until the rest fits. */
static bool choose(struct mirror *mirror, struct error *error)
{
    struct draft_overlays *overlays = &mirror->overlays;
    int64_t limit = mirror->setup->copy_limit;
    struct overlay_search search = {mirror, .large = MAX(limit / OVERLAY_SHARE, 1)};
    struct weight weight = weigh(mirror->index.top);
    overlays->outside = weight.all;
    overlays->all_fits = weight.all + weight.mounted <= limit;
    if (overlays->outside <= limit)
        return true;
    bool going = mounts_read(&search.mounts, error);
    if (going)
        entry_each(mirror->index.top, search_entry, &search);
    if (search.found.count)
        qsort(search.found.items, search.found.count, sizeof(*search.found.items), by_saving);
    list_each (candidate, &search.found) {
        if (!going || overlays->outside <= limit || overlays->mounts.count >= MOST_OVERLAYS ||
            has_reflinks(mirror, candidate->entry))
            continue;
        going = begin(mirror, candidate->entry, error);
        overlays->outside -= candidate->saving;
    }
    mounts_free(&search.mounts);
    free(search.found.items);
    return going;
}

bool overlays_begin(struct mirror *mirror, struct error *error)
{
    struct draft_overlays *overlays = &mirror->overlays;
    if (!overlays->will_mount && !mirror->is_new)
        return true;
    OWNED_STRINGS struct strings behind = take(overlays->behind);
    list_each (path, &behind) {
        struct draft_entry *entry = index_find(&mirror->index, *path, false);
        if (entry && take(entry->is_behind))
            entry_mark(entry, MARK_LOOK_AT_WORKSPACE);
    }
    int64_t large = mirror->setup->copy_limit / OVERLAY_SHARE;
    bool has_grown = take(overlays->copied_unasked) + overlays->growth >= large;
    if ((!has_grown && overlays->is_weighed) || overlays->is_needless)
        return true;
    overlays->is_weighed = true;
    overlays->growth = 0;
    return choose(mirror, error);
}

static bool is_emptied(const struct draft_entry *top)
{
    bool had_any = false;
    list_each (child, &top->children) {
        if (entry_type(*child, IN_DRAFT) != FILE_NONE || (*child)->is_behind)
            return false;
        had_any |= (*child)->is_whiteout;
    }
    return had_any;
}

void overlays_explain(struct mirror *mirror)
{
    list_each (mount, &mirror->overlays.mounts) {
        const struct draft_entry *top = index_find(&mirror->index, mount->path, true);
        if (top->totals.written > 0 && is_emptied(top))
            strings_add_owned(
                &mirror->notes,
                text_format("%s was too large to copy, so it is a mount, which can be "
                            "emptied but not removed (\"Device or resource busy\"). From the "
                            "next command on it is a plain folder: repeat what failed.",
                            mount->path));
    }
}

static bool forget_lower(void *context, struct draft_entry *entry)
{
    overlays_forget(context, entry);
    return true;
}

static bool is_over(const struct mirror *mirror, const struct mounts *mounts,
                    const struct draft_entry *top)
{
    bool is_file = top->overlay == OVERLAY_OF_FILE;
    if (mirror->overlays.is_needless || mirror->overlays.all_fits ||
        !can_be_lower(mirror, mounts, top, is_file))
        return true;
    return is_file
               ? !top->is_lower
               : !top->is_merged || entry_type(top, IN_WORKSPACE) != FILE_FOLDER || is_emptied(top);
}

bool overlays_end(struct mirror *mirror, struct error *error)
{
    struct draft_overlays *overlays = &mirror->overlays;
    OWNED_MOUNTS struct mounts mounts = {0};
    size_t count = overlays->mounts.count;
    if (!overlays->will_mount || count == 0 || mirror->has_failed || mirror->wants_another)
        return true;
    if (!mounts_read(&mounts, error))
        return false;
    for (size_t i = count; i-- > 0;) {
        struct draft_entry *top = index_find(&mirror->index, overlays->mounts.items[i].path, true);
        if (!is_over(mirror, &mounts, top))
            continue;
        overlays->growth += mirror->setup->copy_limit;
        entry_each(top, forget_lower, mirror);
        forget_lower(mirror, top);
        entry_mark(top, MARK_LIST | MARK_SEARCH_WORKSPACE);
        mirror->wants_another = true;
        schema_free(&overlay_mount_schema, &overlays->mounts.items[i]);
        list_remove(&overlays->mounts, i);
    }
    return overlays->mounts.count == count || store_list(mirror, error);
}
