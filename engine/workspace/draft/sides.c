/* Looking at one path on one side, by descriptor, whatever a script has done to the way there. */
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "engine/base/path.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/draft/mirror.h"
#include "engine/workspace/node.h"

/* In milliseconds. File times lag the clock by up to a tick, and some disks count in seconds. */
enum { TICK = 20, COARSE_TICK = 2000 };
enum { SMALLEST_FILE = 4096 };

static bool is_root(void)
{
    static int known = -1;
    if (known < 0)
        known = geteuid() == 0;
    return known;
}

static void forget_folder(struct mirror_side *side)
{
    side->open_entry = NULL;
    fd_close(&side->open_folder);
}

void side_forget_folders(struct mirror *mirror)
{
    forget_folder(&mirror->sides[IN_DRAFT]);
    forget_folder(&mirror->sides[IN_WORKSPACE]);
}

static int open_folder(const struct mirror_side *side, const struct draft_entry *folder,
                       struct error *error)
{
    int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    bool is_next = side->open_entry == folder->parent;
    const char *name = folder->name;
    OWNED_MEMORY char *path = entry_path(folder);
    OWNED_FD int parent = is_next ? -1 : tree_open_parent(side->top, path, false, &name, error);
    if (!is_next && parent < 0)
        return -1;
    int opened = openat(is_next ? side->open_folder : parent, name, flags);
    if (opened < 0)
        error_format_errno(error, "cannot open %s", path);
    return opened;
}

/* The folders above it were unlocked on the way down. */
int side_folder(struct mirror *mirror, struct draft_entry *folder, enum draft_side which,
                int access, struct error *error)
{
    struct mirror_side *side = &mirror->sides[which];
    if (!folder->parent)
        return side->top;
    if (which == IN_DRAFT && !side_unlock(mirror, folder, access | S_IXUSR, error))
        return -1;
    if (side->open_entry != folder) {
        int opened = open_folder(side, folder, error);
        if (opened < 0 && errno == EACCES && which == IN_DRAFT &&
            side_folder(mirror, folder->parent, which, 0, error) >= 0)
            opened = open_folder(side, folder, error);
        if (opened < 0)
            return -1;
        forget_folder(side);
        side->open_entry = folder;
        side->open_folder = opened;
    }
    return side->open_folder;
}

void side_watch(struct mirror *mirror, int folder, const char *path)
{
    struct error ignored;
    struct tree_node node = {folder, ".", path};
    if (mirror->watcher && !mirror->is_unwatched)
        mirror->is_unwatched = fstat(folder, &node.status) < 0 ||
                               !watcher_add(mirror->watcher, &node, ZONE_OPEN, &ignored);
}

