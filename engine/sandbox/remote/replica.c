#include "engine/sandbox/remote/replica.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"

enum {
    SHARED_BITS = ACCESSPERMS | S_ISVTX, /* those that a bundle's unpacking keeps */
    CONFLICT_LIMIT = 100,
    SCAN_TRIES = 3,
    BLOCK_SIZE = 4096,
    DISK_MARGIN = 256 << 20,
};

const struct schema replica_report_schema = SCHEMA(replica_report,
    FIELD(replica_report, rest, FIELD_STRING),
    FIELD(replica_report, conflicts, FIELD_STRINGS));

/* Compared as bytes. It is zeroed where there is nothing that can travel. */
struct stamp {
    int64_t type; /* an enum file_type, or that of IN_DOUBT */
    int64_t mode;
    int64_t size;
    uint64_t inode;
    struct timespec modified;
    struct timespec changed;
};

/* The other has something else at this path, or may have. */
#define IN_DOUBT ((struct stamp){.type = -1})

struct stamped_path {
    char *path;
    struct stamp stamp;
    int64_t weight; /* of its data, as scanned */
};

/* In tree order. */
struct manifest {
    struct stamped_path *items;
    size_t count;
};

struct replica {
    const struct replica_step *step;
    struct replica_report *report;
    int root;
    struct manifest agreed;
};

static void manifest_free(struct manifest *manifest)
{
    list_each (item, manifest)
        free(item->path);
    free(take(*manifest).items);
}

static void manifest_add(struct manifest *manifest, const char *path, struct stamp stamp)
{
    *list_add(manifest) = (struct stamped_path){text_copy(path), stamp};
}

static size_t manifest_position(const struct manifest *manifest, const char *path)
{
    return path_position(manifest->items, manifest->count, sizeof *manifest->items, path);
}

static struct stamp manifest_find(const struct manifest *manifest, const char *path)
{
    size_t at = manifest_position(manifest, path);
    bool is_there = at < manifest->count && text_equal(manifest->items[at].path, path);
    return is_there ? manifest->items[at].stamp : (struct stamp){0};
}

/* Takes the news. What is no longer a folder has nothing below it. */
static void manifest_update(struct manifest *manifest, struct manifest *news)
{
    struct manifest merged = {0};
    size_t next = 0;
    list_each (item, news) {
        for (; next < manifest->count && path_compare(manifest->items[next].path, item->path) < 0;
             next++)
            *list_add(&merged) = take(manifest->items[next]);
        bool is_leaf = item->stamp.type != FILE_FOLDER && item->stamp.type != IN_DOUBT.type;
        for (const char *below; next < manifest->count; next++) {
            if (!(below = path_below(item->path, manifest->items[next].path)) ||
                (*below && !is_leaf))
                break;
        }
        if (item->stamp.type != FILE_NONE)
            *list_add(&merged) = take(*item);
    }
    for (; next < manifest->count; next++)
        *list_add(&merged) = take(manifest->items[next]);
    manifest_free(manifest);
    manifest_free(news);
    *manifest = merged;
}

/* Each item is its stamp, its path and a NUL. Only this process's parent ever holds the file. */
static bool manifest_read(int file, struct manifest *manifest, struct error *error)
{
    OWNED_BUFFER struct buffer bytes = {0};
    lseek(file, 0, SEEK_SET);
    if (!fd_read_all(file, SIZE_MAX, &bytes, error))
        return false;
    for (size_t at = 0; at < bytes.size;) {
        struct stamp stamp;
        const char *path = bytes.data + at + sizeof stamp;
        memcpy(&stamp, bytes.data + at, sizeof stamp);
        manifest_add(manifest, path, stamp);
        at += sizeof stamp + strlen(path) + 1;
    }
    return true;
}

static bool manifest_write(const struct manifest *manifest, int file, struct error *error)
{
    OWNED_BUFFER struct buffer bytes = {0};
    list_each (item, manifest) {
        buffer_add(&bytes, &item->stamp, sizeof item->stamp);
        buffer_add(&bytes, item->path, strlen(item->path) + 1);
    }
    return fd_write_all(file, bytes.data, bytes.size, error);
}

