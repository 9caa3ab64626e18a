#include "engine/audit/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "engine/base/text.h"

enum {
    OUTPUT_ROOM = 4 << 20, /* both streams of two runs, at the default limit */
    SMALL_DISK_SHARE = 16, /* but no more than one part in this many of the disk */
    SLACK = 32 << 10,      /* a file grows by whole blocks, and may need one to list them */
};

struct disk {
    int64_t size;
    int64_t free;
};

/* One that tells no size counts as endless. */
static struct disk measure(int folder)
{
    struct statvfs disk;
    if (fstatvfs(folder, &disk) < 0 || disk.f_blocks == 0)
        return (struct disk){INT64_MAX / 2, INT64_MAX / 2};
    return (struct disk){(int64_t)(disk.f_blocks * disk.f_frsize),
                         (int64_t)(disk.f_bavail * disk.f_frsize)};
}

static int64_t held_back(int state_folder)
{
    struct stat status;
    return fstatat(state_folder, RESERVE_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_size
                                                                                  : 0;
}

static int open_reserve(int state_folder)
{
    return openat(state_folder, RESERVE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

/* It takes at most half of what is free, so that it is never what fills the disk. */
bool reserve_refill(int state_folder, struct error *error)
{
    int64_t size = held_back(state_folder);
    if (size >= RESERVE_FOR_OUTPUT + OUTPUT_ROOM)
        return true;
    struct disk disk = measure(state_folder);
    int64_t wanted = RESERVE_FOR_OUTPUT + MIN(OUTPUT_ROOM, disk.size / SMALL_DISK_SHARE);
    int64_t more = MIN(wanted - size, disk.free / 2);
    OWNED_FD int file = more > 0 ? open_reserve(state_folder) : -1;
    if (file >= 0)
        posix_fallocate(file, size, more);
    return size + disk.free >= RESERVE_FOR_RECORD + 2 * SLACK ||
           error_set(error, "the state folder's disk is full; `signoff log prune` makes room");
}

/* Some file systems hand freed blocks out again only after a sync. */
bool reserve_draw(int state_folder, enum reserve_use use, int64_t size, const struct error *failure)
{
    int64_t spare = held_back(state_folder) - use;
    if ((failure->number != ENOSPC && failure->number != EDQUOT) || spare < size)
        return false;
    OWNED_FD int file = open_reserve(state_folder);
    return file >= 0 && ftruncate(file, use + MAX(spare - size - SLACK, 0)) == 0 &&
           fsync(file) == 0;
}

bool reserve_check_free(int state_folder, int64_t size, struct error *error)
{
    int64_t room = measure(state_folder).free;
    return size <= room ||
           error_set(error, "that would take %s, and the state folder's disk has %s free",
                     size_label(size).text, size_label(room).text);
}
