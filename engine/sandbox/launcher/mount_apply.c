#include "engine/sandbox/launcher/mount_apply.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "engine/base/file.h"
#include "engine/base/mounts.h"
#include "engine/base/overlay_marks.h"
#include "engine/base/tree.h"
#include "engine/sandbox/kernel.h"

#define STAGING_STORE STAGING "/store"
/* An overlay without an upper layer needs two lower ones. */
#define STAGING_EMPTY STAGING "/empty"

/* Room past the disk limit, so that going over it can be told from filling it. */
enum { STORE_MARGIN = 64 << 10, BYTES_PER_INODE = 4 << 10, SPARE_INODES = 4096 };

static int open_folder(const char *path, struct error *error)
{
    return folder_ensure(AT_FDCWD, path, 0755, error);
}

static int open_point(int root, const char *path, bool is_folder, struct error *error)
{
    const char *name;
    OWNED_FD int parent = tree_open_parent(root, path + 1, true, &name, error);
    if (parent < 0)
        return -1;
    int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC | (is_folder ? O_DIRECTORY : 0);
    int point = openat(parent, name, flags);
    if (point < 0 && errno == ENOENT &&
        ((is_folder ? mkdirat(parent, name, 0755) : mknodat(parent, name, 0644, 0)) == 0 ||
         errno == EEXIST))
        point = openat(parent, name, flags);
    if (point < 0)
        error_format_errno(error, "cannot make its mount point");
    return point;
}

int mount_apply_point(const struct new_root *root, const char *path, struct error *error)
{
    return open_point(root->fd, path, true, error);
}

static bool write_content(int file, const struct mount_entry *entry, struct error *error)
{
    if (entry->kind != MOUNT_COPY)
        return fd_write_all(file, entry->source, strlen(entry->source), error);
    OWNED_FD int source = open(entry->source, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return source < 0 || fd_copy(source, file, INT64_MAX, error) >= 0;
}

/* A link or a file gives way to whatever is there, or on the way there. */
static bool make_file(struct new_root *root, const struct mount_entry *entry, struct error *error)
{
    const char *name;
    OWNED_FD int parent = tree_open_parent(root->fd, entry->path + 1, true, &name, error);
    if (parent < 0)
        return true;
    if (entry->kind == MOUNT_LINK)
        return symlinkat(entry->source, parent, name) == 0 || errno == EEXIST || errno == EROFS ||
               error_system(error, "cannot make the link");
    OWNED_FD int file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               entry->kind == MOUNT_PROGRAM ? 0755 : 0644);
    if (file < 0)
        return errno == EEXIST || errno == EROFS || error_system(error, "cannot make the file");
    return write_content(file, entry, error);
}

static bool make_folder(struct new_root *root, const struct mount_entry *entry, struct error *error)
{
    OWNED_FD int point = mount_apply_point(root, entry->path, error);
    return point >= 0;
}