/* A folder's times follow from what is done in it, on either side. */
static struct stamp stamp_of(const struct tree_node *node)
{
    const struct stat *status = &node->status;
    enum file_type type = tree_node_type(node);
    int64_t mode = status->st_mode & SHARED_BITS;
    if (type == FILE_NONE || type == FILE_SPECIAL)
        return (struct stamp){0};
    if (type == FILE_FOLDER)
        return (struct stamp){type, mode};
    return (struct stamp){type,           mode, status->st_size, status->st_ino, status->st_mtim,
                          status->st_ctim};
}

static bool stamp_equal(struct stamp one, struct stamp other)
{
    return memcmp(&one, &other, sizeof one) == 0;
}

/* The folder that holds a path, or -1 if none leads there, and what is at the path now. */
struct place {
    int folder;
    const char *name;
    struct stamp stamp;
};

static void place_close(struct place *place)
{
    fd_close(&place->folder);
}

#define OWNED_PLACE OWNED(place_close)

static struct place place_of(const struct replica *replica, const char *path)
{
    struct error ignored;
    struct tree_node node = {0};
    node.folder = tree_open_parent(replica->root, path, false, &node.name, &ignored);
    bool is_there = node.folder >= 0 &&
                    fstatat(node.folder, node.name, &node.status, AT_SYMLINK_NOFOLLOW) == 0;
    return (struct place){node.folder, node.name, is_there ? stamp_of(&node) : (struct stamp){0}};
}

static struct stamp stamp_at(const struct replica *replica, const char *path)
{
    OWNED_PLACE struct place place = place_of(replica, path);
    return place.stamp;
}

static enum tree_step note_node(void *found, const struct tree_node *node,
                                UNUSED struct error *error)
{
    struct stamp stamp = stamp_of(node);
    int64_t weight = MIN(stamp.size, node->status.st_blocks * S_BLKSIZE);
    if (stamp.type != FILE_NONE)
        *list_add((struct manifest *)found) = (struct stamped_path){text_copy(node->path), stamp,
                                                                    weight};
    return TREE_CONTINUE;
}

/* A walk can fail because a folder moved under it. */
static bool scan(int folder, struct manifest *found, struct error *error)
{
    for (int tries = 0; tries < SCAN_TRIES; tries++) {
        if (tree_walk(folder, note_node, NULL, found, error))
            return true;
        manifest_free(found);
    }
    return false;
}

/* Finding and packing what the other lacks. */

static void find_differences(const struct manifest *agreed, const struct manifest *found,
                             struct manifest *differences)
{
    size_t before = 0;
    size_t now = 0;
    const char *replaced = NULL; /* all that was below it goes with it */
    while (before < agreed->count || now < found->count) {
        int order = before == agreed->count ? 1
                    : now == found->count
                        ? -1
                        : path_compare(agreed->items[before].path, found->items[now].path);
        struct stamped_path old = order <= 0 ? agreed->items[before++] : (struct stamped_path){0};
        struct stamped_path new = order >= 0 ? found->items[now++]
                                             : (struct stamped_path){old.path};
        if (stamp_equal(old.stamp, new.stamp) || (replaced && path_below(replaced, new.path)))
            continue;
        *list_add(differences) = (struct stamped_path){text_copy(new.path), new.stamp, new.weight};
        replaced = new.stamp.type == FILE_FOLDER ? NULL : new.path;
    }
}

static bool check_weight(const struct manifest *differences, struct error *error)
{
    int64_t total = 0;
    list_each (item, differences) {
        if (item->weight > REPLICA_FILE_LIMIT)
            return error_set(error, "%.200s is over %s, the largest file that travels", item->path,
                             size_label(REPLICA_FILE_LIMIT).text);
        total += item->weight;
    }
    return total <= REPLICA_TOTAL_LIMIT ||
           error_set(error, "they are %s, and at most %s travels at a time", size_label(total).text,
                     size_label(REPLICA_TOTAL_LIMIT).text);
}

