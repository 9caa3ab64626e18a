#include "engine/workspace/apply/in_use.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include "engine/base/file.h"
#include "engine/workspace/node.h"

static void note_file(struct in_use *in_use, int folder, const char *path)
{
    struct stat status;
    if (fstatat(folder, path, &status, 0) == 0)
        u64_map_set(&in_use->written, fingerprint_inode(&status), true);
}

/* The mode of a link in fd/ is that of the descriptor. */
static void note_descriptors(struct in_use *in_use, int process)
{
    struct error ignored;
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        folder_list(folder, &names, &ignored);
    list_each (name, &names) {
        struct stat link;
        if (fstatat(folder, *name, &link, AT_SYMLINK_NOFOLLOW) == 0 && (link.st_mode & S_IWUSR))
            note_file(in_use, folder, *name);
    }
}

static void note_mappings(struct in_use *in_use, int process)
{
    struct error ignored;
    OWNED_BUFFER struct buffer maps = {0};
    file_read(process, "maps", INT32_MAX, &maps, &ignored);
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n"));) {
        char access[5];
        const char *path = strchr(line, '/');
        if (path && sscanf(line, "%*s %4s", access) == 1 && strchr(access, 'w') &&
            strchr(access, 's'))
            note_file(in_use, AT_FDCWD, path);
    }
}

static bool is_among_writers(struct in_use *in_use, const struct stat *status)
{
    struct error ignored;
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int proc = in_use->listed ? -1 : open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (proc >= 0)
        folder_list(proc, &names, &ignored);
    list_each (name, &names) {
        OWNED_FD int process = strspn(*name, "0123456789")
                                   ? openat(proc, *name, O_PATH | O_DIRECTORY | O_CLOEXEC)
                                   : -1;
        if (process >= 0) {
            note_descriptors(in_use, process);
            note_mappings(in_use, process);
        }
    }
    in_use->listed = true;
    return u64_map_get(&in_use->written, fingerprint_inode(status));
}

/* Linux keeps the locks of fcntl and those of flock apart. */
static bool is_locked(int file)
{
    struct flock range = {.l_type = F_WRLCK};
    return (fcntl(file, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK) ||
           (flock(file, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK);
}

/* These refuse a lease unless their server has granted one, whoever has the file open. */
static bool leases_need_a_server(int file)
{
    struct statfs disk;
    return fstatfs(file, &disk) == 0 &&
           (disk.f_type == NFS_SUPER_MAGIC || (uint32_t)disk.f_type == CIFS_SUPER_MAGIC ||
            (uint32_t)disk.f_type == SMB2_SUPER_MAGIC);
}

/*
 * The kernel refuses a read lease while any process, of any user or container, has the file open or
 * mapped for writing. Only the file's owner and root may ask; others learn what /proc shows them.
 * A writer that comes during the lease raises a signal, so that is one which does nothing.
 */
bool in_use_check(struct in_use *in_use, const struct tree_node *node)
{
    OWNED_FD int file = node_open(node);
    if (file < 0)
        return errno == EWOULDBLOCK || is_among_writers(in_use, &node->status);
    if (is_locked(file))
        return true;
    if (fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) == 0)
        return false;
    return (errno == EAGAIN && !leases_need_a_server(file)) ||
           is_among_writers(in_use, &node->status);
}

/* SQLite's, and DuckDB's. A database trusts what it finds under these names. */
char *in_use_database_of(const char *path)
{
    for (const char *const *end = WORDS("-wal", "-shm", "-journal", ".wal"); *end; end++) {
        if (text_ends(path, *end))
            return text_slice(path, strlen(path) - strlen(*end));
    }
    return NULL;
}
