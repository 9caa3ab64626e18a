#include "engine/sandbox/host/spool.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "engine/base/file.h"

#define PREFIX "signoff-spool-"
/* Made once the folder is locked, so an unlocked folder that has it is abandoned. */
#define CLAIMED "claimed"

static void sweep(const char *parent_path)
{
    OWNED_FD int parent = open(parent_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    if (parent < 0 || !folder_list(parent, &names, &ignored))
        return;
    list_each (name, &names) {
        if (!text_starts(*name, PREFIX))
            continue;
        OWNED_FD int folder = openat(parent, *name,
                                     O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat status;
        if (folder >= 0 && fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
            faccessat(folder, CLAIMED, F_OK, 0) == 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
            folder_remove(parent, *name, &ignored);
    }
}

bool spool_open(struct spool *spool, struct error *error)
{
    const char *wanted = getenv("TMPDIR") ?: "/var/tmp";
    OWNED_MEMORY char *parent = realpath(wanted, NULL);
    OWNED_MEMORY char *path = parent ? text_format("%s/" PREFIX "XXXXXX", parent) : NULL;
    if (!path || !mkdtemp(path))
        return error_system(error, "cannot make a folder in %s (set TMPDIR to use another)",
                            wanted);
    spool->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    spool->path = take(path);
    if (spool->folder < 0 || flock(spool->folder, LOCK_EX) < 0 ||
        mkdirat(spool->folder, CLAIMED, S_IRWXU) < 0)
        return error_system(error, "cannot claim %s", spool->path);
    sweep(parent);
    return true;
}

char *spool_add(const struct spool *spool, const char *name, struct error *error)
{
    OWNED_FD int folder = folder_ensure(spool->folder, name, ACCESSPERMS, error);
    return folder < 0 ? NULL : text_format("%s/%s", spool->path, name);
}

void spool_close(struct spool *spool)
{
    struct error ignored;
    if (!spool->path)
        return;
    folder_remove(AT_FDCWD, spool->path, &ignored);
    fd_close(&spool->folder);
    free(take(spool->path));
}