/* A write through a mapping stamps the file only if its page has been written back since the last.
 */
static void write_back(const struct place *place)
{
    OWNED_FD int file = openat(place->folder, place->name,
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}

/* What goes or shrinks as it is read is left for the next time. */
static bool pack_item(const struct replica *replica, struct bundle_writer *writer,
                      struct stamped_path *item, struct error *error)
{
    if (item->stamp.type == FILE_NONE)
        return bundle_add(writer, &(struct bundle_entry){item->path, FILE_NONE}, NULL, error);
    int64_t start = writer->size;
    OWNED_PLACE struct place place = place_of(replica, item->path);
    if (replica->step->is_live && place.stamp.type == FILE_REGULAR)
        write_back(&place);
    if (bundle_add_file(writer, place.folder, place.name, item->path, error))
        return true;
    if (place.folder >= 0 && stamp_equal(stamp_at(replica, item->path), item->stamp) &&
        error->number != ENOENT)
        return false;
    item->stamp = IN_DOUBT;
    writer->size = start;
    return (ftruncate(writer->fd, start) == 0 && lseek(writer->fd, start, SEEK_SET) == start) ||
           error_system(error, "cannot write");
}

/* The first path that a piece has no room for, or NULL. The caller frees it. */
static char *find_rest(const struct manifest *differences, const char *from)
{
    int64_t size = 0;
    for (size_t at = manifest_position(differences, from); at < differences->count; at++) {
        if (size >= REPLICA_PIECE)
            return text_copy(differences->items[at].path);
        size += differences->items[at].weight;
    }
    return NULL;
}

/*
 * Removals come last, so that what was moved is not lost with a worker that dies midway. A file
 * that has changed again since its turn waits, or a busy one would keep the rest from theirs.
 */
static bool is_in_piece(const struct stamped_path *item, const char *from, const char *rest)
{
    if (item->stamp.type == FILE_NONE)
        return !rest;
    return (item->stamp.type == FILE_FOLDER || path_compare(item->path, from) >= 0) &&
           (!rest || path_compare(item->path, rest) < 0);
}

static bool pack(struct replica *replica, struct error *error)
{
    OWNED(manifest_free) struct manifest found = {0};
    OWNED(manifest_free) struct manifest differences = {0};
    OWNED(manifest_free) struct manifest packed = {0};
    struct bundle_writer writer = {replica->step->outgoing, REPLICA_BUNDLE_LIMIT};
    if (!scan(replica->root, &found, error))
        return false;
    find_differences(&replica->agreed, &found, &differences);
    if (!check_weight(&differences, error))
        return false;
    /* From here on, a write to any of them changes its stamp. */
    if (differences.count > 0)
        clock_fence();
    const char *from = replica->step->resume ?: "";
    const char *rest = replica->report->rest = find_rest(&differences, from);
    list_each (item, &differences) {
        if (!is_in_piece(item, from, rest))
            continue;
        if (!pack_item(replica, &writer, item, error))
            return false;
        *list_add(&packed) = take(*item);
    }
    manifest_update(&replica->agreed, &packed);
    return true;
}

/* Applying what the other has changed. */

struct merge {
    struct replica *replica;
    struct manifest applied; /* each entry as it should turn out, or IN_DOUBT */
    struct strings refused;  /* a path set */
};

static void merge_free(struct merge *merge)
{
    manifest_free(&merge->applied);
    strings_free(&merge->refused);
}

static bool check_incoming(const struct replica *replica, struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    struct statvfs disk;
    uint64_t needed = 0;
    if (!bundle_list(replica->step->incoming, &entries, error))
        return false;
    list_each (entry, &entries) {
        OWNED_EXTENTS struct extents content = {0};
        if (entry > entries.items && path_compare(entry[-1].path, entry->path) >= 0)
            return error_set(error, "%.200s is out of order", entry->path);
        if (!bundle_extents(replica->step->incoming, entry, &content, error))
            return false;
        needed += entry->type == FILE_FOLDER || entry->type == FILE_SYMLINK ? BLOCK_SIZE : 0;
        list_each (extent, &content)
            needed += roundup((uint64_t)extent->size, BLOCK_SIZE);
    }
    if (fstatvfs(replica->root, &disk) < 0)
        return error_system(error, "cannot measure the disk");
    uint64_t margin = MIN(disk.f_blocks * disk.f_frsize / 40, DISK_MARGIN);
    return needed == 0 || needed + margin <= disk.f_bavail * disk.f_frsize ||
           error_set(error, "the disk has no room for %s more", size_label((int64_t)needed).text);
}

static bool has_changed_below(const struct replica *replica, const struct place *place,
                              const char *path)
{
    OWNED(manifest_free) struct manifest found = {0};
    OWNED_FD int folder = openat(place->folder, place->name,
                                 O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct error ignored;
    if (folder < 0 || !scan(folder, &found, &ignored))
        return true;
    list_each (item, &found) {
        OWNED_MEMORY char *whole = path_join(path, item->path);
        if (!stamp_equal(item->stamp, manifest_find(&replica->agreed, whole)))
            return true;
    }
    return false;
}

/* Would the entry undo something that was done here, and that the other has not had? */
static bool clashes(const struct replica *replica, const struct place *place,
                    const struct bundle_entry *entry)
{
    bool is_folder = place->stamp.type == FILE_FOLDER;
    if (is_folder && entry->type == FILE_FOLDER)
        return false;
    if (place->stamp.type == FILE_NONE && (entry->type == FILE_NONE || replica->step->aside))
        return false;
    return !stamp_equal(place->stamp, manifest_find(&replica->agreed, entry->path)) ||
           (is_folder && has_changed_below(replica, place, entry->path));
}

/* The outermost path above this one that is not a folder. The caller frees it. */
static char *find_break(const struct replica *replica, const char *path)
{
    char *found = path_parent(path);
    for (;;) {
        OWNED_PLACE struct place place = place_of(replica, found);
        if (place.folder >= 0 || !strchr(found, '/'))
            return found;
        *strrchr(found, '/') = '\0';
    }
}

static void note_conflict(const struct replica *replica, const char *path)
{
    if (replica->report->conflicts.count < CONFLICT_LIMIT)
        strings_add(&replica->report->conflicts, path);
}

/* Where that fails, as when a script has put a link in the way, the entry simply replaces it. */
static void move_aside(const struct replica *replica, const char *path)
{
    OWNED_PLACE struct place place = place_of(replica, path);
    OWNED_MEMORY char *above = path_parent(replica->step->aside);
    OWNED_MEMORY char *below = path_join(path_name(replica->step->aside), path);
    OWNED_FD int top = open(above, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct error ignored;
    const char *name;
    if (place.stamp.type == FILE_NONE)
        return;
    note_conflict(replica, path);
    OWNED_FD int folder = tree_open_parent(top, below, true, &name, &ignored);
    if (folder < 0 || !folder_remove(folder, name, &ignored) ||
        renameat(place.folder, place.name, folder, name) < 0)
        folder_remove(place.folder, place.name, &ignored);
}

/* So that `make` is right even if the two clocks differ. A time of zero would be the present. */
static void adjust_time(const struct replica_step *step, struct timespec *time)
{
    bool is_near = step->last_step && time->tv_sec >= step->fresh.from / 1000 &&
                   time->tv_sec <= step->fresh.to / 1000;
    int64_t when = is_near ? clock_milliseconds(*time) : 0;
    if (is_near && when >= step->fresh.from && when <= step->fresh.to) {
        int64_t fitted = MIN(MAX(when, step->last_step), clock_now());
        if (fitted != when)
            *time = (struct timespec){fitted / 1000, fitted % 1000 * 1000000};
    }
    if (time->tv_sec == 0 && time->tv_nsec == 0)
        time->tv_nsec = 1;
}

static bool admit(void *context, struct bundle_entry *entry, struct error *error)
{
    struct merge *merge = context;
    const struct replica *replica = merge->replica;
    const struct replica_step *step = replica->step;
    if (entry->type == FILE_SPECIAL)
        entry->type = FILE_NONE;
    OWNED_PLACE struct place place = place_of(replica, entry->path);
    OWNED_MEMORY char *obstacle = NULL;
    if (place.folder < 0 && entry->type != FILE_NONE)
        obstacle = find_break(replica, entry->path);
    else if (clashes(replica, &place, entry) || (step->contested && entry->type != FILE_FOLDER &&
                                                 strings_contain(step->contested, entry->path)))
        obstacle = text_copy(entry->path);
    if (obstacle && !step->aside) {
        if (!path_set_holds(&merge->refused, obstacle))
            note_conflict(replica, obstacle);
        path_set_add(&merge->refused, obstacle);
        manifest_add(&merge->applied, entry->path, IN_DOUBT);
        entry->type = FILE_SPECIAL;
        return true;
    }
    if (obstacle)
        move_aside(replica, obstacle);
    adjust_time(step, &entry->modified);
    manifest_add(&merge->applied, entry->path,
                 (struct stamp){entry->type, entry->mode & SHARED_BITS, entry->size,
                                .modified = entry->modified});
    return place.stamp.type != FILE_FOLDER || entry->type == FILE_FOLDER ||
           folder_remove(place.folder, place.name, error);
}

/* A file system may round a time, but only a write since `began` moves it to the present. */
static bool is_as_applied(struct stamp now, struct stamp wanted, int64_t began)
{
    bool has_its_time = memcmp(&now.modified, &wanted.modified, sizeof now.modified) == 0;
    return now.type == wanted.type && (now.type == FILE_SYMLINK || now.mode == wanted.mode) &&
           (now.type == FILE_FOLDER ||
            (now.size == wanted.size && (has_its_time || now.modified.tv_sec < began / 1000 - 1)));
}

static bool apply(struct replica *replica, struct error *error)
{
    OWNED(merge_free) struct merge merge = {replica};
    int64_t began = clock_now();
    if (!check_incoming(replica, error) ||
        !bundle_unpack_adjusted(replica->step->incoming, replica->root, admit, &merge, error))
        return false;
    list_each (item, &merge.applied) {
        if (item->stamp.type == FILE_NONE)
            continue;
        struct stamp now = stamp_at(replica, item->path);
        item->stamp = is_as_applied(now, item->stamp, began) ? now : IN_DOUBT;
    }
    manifest_update(&replica->agreed, &merge.applied);
    /* The other has lost all that lay in a folder which stays here. */
    list_each (item, &replica->agreed) {
        if (path_set_holds(&merge.refused, item->path))
            item->stamp = IN_DOUBT;
    }
    return true;
}

static void replica_free(struct replica *replica)
{
    fd_close(&replica->root);
    manifest_free(&replica->agreed);
}

bool replica_advance(const struct replica_step *step, struct replica_report *report,
                     struct error *error)
{
    OWNED(replica_free) struct replica replica = {step, report};
    replica.root = open(step->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (replica.root < 0)
        return error_system(error, "cannot open %s", step->root);
    if (step->before >= 0 && !manifest_read(step->before, &replica.agreed, error))
        return false;
    if (step->incoming >= 0 && !apply(&replica, error))
        return error_wrap(error, "cannot take in the %s's files", step->aside ? "draft" : "worker");
    if (step->outgoing >= 0 && !pack(&replica, error))
        return error_wrap(error, step->aside
                                     ? "cannot send the changed files back"
                                     : "cannot send the draft's files (--hide leaves some out)");
    return manifest_write(&replica.agreed, step->after, error);
}
