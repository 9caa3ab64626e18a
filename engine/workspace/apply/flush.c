#include "engine/workspace/apply/flush.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { SINGLE_SYNC_LIMIT = 16 };

void flush_free(struct flush *flush)
{
    list_each (item, flush)
        fd_close(&item->fd);
    free(flush->items);
    *flush = (struct flush){0};
}

/* Is it taken care of by one of the first `count` items? */
static bool is_covered(const struct flush *flush, size_t count, const struct flushed *file)
{
    for (size_t i = 0; i < count; i++) {
        if (flush->items[i].device == file->device &&
            (flush->whole_disks || flush->items[i].inode == file->inode))
            return true;
    }
    return false;
}

bool flush_add(struct flush *flush, int fd, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_system(error, "cannot sync");
    struct flushed file = {-1, status.st_dev, status.st_ino};
    if (is_covered(flush, flush->count, &file))
        return true;
    file.fd = S_ISDIR(status.st_mode) ? openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                                      : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (file.fd < 0)
        return error_system(error, "cannot sync");
    *list_add(flush) = file;
    flush->whole_disks = flush->count > SINGLE_SYNC_LIMIT;
    return true;
}

bool flush_finish(struct flush *flush, struct error *error)
{
    OWNED_FLUSH struct flush batch = take(*flush);
    list_each (item, &batch) {
        if (!is_covered(&batch, item - batch.items, item) &&
            (batch.whole_disks ? syncfs : fsync)(item->fd) < 0)
            return error_system(error, "cannot sync");
    }
    return true;
}