bool side_find(struct mirror *mirror, struct draft_entry *entry, enum draft_side side,
               struct tree_node *node, struct error *error)
{
    *node = (struct tree_node){-1, entry->name, entry->name};
    if (entry_type(entry->parent, side) != FILE_FOLDER ||
        (side == IN_DRAFT && entry->parent->is_lower))
        return true;
    error->number = 0;
    node->folder = side_folder(mirror, entry->parent, side, 0, error);
    if (node->folder < 0)
        return tree_is_absent(error->number);
    if (fstatat(node->folder, node->name, &node->status, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    node->status = (struct stat){0};
    return errno == ENOENT || error_system(error, "cannot examine it");
}

static bool has_unlocked_mode(const struct draft_entry *entry, const struct stat *status)
{
    return entry->is_unlocked && !S_ISLNK(status->st_mode) &&
           mode_without_set_id(status->st_mode) == (entry->locked_mode | S_IRWXU);
}

struct sighting sighting_in_draft(const struct draft_entry *entry, const struct stat *status)
{
    struct stat locked = *status;
    if (has_unlocked_mode(entry, status))
        locked.st_mode = (locked.st_mode & ~ACCESSPERMS) | entry->locked_mode;
    return sighting_of(&locked);
}

/* The new stamp that this gives the file is no news. */
static bool set_mode(struct draft_entry *entry, struct tree_node *node, mode_t mode)
{
    uint64_t old = sighting_in_draft(entry, &node->status).stamp;
    uint64_t content = content_key(&node->status);
    if (fchmodat(node->folder, node->name, mode, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (fstatat(node->folder, node->name, &node->status, AT_SYMLINK_NOFOLLOW) < 0 ||
        content_key(&node->status) != content)
        return true;
    uint64_t new = sighting_in_draft(entry, &node->status).stamp & ~(uint64_t)STAMP_SURE;
    uint64_t *stamps[] = {&entry->now[IN_DRAFT].stamp, &entry->base_stamps[IN_DRAFT]};
    for (size_t i = 0; i < COUNT_OF(stamps); i++) {
        if (stamps_match(*stamps[i], old))
            *stamps[i] = new | (*stamps[i] & STAMP_SURE);
    }
    return true;
}

/* The mode is stored first, so that a kill leaves no change that nobody made. */
bool side_unlock(struct mirror *mirror, struct draft_entry *entry, int access, struct error *error)
{
    struct tree_node node;
    if ((entry->now[IN_DRAFT].version.mode & access) == access || entry->is_unlocked || is_root())
        return true;
    if (!side_find(mirror, entry, IN_DRAFT, &node, error))
        return false;
    if (tree_node_type(&node) != entry_type(entry, IN_DRAFT) || S_ISLNK(node.status.st_mode))
        return true;
    entry->is_unlocked = true;
    entry->locked_mode = mode_without_set_id(node.status.st_mode);
    *list_add(&mirror->unlocked) = entry;
    index_save(&mirror->index, entry);
    return index_flush(&mirror->index, error) &&
           (set_mode(entry, &node, entry->locked_mode | S_IRWXU) ||
            error_system(error, "cannot unlock it"));
}

static int by_depth(const void *left, const void *right)
{
    return (*(struct draft_entry *const *)right)->depth -
           (*(struct draft_entry *const *)left)->depth;
}

/* The deepest first, since the way there leads through the others. */
void side_lock_again(struct mirror *mirror)
{
    struct error ignored;
    while (mirror->unlocked.count > 0) {
        __auto_type unlocked = take(mirror->unlocked);
        qsort(unlocked.items, unlocked.count, sizeof(struct draft_entry *), by_depth);
        list_each (entry, &unlocked) {
            struct tree_node node;
            if (side_find(mirror, *entry, IN_DRAFT, &node, &ignored) &&
                has_unlocked_mode(*entry, &node.status))
                set_mode(*entry, &node, (*entry)->locked_mode);
            (*entry)->is_unlocked = false;
            index_save(&mirror->index, *entry);
        }
        free(unlocked.items);
    }
}

static uint64_t add_time(uint64_t fingerprint, struct timespec time)
{
    return fingerprint_add(fingerprint_add(fingerprint, time.tv_sec), time.tv_nsec);
}

uint64_t content_key(const struct stat *status)
{
    return add_time(fingerprint_add(fingerprint_inode(status), status->st_size), status->st_mtim);
}

/* A stamp leaves out the device, whose number may change at a boot. */
struct sighting sighting_of(const struct stat *status)
{
    enum file_type type = tree_node_type(&(struct tree_node){.status = *status});
    struct sighting sighting = {
        .version = {type == FILE_REGULAR ? status->st_size : 0,
                    type == FILE_SYMLINK ? 0 : mode_without_set_id(status->st_mode), type},
        .inode = status->st_ino,
        .changed = clock_milliseconds(status->st_ctim),
    };
    if (type == FILE_NONE)
        return sighting;
    uint64_t stamp = fingerprint_add(fingerprint_add(0, status->st_ino), status->st_mode);
    if (type != FILE_FOLDER)
        stamp = add_time(add_time(fingerprint_add(stamp, status->st_size), status->st_mtim),
                         status->st_ctim);
    bool is_sure = type == FILE_FOLDER || llabs(clock_now() - sighting.changed) >
                                              (status->st_ctim.tv_nsec ? TICK : COARSE_TICK);
    sighting.stamp = (stamp & ~(uint64_t)STAMP_SURE) | is_sure;
    return sighting;
}

bool stamps_match(uint64_t left, uint64_t right)
{
    return (left | STAMP_SURE) == (right | STAMP_SURE);
}

/* A copy is not synced, and a file system stores a file's times before its data. */
bool entry_is_cut_short(const struct draft_entry *entry, const struct stat *status)
{
    struct stat whole = *status;
    whole.st_size = entry->base.size;
    return S_ISREG(status->st_mode) && status->st_size < whole.st_size &&
           stamps_match(sighting_of(&whole).stamp, entry->base_stamps[IN_DRAFT]);
}

/* Returns whether it is news. A digest lasts only as long as a sure stamp. */
static bool observe(struct sighting *now, struct sighting seen)
{
    bool moved = !stamps_match(now->stamp, seen.stamp) || now->version.type != seen.version.type;
    if (!moved && (now->stamp & STAMP_SURE)) {
        seen.version = now->version;
        seen.stamp = now->stamp;
    }
    if (seen.version.type == FILE_NONE)
        seen.inode = now->inode;
    *now = seen;
    return moved;
}

/* A secret that was renamed is still one, unless its new name says that it is meant to be read. */
static bool is_withheld(const struct mirror *mirror, const struct draft_entry *entry,
                        const struct tree_node *node)
{
    if (tree_node_type(node) != FILE_REGULAR)
        return false;
    if (!is_root() && (node->status.st_uid != geteuid() || !(node->status.st_mode & S_IRUSR)) &&
        !node_allows(node, R_OK))
        return true;
    return u64_map_get(&mirror->secrets, fingerprint_inode(&node->status)) ==
               (int64_t)content_key(&node->status) &&
           entry->zone != ZONE_SHOWN && !secrets_is_template(entry->name);
}

/* A write under one name gives no event for a file's other names. */
static void search_other_names(struct mirror *mirror, const struct stat *status, unsigned marks)
{
    if (S_ISREG(status->st_mode) && status->st_nlink > 1 && !mirror->is_resumed) {
        entry_mark(mirror->index.top, marks);
        mirror->wants_another = true;
    }
}

/* What the scan has not come upon yet is not known to be safe, and waits for the next pass. */
static bool look_at_workspace(struct mirror *mirror, struct draft_entry *entry, bool *moved,
                              struct error *error)
{
    OWNED_MEMORY char *path = entry_path(entry);
    struct tree_node node = {0};
    entry->is_hidden = path_set_holds(workspace_hidden(mirror->followed), path);
    if (!entry->is_hidden && !text_starts(entry->name, STAGED_PREFIX) &&
        !side_find(mirror, entry, IN_WORKSPACE, &node, error))
        return false;
    enum file_type type = tree_node_type(&node);
    if (type != FILE_NONE && node.status.st_ino != entry->vouched_inode) {
        mirror->wants_another = true;
        return true;
    }
    if (is_withheld(mirror, entry, &node)) {
        path_set_add(&mirror->withheld, path);
        entry->is_hidden = true;
    } else if (type != FILE_FOLDER) {
        path_set_remove(&mirror->withheld, path);
    }
    if (type == FILE_NONE || type == FILE_SPECIAL)
        entry->vouched_inode = 0;
    if (entry->is_hidden || type == FILE_SPECIAL)
        node.status = (struct stat){0};
    bool is_same_file = entry_type(entry, IN_WORKSPACE) == FILE_REGULAR &&
                        entry->now[IN_WORKSPACE].inode == node.status.st_ino;
    *moved = observe(&entry->now[IN_WORKSPACE], sighting_of(&node.status));
    if (*moved && is_same_file && entry->class == CLASS_ORDINARY)
        search_other_names(mirror, &node.status, MARK_SEARCH_WORKSPACE);
    return true;
}

bool side_look(struct mirror *mirror, struct draft_entry *entry, enum draft_side side, bool *moved,
               struct error *error)
{
    struct tree_node node;
    if (side == IN_WORKSPACE)
        return look_at_workspace(mirror, entry, moved, error);
    const struct stat *surveyed = survey_status(mirror, entry);
    if (surveyed)
        node.status = *surveyed;
    else if (!side_find(mirror, entry, IN_DRAFT, &node, error))
        return false;
    if (entry->is_whiteout)
        node.status = (struct stat){0};
    *moved = observe(&entry->now[IN_DRAFT], sighting_in_draft(entry, &node.status));
    entry->disk_size = MAX(
        node.status.st_blocks * S_BLKSIZE / (int64_t)MAX(node.status.st_nlink, 1), SMALLEST_FILE);
    if (*moved)
        search_other_names(mirror, &node.status, MARK_LIST_UNLESS_SCRATCH);
    if (*moved && mirror->is_resumed && entry_is_cut_short(entry, &node.status)) {
        entry_mark(entry, MARK_TAKE_OUT);
        mirror->wants_another = true;
    }
    return true;
}

/* Nothing is learned from a file that changes meanwhile. */
void side_hash(struct mirror *mirror, struct draft_entry *entry, enum draft_side side)
{
    struct error ignored;
    struct sighting *now = &entry->now[side];
    struct tree_node node;
    struct file_state state = {0};
    if (now->version.has_digest || !version_has_content(&now->version))
        return;
    bool is_file = now->version.type == FILE_REGULAR;
    if ((side == IN_WORKSPACE || !is_file || side_unlock(mirror, entry, S_IRUSR, &ignored)) &&
        side_find(mirror, entry, side, &node, &ignored) &&
        content_describe_node(&node, &state, &ignored) &&
        side_find(mirror, entry, side, &node, &ignored) &&
        stamps_match(now->stamp, (side == IN_DRAFT ? sighting_in_draft(entry, &node.status)
                                                   : sighting_of(&node.status))
                                     .stamp)) {
        struct draft_version hashed = version_of_state(&state);
        memcpy(now->version.digest, hashed.digest, sizeof(hashed.digest));
        now->version.has_digest = hashed.has_digest;
    }
    schema_free(&file_state_schema, &state);
}

bool side_equals(struct mirror *mirror, struct draft_entry *entry, enum draft_side side,
                 const struct draft_version *version)
{
    if (!versions_resemble(&entry->now[side].version, version))
        return false;
    if (version->has_digest)
        side_hash(mirror, entry, side);
    return versions_equal(&entry->now[side].version, version);
}

bool sides_agree(struct mirror *mirror, struct draft_entry *entry)
{
    const struct draft_version *theirs = &entry->now[IN_WORKSPACE].version;
    if (versions_resemble(&entry->now[IN_DRAFT].version, theirs))
        side_hash(mirror, entry, IN_WORKSPACE);
    return side_equals(mirror, entry, IN_DRAFT, theirs);
}

static bool has_base_stamp(const struct draft_entry *entry, enum draft_side side)
{
    return (entry->base_stamps[side] & STAMP_SURE) &&
           stamps_match(entry->base_stamps[side], entry->now[side].stamp);
}

void side_learn_base(struct mirror *mirror, struct draft_entry *entry)
{
    for (int side = 0; side < DRAFT_SIDES; side++) {
        if (entry->base.has_digest || !version_has_content(&entry->base) ||
            !has_base_stamp(entry, side))
            continue;
        side_hash(mirror, entry, side);
        if (entry->now[side].version.has_digest) {
            entry->base = entry->now[side].version;
            index_save(&mirror->index, entry);
        }
    }
}

/* What a build writes again is not worth reading. */
bool side_is_changed(struct mirror *mirror, struct draft_entry *entry, enum draft_side side)
{
    if (!versions_resemble(&entry->now[side].version, &entry->base))
        return true;
    if (!version_has_content(&entry->base) || has_base_stamp(entry, side))
        return false;
    if (side == IN_DRAFT && entry->class != CLASS_ORDINARY && !entry->base.has_digest)
        return true;
    side_learn_base(mirror, entry);
    if (!side_equals(mirror, entry, side, &entry->base))
        return true;
    if (entry->base_stamps[side] != entry->now[side].stamp) {
        entry->base_stamps[side] = entry->now[side].stamp;
        index_save(&mirror->index, entry);
    }
    return false;
}