static bool make_bind(struct new_root *root, const struct mount_entry *entry, struct error *error)
{
    struct stat status;
    OWNED_FD int source = open(entry->source, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (source < 0 || fstat(source, &status) < 0)
        return errno == ENOENT || error_system(error, "cannot open it");
    bool is_device = entry->kind == MOUNT_DEVICE;
    if (!is_device && !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return true;
    OWNED_FD int point = open_point(root->fd, entry->path, S_ISDIR(status.st_mode), error);
    if (point < 0)
        return false;
    int idmap = root->identity ? identity_idmap(root->identity, &status) : -1;
    return (S_ISREG(status.st_mode) && idmap >= 0 &&
            mount_idmapped(source, point, idmap, MOUNT_HARMLESS, error)) ||
           mount_bind(source, "", point, MOUNT_HARMLESS & ~(is_device ? MOUNT_ATTR_NODEV : 0),
                      error);
}

static bool overlay_read_only(int lower, const char *target, struct error *error)
{
    OWNED_MEMORY char *options = text_format("userxattr,lowerdir=%s:" STAGING_EMPTY,
                                             fd_path(lower).text);
    return mount_new("overlay", target, MS_RDONLY | MS_NODEV, options, error);
}

/* Sockets and pipes are found by inode, and an overlay has inodes of its own. */
static bool make_overlay(struct new_root *root, const struct mount_entry *entry,
                         struct error *error)
{
    OWNED_FD int source = open(entry->source, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (source < 0)
        return errno == ENOENT || error_system(error, "cannot open it");
    OWNED_FD int point = mount_apply_point(root, entry->path, error);
    OWNED_FD int idmapped = entry->kind == MOUNT_OVERLAY ? mount_apply_idmap(root, source) : -1;
    return point >= 0 &&
           ((idmapped >= 0 && overlay_read_only(idmapped, fd_path(point).text, error)) ||
            overlay_read_only(source, fd_path(point).text, error));
}

bool mount_apply_writable(struct new_root *root, const char *source, const char *path,
                          struct error *error)
{
    const uint64_t attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    struct stat status;
    OWNED_FD int folder = open(source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || fstat(folder, &status) < 0)
        return error_system(error, "cannot open %s", source);
    OWNED_FD int point = mount_apply_point(root, path, error);
    if (point < 0)
        return false;
    if (!root->identity->is_root || identity_owns(root->identity, &status))
        return mount_bind(folder, "", point, attributes, error);
    return mount_idmapped(folder, point, identity_idmap(root->identity, &status), attributes,
                          error) ||
           error_wrap(error,
                      "root cannot lend %s to an unprivileged user, which takes CAP_SYS_ADMIN "
                      "and a file system with idmapped mounts; run signoff as an ordinary user, or "
                      "give it another --state",
                      source);
}

static bool make_private(struct new_root *root, const struct mount_entry *entry,
                         struct error *error)
{
    const char *given = text_equal(entry->path, SANDBOX_HOME) ? root->home
                        : text_equal(entry->path, "/tmp")     ? root->tmp
                                                              : NULL;
    if (given)
        return mount_apply_writable(root, given, entry->path, error);
    mode_t mode = text_equal(entry->path, SANDBOX_HOME) ? 0700 : 01777;
    if (mkdirat(root->store, entry->source, 0) < 0 ||
        fchmodat(root->store, entry->source, mode, 0) < 0)
        return error_system(error, "cannot make it");
    OWNED_FD int point = mount_apply_point(root, entry->path, error);
    return point >= 0 && mount_bind(root->store, entry->source, point, 0, error);
}

static bool make_fresh(struct new_root *root, const struct mount_entry *entry, struct error *error)
{
    OWNED_FD int point = mount_apply_point(root, entry->path, error);
    bool is_proc = text_equal(entry->source, "proc");
    return point >= 0 &&
           mount_new(entry->source, fd_path(point).text, MS_NOEXEC | (is_proc ? MS_NODEV : 0),
                     is_proc ? NULL : "ptmxmode=0666,mode=0620,max=256", error);
}

static bool (*const makers[])(struct new_root *, const struct mount_entry *, struct error *) = {
    [MOUNT_FOLDER] = make_folder,   [MOUNT_LINK] = make_file,      [MOUNT_COPY] = make_file,
    [MOUNT_TEXT] = make_file,       [MOUNT_PROGRAM] = make_file,   [MOUNT_BIND] = make_bind,
    [MOUNT_OVERLAY] = make_overlay, [MOUNT_DEVICE] = make_bind,    [MOUNT_PRIVATE] = make_private,
    [MOUNT_FRESH] = make_fresh,     [MOUNT_SYSTEM] = make_overlay,
};

static bool make_entries(struct new_root *root, const struct mount_entries *entries,
                         struct error *error)
{
    list_each (entry, entries) {
        if (!makers[entry->kind](root, entry, error))
            return error_wrap(error, "cannot set up %s", entry->path);
    }
    return true;
}

bool mount_apply_shared(const struct mount_plan *mounts, struct error *error)
{
    if (access(STAGING_ROOT, F_OK) == 0)
        mount_detach(STAGING);
    if (!mount_new("tmpfs", STAGING, MS_NODEV, "mode=0755", error))
        return false;
    if (mkdir(STAGING_ROOT, 0755) < 0 || mkdir(STAGING_STORE, 0755) < 0 ||
        mkdir(STAGING_EMPTY, 0755) < 0)
        return error_system(error, "cannot make the sandbox's folders");
    if (!mount_new("tmpfs", STAGING_ROOT, MS_NODEV, "mode=0755", error))
        return false;
    OWNED_FD int root = open_folder(STAGING_ROOT, error);
    return root >= 0 && make_entries(&(struct new_root){.fd = root}, &mounts->shared, error);
}

static bool enter_namespace(int namespace, struct error *error)
{
    return setns(namespace, CLONE_NEWNS) == 0 ||
           error_system(error, "cannot enter a mount namespace");
}

/* The session's root is read-only, so names are made in it through a mount that only we have. */
static bool move_entry(const struct mount_entry *entry, int staged, struct error *error)
{
    struct stat status;
    OWNED_FD int writable = mount_clone_writable("/", error);
    OWNED_FD int root = open("/", O_PATH | O_CLOEXEC);
    if (writable < 0)
        return false;
    if (staged < 0)
        return makers[entry->kind](&(struct new_root){.fd = writable}, entry, error);
    bool is_folder = fstat(staged, &status) == 0 && S_ISDIR(status.st_mode);
    OWNED_FD int made = open_point(writable, entry->path, is_folder, error);
    OWNED_FD int point = made < 0 ? -1 : open_point(root, entry->path, is_folder, error);
    return point >= 0 && mount_attach(staged, point, error);
}

/* Each mount is made where the host is in reach, as at a start, and then carried over. */
bool mount_apply_addition(const struct identity *identity, const struct mount_entries *entries,
                          int namespace, struct error *error)
{
    if (unshare(CLONE_NEWNS) < 0)
        return error_system(error, "cannot make a mount namespace");
    OWNED_FD int staging = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    OWNED_FD int root = mount_new("tmpfs", STAGING_ROOT, MS_NODEV, "mode=0755", error)
                            ? open_folder(STAGING_ROOT, error)
                            : -1;
    if (root < 0 || !make_entries(&(struct new_root){identity, root}, entries, error))
        return false;
    list_each (entry, entries) {
        bool is_mount = entry->kind == MOUNT_BIND || entry->kind == MOUNT_OVERLAY;
        OWNED_FD int staged = is_mount ? mount_clone(root, entry->path + 1, error) : -1;
        if ((is_mount && staged < 0) || !enter_namespace(namespace, error) ||
            !move_entry(entry, staged, error) || !enter_namespace(staging, error))
            return error_wrap(error, "cannot set up %s", entry->path);
    }
    return true;
}

bool mount_apply_tmpfs_has_xattrs(void)
{
    OWNED_FD int folder = open(STAGING_EMPTY, O_RDONLY | O_CLOEXEC);
    return folder_has_xattrs(folder);
}

bool mount_apply_can_idmap(const struct identity *identity)
{
    struct error ignored;
    struct new_root root = {.identity = identity};
    OWNED_FD int sample = open("/etc", O_PATH | O_CLOEXEC);
    OWNED_FD int idmapped = mount_apply_idmap(&root, sample);
    bool works = idmapped >= 0 && overlay_read_only(idmapped, STAGING_STORE, &ignored);
    if (works)
        mount_detach(STAGING_STORE);
    if (idmapped >= 0)
        mount_detach(fd_path(idmapped).text);
    return works;
}

bool mount_apply_own(struct new_root *root, const struct mount_plan *mounts, int64_t disk,
                     struct error *error)
{
    OWNED_MEMORY char *options = text_format("mode=0755,size=%llu,nr_inodes=%lld",
                                             (unsigned long long)disk + STORE_MARGIN,
                                             (long long)disk / BYTES_PER_INODE + SPARE_INODES);
    return mount_new("tmpfs", STAGING_STORE, MS_NODEV, options, error) &&
           (root->store = open_folder(STAGING_STORE, error)) >= 0 &&
           (root->fd = open_folder(STAGING_ROOT, error)) >= 0 &&
           make_entries(root, &mounts->own, error);
}

static struct label next_attachment(struct new_root *root)
{
    struct label path;
    snprintf(path.text, sizeof path.text, STAGING "/%d", root->attached++);
    mkdir(path.text, 0755);
    return path;
}

int mount_apply_tmpfs(struct new_root *root, struct error *error)
{
    struct label path = next_attachment(root);
    return mount_new("tmpfs", path.text, MS_NODEV, "mode=0755", error)
               ? open_folder(path.text, error)
               : -1;
}

int mount_apply_proc(struct new_root *root, struct error *error)
{
    struct label path = next_attachment(root);
    return mount_new("proc", path.text, MS_NODEV | MS_NOEXEC, NULL, error) &&
                   mount_restrict(STAGING_ROOT "/proc", MOUNT_HARMLESS, error)
               ? open_folder(path.text, error)
               : -1;
}

int mount_apply_idmap(struct new_root *root, int folder)
{
    struct stat status;
    struct error ignored;
    int idmap = fstat(folder, &status) == 0 ? identity_idmap(root->identity, &status) : -1;
    if (idmap < 0)
        return -1;
    struct label path = next_attachment(root);
    OWNED_FD int point = open(path.text, O_PATH | O_CLOEXEC);
    return mount_idmapped(folder, point, idmap, MOUNT_HARMLESS, &ignored)
               ? open_folder(path.text, &ignored)
               : -1;
}

bool mount_apply_pivot(struct new_root *root, struct error *error)
{
    fd_close(&root->fd);
    return mount_restrict(STAGING_ROOT, MOUNT_HARMLESS, error) && mount_pivot(STAGING_ROOT, error);
}

/*
 * A remount drops a file system's cached names. It acts on the file system itself, and a script can
 * change where a path leads, so it is made only of what is known to be an overlay that is
 * read-only.
 */
void mount_apply_refresh(int namespace)
{
    struct error ignored;
    OWNED_MOUNTS struct mounts mounts = {0};
    OWNED_FD int self = open("/proc/self", O_PATH | O_CLOEXEC);
    if (self < 0 || setns(namespace, CLONE_NEWNS) < 0 || !mounts_read_at(self, &mounts, &ignored))
        return;
    list_each (mount, &mounts) {
        struct statfs system;
        OWNED_FD int top = mount->is_read_only
                               ? kernel_open_path(AT_FDCWD, mount->point, RESOLVE_NO_SYMLINKS)
                               : -1;
        if (top >= 0 && mount_id(top, "") == mount->id && fstatfs(top, &system) == 0 &&
            system.f_type == OVERLAYFS_SUPER_MAGIC && fchdir(top) == 0)
            mount_new("overlay", ".", MS_REMOUNT | MS_RDONLY | MS_NODEV, NULL, &ignored);
    }
}
