#include "engine/audit/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "engine/audit/blobs.h"
#include "engine/audit/reader.h"
#include "engine/base/file.h"

static bool copy_file(int file, int folder, const char *name, struct error *error)
{
    struct stat status;
    OWNED_FD int copy = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (copy < 0 || fstat(file, &status) < 0)
        return error_system(error, "cannot copy %s", name);
    ssize_t sent = 1;
    for (off_t offset = 0; S_ISREG(status.st_mode) && offset < status.st_size && sent > 0;)
        sent = sendfile(copy, file, &offset, status.st_size - offset);
    return sent >= 0 || error_system(error, "cannot copy %s", name);
}

static bool copy_blob(void *to, int folder, const char *sha256, struct error *error)
{
    OWNED_FD int file = openat(folder, sha256, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno == ELOOP || error_system(error, "cannot open " BLOBS_FOLDER "/%s", sha256);
    return copy_file(file, *(int *)to, sha256, error);
}

/*
 * A blob is stored before its record is written, so the log goes first. The shared lock keeps a
 * prune from removing a blob by a record that the copy lacks.
 */
bool audit_copy(int from, int to, struct error *error)
{
    OWNED_FD int lock = openat(from, BLOBS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_SH) < 0)
        return error_system(error, "cannot lock " BLOBS_FOLDER "/");
    OWNED_FD int log = reader_open_log(from, error);
    if (log < 0 || !copy_file(log, to, AUDIT_FILE, error))
        return false;
    OWNED_FD int folder = folder_ensure(to, BLOBS_FOLDER, 0777, error);
    struct blobs *blobs = folder < 0 ? NULL : blobs_open(from, error);
    bool copied = blobs && blobs_each(blobs, copy_blob, &folder, error);
    blobs_close(blobs);
    return copied;
}
