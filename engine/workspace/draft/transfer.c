/*
 * A file is made whole in the staging folder, announced in the index, and swapped in by one rename.
 * So a watcher never sees half of it, and after a kill the index can tell whether it went in. What
 * it displaced is checked afterwards, and put back if a script had just written it.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/draft/mirror.h"
#include "engine/workspace/node.h"

#define STAGED "next"
#define DISPLACED "last"

/* An editor saves under a passing name and then renames, perhaps to the name of a secret. */
enum { SETTLING_MILLISECONDS = 10 };

struct transfer {
    struct mirror *mirror;
    struct draft_entry *entry;
    struct tree_node from;
    bool is_workspace; /* it comes from there, so it is filtered and becomes the base */
    bool keeps_time;

    struct tree_node made; /* its folder is borrowed */
    uint64_t source_stamp;
};

static bool copy_extent(int from, int to, int64_t start, int64_t end, struct error *error)
{
    off_t read_at = start;
    off_t write_at = start;
    ssize_t count = 1;
    while (read_at < end && count > 0)
        count = copy_file_range(from, &read_at, to, &write_at, end - read_at, 0);
    if (count >= 0)
        return true;
    /* It refuses most pairs of file systems. */
    lseek(from, read_at, SEEK_SET);
    lseek(to, write_at, SEEK_SET);
    return fd_copy(from, to, end - read_at, error) >= 0;
}

/* Holes stay holes, and a disk that can share blocks does. */
static bool copy_large(int from, int to, int64_t size, struct error *error)
{
    for (int64_t end = 0; end < size;) {
        int64_t start = lseek(from, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            break;
        end = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
        if (end < 0)
            return error_system(error, "cannot find its data");
        if (!copy_extent(from, to, start, MIN(end, size), error))
            return false;
    }
    return ftruncate(to, size) == 0 || error_system(error, "cannot write");
}

static bool read_small(int file, int64_t size, struct buffer *bytes, struct error *error)
{
    char *room = buffer_reserve(bytes, size + 1);
    ssize_t count = 1;
    int64_t done = 0;
    while (done < size && (count = pread(file, room + done, size - done, done)) > 0)
        done += count;
    buffer_resize(bytes, done);
    return count >= 0 || error_system(error, "cannot read it");
}

/* `bytes` is NULL for a file that is too large for its content to count. */
static bool is_secret(const struct transfer *transfer, const struct stat *status,
                      const struct buffer *bytes)
{
    const struct mirror *mirror = transfer->mirror;
    OWNED_MEMORY char *path = entry_path(transfer->entry);
    struct secret_candidate candidate = {
        path, FILE_REGULAR, bytes ? (int64_t)bytes->size : status->st_size, .bytes = bytes};
    return secrets_judge(workspace_settings(mirror->followed), transfer->entry->parent->zone,
                         &candidate) >= ZONE_HIDDEN;
}

/* The next pass finds it hidden, and takes out what the draft had of it. */
static enum transfer_result withhold(const struct transfer *transfer, const struct stat *status)
{
    u64_map_set(&transfer->mirror->secrets, fingerprint_inode(status),
                (int64_t)content_key(status));
    return TRANSFER_LATER;
}

/* Finer than the kernel's own file times, so that it is later than all of those so far. */
static struct timespec time_for(const struct transfer *transfer, const struct stat *source)
{
    struct timespec time = source->st_mtim;
    if (!transfer->keeps_time)
        clock_gettime(CLOCK_REALTIME, &time);
    return time;
}

/* A file that is being written comes as it was read if that was asked for, but is looked at again.
 */
static enum transfer_result check_source(struct transfer *transfer, int source,
                                         const struct stat *before)
{
    struct stat after;
    if (fstat(source, &after) == 0 &&
        stamps_match(sighting_of(&after).stamp, transfer->source_stamp))
        return TRANSFER_DONE;
    transfer->source_stamp = 0;
    bool may_have_shrunk = before->st_size > SECRETS_READ_LIMIT && after.st_size < before->st_size;
    return transfer->mirror->kind == PASS_ASKED && !may_have_shrunk ? TRANSFER_DONE
                                                                    : TRANSFER_LATER;
}

/* The one place where a file's bytes enter a draft. Those that are judged are those written. */
static enum transfer_result make_file(struct transfer *transfer, struct error *error)
{
    const struct tree_node *made = &transfer->made;
    OWNED_BUFFER struct buffer bytes = {0};
    OWNED_FD int source = node_open(&transfer->from);
    struct stat status;
    if (source < 0 && errno == EACCES && transfer->is_workspace)
        return withhold(transfer, &transfer->from.status);
    if (source < 0 && (tree_is_absent(errno) || errno == EWOULDBLOCK))
        return TRANSFER_LATER;
    if (source < 0 || fstat(source, &status) < 0)
        return error_system(error, "cannot open it");
    if (!S_ISREG(status.st_mode) || status.st_ino != transfer->from.status.st_ino ||
        (transfer->is_workspace && status.st_mode != transfer->from.status.st_mode))
        return TRANSFER_LATER;
    transfer->source_stamp = sighting_of(&status).stamp;
    bool is_small = status.st_size <= SECRETS_READ_LIMIT;
    if (is_small && !read_small(source, status.st_size, &bytes, error))
        return TRANSFER_FAILED;
    if (transfer->is_workspace && is_secret(transfer, &status, is_small ? &bytes : NULL))
        return withhold(transfer, &status);
    OWNED_FD int file = openat(made->folder, made->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               0600);
    if (file < 0)
        return error_system(error, "cannot create it");
    if (!(is_small ? fd_write_all(file, bytes.data, bytes.size, error)
                   : copy_large(source, file, status.st_size, error)))
        return TRANSFER_FAILED;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, time_for(transfer, &status)};
    if (futimens(file, times) < 0 ||
        fchmod(file, mode_without_set_id(transfer->from.status.st_mode)) < 0 ||
        fstat(file, &transfer->made.status) < 0)
        return error_system(error, "cannot set its mode and time");
    return check_source(transfer, source, &status);
}

