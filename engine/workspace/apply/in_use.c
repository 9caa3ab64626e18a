#include "engine/workspace/apply/in_use.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include "engine/base/file.h"
#include "engine/base/u64_map.h"
#include "engine/workspace/node.h"

/* SQLite's, and DuckDB's. A database trusts what it finds under these names. */
static const char *const side_suffixes[] = {"-wal", "-shm", "-journal", ".wal"};

/* The files that /proc shows to be open or mapped for writing. It is read once, if at all. */
struct writers {
    struct u64_map files;
    bool listed;
};

static void note_file(struct writers *writers, int folder, const char *path)
{
    struct stat status;
    if (fstatat(folder, path, &status, 0) == 0)
        u64_map_set(&writers->files, fingerprint_inode(&status), true);
}

/* The mode of a link in fd/ is that of the descriptor. */
static void note_descriptors(struct writers *writers, int process)
{
    struct error ignored;
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        folder_list(folder, &names, &ignored);
    list_each (name, &names) {
        struct stat link;
        if (fstatat(folder, *name, &link, AT_SYMLINK_NOFOLLOW) == 0 && (link.st_mode & S_IWUSR))
            note_file(writers, folder, *name);
    }
}

static void note_mappings(struct writers *writers, int process)
{
    struct error ignored;
    OWNED_BUFFER struct buffer maps = {0};
    file_read(process, "maps", INT32_MAX, &maps, &ignored);
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n"));) {
        char access[5];
        const char *path = strchr(line, '/');
        if (path && sscanf(line, "%*s %4s", access) == 1 && strchr(access, 'w') &&
            strchr(access, 's'))
            note_file(writers, AT_FDCWD, path);
    }
}

static bool is_among_writers(struct writers *writers, const struct stat *status)
{
    struct error ignored;
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int proc = writers->listed ? -1 : open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (proc >= 0)
        folder_list(proc, &names, &ignored);
    list_each (name, &names) {
        OWNED_FD int process = strspn(*name, "0123456789")
                                   ? openat(proc, *name, O_PATH | O_DIRECTORY | O_CLOEXEC)
                                   : -1;
        if (process >= 0) {
            note_descriptors(writers, process);
            note_mappings(writers, process);
        }
    }
    writers->listed = true;
    return u64_map_get(&writers->files, fingerprint_inode(status));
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
static bool is_in_use(struct writers *writers, const struct tree_node *node)
{
    OWNED_FD int file = node_open(node);
    if (file < 0)
        return errno == EWOULDBLOCK || is_among_writers(writers, &node->status);
    if (is_locked(file))
        return true;
    if (fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) == 0)
        return false;
    return (errno == EAGAIN && !leases_need_a_server(file)) ||
           is_among_writers(writers, &node->status);
}

/* What cannot be reached is left to the check of contents, which fails on it. */
static bool is_path_in_use(struct writers *writers, const struct plan *plan, const char *path)
{
    struct error ignored;
    OWNED_NODE(node);
    return plan_find(plan, path, &node, &ignored) && tree_node_type(&node) == FILE_REGULAR &&
           is_in_use(writers, &node);
}

/* A database that the transaction itself displaces is found in its own right. */
static bool is_beside_database_in_use(struct writers *writers, const struct plan *plan,
                                      const char *path)
{
    for (size_t i = 0; i < COUNT_OF(side_suffixes); i++) {
        if (!text_ends(path, side_suffixes[i]))
            continue;
        OWNED_MEMORY char *database = text_slice(path, strlen(path) - strlen(side_suffixes[i]));
        return !plan_swaps(plan, deltas_find(&plan->set.deltas, database)) &&
               is_path_in_use(writers, plan, database);
    }
    return false;
}

bool in_use_find(const struct plan *plan, enum unit_location where, struct applied *applied)
{
    struct writers writers = {0};
    list_each (delta, &plan->set.deltas) {
        if (!plan_swaps(plan, delta))
            continue;
        const struct delta *unit = delta;
        while (!plan_starts_unit(plan, unit))
            unit = unit->parent;
        OWNED_MEMORY char *path = plan_path(plan, unit, delta, where);
        bool displaces = plan_from(plan, delta)->state.type == FILE_REGULAR;
        if ((displaces && is_path_in_use(&writers, plan, path)) ||
            is_beside_database_in_use(&writers, plan, delta->path))
            strings_add(&applied->conflicts, delta->path);
    }
    u64_map_free(&writers.files);
    applied->in_use = applied->conflicts.count > 0;
    return applied->in_use;
}
