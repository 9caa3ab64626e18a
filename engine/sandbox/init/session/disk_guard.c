#include "engine/sandbox/init/session/disk_guard.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "engine/base/tree.h"

enum {
    SMALLEST_FILE = 4096,
    BYTES_PER_INODE = 16 << 10, /* as on ext4, so that running out of them counts as filling up */
    SLACK = 1 << 20,            /* for clearing up, once a bound has been passed */
};

#define LARGEST_MARGIN (INT64_C(2) << 30)

static int64_t free_in(const struct statvfs *disk)
{
    int64_t bytes = (int64_t)(disk->f_bavail * disk->f_frsize);
    bool lacks_inodes = disk->f_files > 0 && disk->f_favail < (uint64_t)bytes / BYTES_PER_INODE;
    return lacks_inodes ? (int64_t)disk->f_favail * BYTES_PER_INODE : bytes;
}

static int64_t free_space(const struct disk_guard *guard)
{
    struct statvfs disk = {0};
    fstatvfs(guard->folders[0], &disk);
    return free_in(&disk);
}

static void lower_floor(struct disk_guard *guard)
{
    guard->floor = MIN(guard->margin, guard->free - MIN(guard->free / 16, 16 * SLACK));
}

void disk_guard_resume(struct disk_guard *guard)
{
    guard->free = free_space(guard);
    lower_floor(guard);
}

/*
 * The present, by the clock that stamps files. From Linux 6.13 a time that has been read is
 * followed by a finer one. Before that, what was written earlier in the same tick counts as the
 * session's.
 */
static struct timespec file_time_now(int folder)
{
    struct stat status = {0};
    for (int round = 0; round < 2; round++) {
        futimens(folder, NULL);
        fstat(folder, &status);
    }
    return status.st_ctim;
}

bool disk_guard_open(struct disk_guard *guard, const struct session_spec *spec, struct error *error)
{
    const char *paths[GUARDED_FOLDERS] = {spec->mount_point, SANDBOX_HOME, "/tmp"};
    struct statvfs disk;
    *guard = (struct disk_guard){.limit = spec->limits.disk, .ceiling = spec->limits.disk};
    for (int i = 0; i < GUARDED_FOLDERS; i++) {
        if ((guard->folders[i] = open(paths[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
            return error_system(error, "cannot open %s", paths[i]);
    }
    if (fstatvfs(guard->folders[0], &disk) < 0)
        return error_system(error, "cannot measure the disk");
    guard->since = file_time_now(guard->folders[GUARDED_FOLDERS - 1]);
    guard->margin = MIN((int64_t)(disk.f_blocks * disk.f_frsize) / 20, LARGEST_MARGIN);
    disk_guard_resume(guard);
    return true;
}

struct changed_files {
    struct timespec since;
    struct stat others[GUARDED_FOLDERS];
    int64_t bytes;
};

/* The folder may be mounted within /tmp, and a file with several names is met once for each. */
static enum tree_step measure(void *context, const struct tree_node *node,
                              UNUSED struct error *error)
{
    struct changed_files *changed = context;
    const struct stat *status = &node->status;
    for (int i = 0; i < GUARDED_FOLDERS; i++) {
        if (status->st_ino == changed->others[i].st_ino &&
            status->st_dev == changed->others[i].st_dev)
            return TREE_SKIP;
    }
    int64_t names = S_ISDIR(status->st_mode) ? 1 : MAX((int64_t)status->st_nlink, 1);
    if (status->st_ctim.tv_sec != changed->since.tv_sec
            ? status->st_ctim.tv_sec > changed->since.tv_sec
            : status->st_ctim.tv_nsec >= changed->since.tv_nsec)
        changed->bytes += MAX(status->st_blocks * S_BLKSIZE / names, SMALLEST_FILE);
    return TREE_CONTINUE;
}

static void walk(struct disk_guard *guard)
{
    struct changed_files changed = {guard->since};
    struct error ignored;
    for (int i = 0; i < GUARDED_FOLDERS; i++)
        fstat(guard->folders[i], &changed.others[i]);
    for (int i = 0; i < GUARDED_FOLDERS; i++)
        tree_walk(guard->folders[i], measure, NULL, &changed, &ignored);
    guard->counted = changed.bytes;
    guard->growth = 0;
}

void disk_guard_recount(struct disk_guard *guard)
{
    if (guard->ceiling > guard->limit)
        walk(guard);
}

/* A walk is slow, so it is made only when the limit may have been passed. */
static bool is_over_limit(struct disk_guard *guard)
{
    if (guard->growth > 0 && guard->counted + guard->growth + guard->elsewhere > guard->ceiling)
        walk(guard);
    int64_t used = guard->counted + guard->elsewhere;
    bool is_over = used > guard->ceiling;
    guard->ceiling = used <= guard->limit ? guard->limit
                     : is_over            ? used + SLACK
                                          : MIN(guard->ceiling, used + SLACK);
    return is_over;
}

enum disk_state disk_guard_look(struct disk_guard *guard, int64_t elsewhere, int64_t written)
{
    int64_t now_free = free_space(guard);
    guard->growth += MAX(MAX(guard->free - now_free, written), 0);
    guard->free = now_free;
    guard->elsewhere = elsewhere;
    if (guard->limit > 0 && is_over_limit(guard))
        return DISK_OVER_LIMIT;
    bool is_low = now_free < guard->floor;
    if (is_low || now_free > guard->floor + 16 * SLACK)
        lower_floor(guard);
    return !is_low ? DISK_FINE : now_free < guard->margin / 2 ? DISK_NEARLY_FULL : DISK_IN_MARGIN;
}

/* Half the margin may go between two looks. */
int64_t disk_guard_room(const struct disk_guard *guard)
{
    int64_t room = guard->free - guard->floor * 3 / 4;
    int64_t allowed = guard->ceiling + guard->limit / 5 - guard->counted - guard->growth -
                      guard->elsewhere;
    return MAX(guard->limit > 0 ? MIN(room, allowed) : room, 0);
}

bool disk_guard_refuses(const struct disk_guard *guard, int file, int64_t growth)
{
    struct statvfs disk;
    struct statvfs own;
    return fstatvfs(file, &disk) == 0 && fstatvfs(guard->folders[0], &own) == 0 &&
           disk.f_fsid == own.f_fsid && disk.f_blocks == own.f_blocks &&
           growth > free_in(&disk) - guard->floor;
}