static enum transfer_result make_other(struct transfer *transfer, struct error *error)
{
    struct tree_node *made = &transfer->made;
    const struct stat *status = &transfer->from.status;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, time_for(transfer, status)};
    mode_t mode = mode_without_set_id(status->st_mode) | S_IRWXU;
    OWNED_MEMORY char *target = S_ISLNK(status->st_mode) ? node_target(&transfer->from) : NULL;
    if (S_ISLNK(status->st_mode) && !target)
        return TRANSFER_LATER;
    transfer->source_stamp = sighting_of(status).stamp;
    bool is_made = target ? symlinkat(target, made->folder, made->name) == 0 &&
                                utimensat(made->folder, made->name, times, AT_SYMLINK_NOFOLLOW) == 0
                          : mkdirat(made->folder, made->name, mode) == 0 &&
                                fchmodat(made->folder, made->name, mode, 0) == 0;
    if (!is_made || fstatat(made->folder, made->name, &made->status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_system(error, "cannot create it");
    return TRANSFER_DONE;
}

static enum transfer_result make(struct transfer *transfer, struct error *error)
{
    enum file_type type = tree_node_type(&transfer->from);
    if (type == FILE_NONE)
        return TRANSFER_DONE;
    return type == FILE_REGULAR ? make_file(transfer, error) : make_other(transfer, error);
}

/* The first copy hashes only what its stamp cannot stand for. */
static struct draft_version version_made(const struct transfer *transfer)
{
    struct error ignored;
    struct file_state state = {0};
    struct draft_version version = sighting_of(&transfer->made.status).version;
    if (version.type == FILE_FOLDER)
        version.mode = mode_without_set_id(transfer->from.status.st_mode);
    if (version_has_content(&version) &&
        !(transfer->mirror->is_new && (transfer->source_stamp & STAMP_SURE)) &&
        content_describe_node(&transfer->made, &state, &ignored))
        version = version_of_state(&state);
    schema_free(&file_state_schema, &state);
    return version;
}

static bool is_empty_folder(const struct tree_node *node)
{
    struct error ignored;
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = node_open(node);
    return folder >= 0 && folder_list(folder, &names, &ignored) && names.count == 0;
}

/* A rename changes the stamp, so this goes by the rest of the status. */
static bool displaced_is_as_seen(const struct mirror *mirror, const struct stat *seen)
{
    struct tree_node node = {mirror->staging, STAGED};
    if (fstatat(node.folder, node.name, &node.status, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    return S_ISDIR(node.status.st_mode) ? is_empty_folder(&node)
                                        : content_key(&node.status) == content_key(seen) &&
                                              node.status.st_mode == seen->st_mode;
}

/* For a file system without renameat2's flags, such as NFS. A file's name never stands empty. */
static bool exchange_in_steps(int staging, const struct tree_node *place)
{
    struct error ignored;
    struct stat staged;
    folder_remove(staging, DISPLACED, &ignored);
    bool is_linked = fstatat(staging, STAGED, &staged, AT_SYMLINK_NOFOLLOW) == 0 &&
                     !S_ISDIR(staged.st_mode) &&
                     linkat(place->folder, place->name, staging, DISPLACED, 0) == 0;
    return (is_linked || renameat(place->folder, place->name, staging, DISPLACED) == 0) &&
           renameat(staging, STAGED, place->folder, place->name) == 0 &&
           renameat(staging, DISPLACED, staging, STAGED) == 0;
}

/* The draft's name comes first, so that a watcher's last event is the arrival. Sets errno. */
static bool swap(const struct mirror *mirror, const struct tree_node *place, bool is_there,
                 bool is_staged)
{
    int staging = mirror->staging;
    if (is_there && is_staged)
        return renameat2(place->folder, place->name, staging, STAGED, RENAME_EXCHANGE) == 0 ||
               (errno == EINVAL && exchange_in_steps(staging, place));
    if (is_there)
        return renameat(place->folder, place->name, staging, STAGED) == 0;
    return !is_staged ||
           renameat2(staging, STAGED, place->folder, place->name, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && renameat(staging, STAGED, place->folder, place->name) == 0);
}

static enum transfer_result swap_in(const struct transfer *transfer, const struct tree_node *place,
                                    bool overwrites, struct error *error)
{
    bool was_there = tree_node_type(place) != FILE_NONE;
    bool is_staged = tree_node_type(&transfer->made) != FILE_NONE;
    if (!swap(transfer->mirror, place, was_there, is_staged))
        return errno == ENOENT || errno == EEXIST ? TRANSFER_LATER
                                                  : error_system(error, "cannot put it in place");
    if (!was_there || overwrites || displaced_is_as_seen(transfer->mirror, &place->status))
        return TRANSFER_DONE;
    swap(transfer->mirror, place, is_staged, true);
    return TRANSFER_LATER;
}

/* Finds the draft's file, ready to be replaced. */
static enum transfer_result find_place(const struct transfer *transfer, struct tree_node *place,
                                       bool overwrites, struct error *error)
{
    struct mirror *mirror = transfer->mirror;
    struct draft_entry *entry = transfer->entry;
    bool is_folder = entry_type(entry, IN_DRAFT) == FILE_FOLDER;
    if ((is_folder && !side_unlock(mirror, entry, S_IRWXU, error)) ||
        side_folder(mirror, entry->parent, IN_DRAFT, S_IWUSR, error) < 0 ||
        !side_find(mirror, entry, IN_DRAFT, place, error))
        return tree_is_absent(error->number) ? TRANSFER_LATER : TRANSFER_FAILED;
    if (tree_node_type(place) != entry_type(entry, IN_DRAFT) ||
        !(overwrites ||
          stamps_match(sighting_in_draft(entry, &place->status).stamp, entry->now[IN_DRAFT].stamp)))
        return TRANSFER_LATER;
    if (is_folder && !overwrites && !S_ISDIR(transfer->from.status.st_mode) &&
        !is_empty_folder(place))
        return TRANSFER_IN_THE_WAY;
    return TRANSFER_DONE;
}

/* A folder is open to its owner until the work is done, and gets its own mode then. */
static void record(const struct transfer *transfer, const struct draft_version *version)
{
    struct mirror *mirror = transfer->mirror;
    struct draft_entry *entry = transfer->entry;
    struct sighting *now = &entry->now[IN_DRAFT];
    bool is_locked = version->type == FILE_FOLDER && (version->mode & S_IRWXU) != S_IRWXU;
    if (is_locked && !entry->is_unlocked)
        *list_add(&mirror->unlocked) = entry;
    entry->is_unlocked |= is_locked;
    entry->locked_mode = version->mode;
    *now = sighting_in_draft(entry, &transfer->made.status);
    now->version = *version;
    /* Its time is ours, and no write leaves it so. */
    now->stamp |= version->type == FILE_NONE ? 0 : STAMP_SURE;
    if (transfer->is_workspace) {
        entry->base = *version;
        entry->base_stamps[IN_DRAFT] = now->stamp;
        entry->base_stamps[IN_WORKSPACE] = transfer->source_stamp;
        entry->is_own = false;
    }
    mirror->progress.files++;
    mirror->progress.bytes += version->size;
}

/* A script may have written it again already, and that must not pass for ours. */
static void find_again(struct transfer *transfer, const struct tree_node *place)
{
    struct stat status;
    if (tree_node_type(&transfer->made) != FILE_NONE &&
        fstatat(place->folder, place->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        content_key(&status) == content_key(&transfer->made.status) &&
        status.st_mode == transfer->made.status.st_mode)
        transfer->made.status = status;
}

static enum transfer_result set_folder_mode(struct transfer *transfer,
                                            const struct tree_node *place, struct error *error)
{
    struct draft_version version = sighting_of(&transfer->from.status).version;
    mode_t mode = version.mode | S_IRWXU;
    transfer->source_stamp = sighting_of(&transfer->from.status).stamp;
    transfer->made.status = place->status;
    transfer->made.status.st_mode = S_IFDIR | mode;
    if (transfer->is_workspace && !index_announce(&transfer->mirror->index, transfer->entry,
                                                  &version, place->status.st_ino, error))
        return TRANSFER_FAILED;
    if (fchmodat(place->folder, place->name, mode, AT_SYMLINK_NOFOLLOW) < 0)
        return error_system(error, "cannot set its mode");
    record(transfer, &version);
    return TRANSFER_DONE;
}

static enum transfer_result replace(struct transfer *transfer, const struct tree_node *place,
                                    bool overwrites, struct error *error)
{
    struct mirror *mirror = transfer->mirror;
    bool is_direct = mirror->is_new && tree_node_type(place) == FILE_NONE;
    transfer->made = is_direct ? *place : (struct tree_node){mirror->staging, STAGED, STAGED};
    enum transfer_result result = make(transfer, error);
    struct draft_version version = version_made(transfer);
    if (result == TRANSFER_DONE && transfer->is_workspace && !mirror->is_new &&
        !index_announce(&mirror->index, transfer->entry, &version, transfer->made.status.st_ino,
                        error))
        result = TRANSFER_FAILED;
    if (result == TRANSFER_DONE && !is_direct)
        result = swap_in(transfer, place, overwrites, error);
    if (result == TRANSFER_DONE && !is_direct)
        find_again(transfer, place);
    if (result == TRANSFER_DONE)
        record(transfer, &version);
    struct error later;
    if (result != TRANSFER_DONE || !is_direct)
        folder_remove(transfer->made.folder, transfer->made.name, &later);
    return result;
}

static enum transfer_result put(struct transfer *transfer, bool overwrites, struct error *error)
{
    struct tree_node place;
    enum transfer_result result = find_place(transfer, &place, overwrites, error);
    if (result != TRANSFER_DONE)
        return result;
    result = S_ISDIR(place.status.st_mode) && S_ISDIR(transfer->from.status.st_mode)
                 ? set_folder_mode(transfer, &place, error)
                 : replace(transfer, &place, overwrites, error);
    index_save(&transfer->mirror->index, transfer->entry);
    return result;
}

static bool is_unfinished(struct mirror *mirror, const struct draft_entry *entry,
                          const struct tree_node *node)
{
    int64_t age = clock_now() - clock_milliseconds(node->status.st_ctim);
    if (mirror->kind == PASS_ASKED || tree_node_type(node) != FILE_REGULAR)
        return false;
    if (entry->base.type == FILE_NONE && age >= 0 && age < SETTLING_MILLISECONDS) {
        mirror->on_workspace_edit(mirror->context);
        return true;
    }
    return in_use_check(&mirror->in_use, node);
}

enum transfer_result transfer_from_workspace(struct mirror *mirror, struct draft_entry *entry,
                                             bool overwrites, struct error *error)
{
    struct transfer transfer = {mirror, entry, .is_workspace = true,
                                .keeps_time = mirror->is_new || entry->class != CLASS_ORDINARY};
    const struct sighting *theirs = &entry->now[IN_WORKSPACE];
    if (theirs->version.type != FILE_NONE &&
        !side_find(mirror, entry, IN_WORKSPACE, &transfer.from, error))
        return TRANSFER_FAILED;
    if (tree_node_type(&transfer.from) != theirs->version.type ||
        (theirs->version.type != FILE_NONE &&
         transfer.from.status.st_ino != entry->vouched_inode) ||
        is_unfinished(mirror, entry, &transfer.from))
        return TRANSFER_LATER;
    return put(&transfer, overwrites, error);
}

enum transfer_result transfer_from_node(struct mirror *mirror, struct draft_entry *entry,
                                        const struct tree_node *node, struct error *error)
{
    struct transfer transfer = {mirror, entry, *node, .keeps_time = mirror->is_new};
    return put(&transfer, mirror->is_new, error);
}

void transfer_recover(struct mirror *mirror)
{
    struct error ignored;
    struct draft_index *index = &mirror->index;
    struct draft_entry *entry = take(index->unconfirmed);
    const struct draft_version *version = &index->unconfirmed_version;
    OWNED_MEMORY char *path = entry ? entry_path(entry) : NULL;
    OWNED_NODE(node);
    if (!entry || !node_find(mirror->sides[IN_DRAFT].top, path, &node, &ignored))
        return;
    bool is_folder = version->type == FILE_FOLDER;
    if (tree_node_type(&node) == version->type && node.status.st_ino == index->unconfirmed_inode &&
        (!is_folder || mode_without_set_id(node.status.st_mode) == (version->mode | S_IRWXU))) {
        entry->base = *version;
        entry->base_stamps[IN_DRAFT] = entry->base_stamps[IN_WORKSPACE] = 0;
        entry->now[IN_DRAFT] = entry->now[IN_WORKSPACE] = (struct sighting){*version};
        entry->is_own = false;
        entry->is_unlocked = is_folder;
        entry->locked_mode = version->mode;
    }
    index_save(index, entry);
}
