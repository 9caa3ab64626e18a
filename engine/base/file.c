#include "engine/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "engine/base/hash.h"
#include "engine/base/tree.h"

enum { CHUNK = 64 << 10 };

static bool can_retry(int fd, short events)
{
    if (errno == EAGAIN)
        return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0 || errno == EINTR;
    return errno == EINTR;
}

static ssize_t read_some(int fd, void *data, size_t size)
{
    ssize_t count;
    do {
        count = read(fd, data, size);
    } while (count < 0 && can_retry(fd, POLLIN));
    return count;
}

bool fd_read_all(int fd, size_t limit, struct buffer *out, struct error *error)
{
    char chunk[CHUNK];
    buffer_reserve(out, 0);
    for (size_t total = 0;;) {
        ssize_t count = read_some(fd, chunk, sizeof(chunk));
        if (count <= 0)
            return count == 0 || error_system(error, "cannot read");
        total += (size_t)count;
        if (total > limit) {
            error_format(error, "larger than the limit of %s", size_label((int64_t)limit).text);
            error->number = EFBIG;
            return false;
        }
        buffer_add(out, chunk, (size_t)count);
    }
}

int64_t fd_read_at(int fd, int64_t offset, void *data, size_t size, struct error *error)
{
    size_t done = 0;
    for (ssize_t count = 1; done < size && count > 0; done += (size_t)count) {
        count = TEMP_FAILURE_RETRY(
            pread(fd, (char *)data + done, size - done, offset + (off_t)done));
        if (count < 0) {
            error_format_errno(error, "cannot read");
            return -1;
        }
    }
    return (int64_t)done;
}

bool fd_write_all(int fd, const void *data, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)data + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (!can_retry(fd, POLLOUT))
            return error_system(error, "cannot write");
    }
    return true;
}

int64_t fd_copy(int from, int to, int64_t size, struct error *error)
{
    char chunk[CHUNK];
    int64_t done = 0;
    while (done < size) {
        ssize_t count = read_some(from, chunk, size - done < CHUNK ? (size_t)(size - done) : CHUNK);
        if (count == 0)
            break;
        if (count < 0)
            error_format_errno(error, "cannot read");
        if (count < 0 || !fd_write_all(to, chunk, (size_t)count, error))
            return -1;
        done += count;
    }
    return done;
}

static void *close_file(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

/* The thread does nothing but close, so it holds no lock that a forked task could inherit. */
void fd_discard(int *fd)
{
    enum { SLOW_TO_FREE = 16 << 20 };
    struct stat status;
    pthread_t thread;
    if (*fd >= 0 && fstat(*fd, &status) == 0 && status.st_size > SLOW_TO_FREE &&
        pthread_create(&thread, NULL, close_file, (void *)(intptr_t)*fd) == 0) {
        pthread_detach(thread);
        *fd = -1;
    }
    fd_close(fd);
}

void fd_set_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

int fd_from_bytes(const void *data, size_t size, struct error *error)
{
    OWNED_FD int fd = memfd_create("signoff", MFD_CLOEXEC);
    if (fd < 0) {
        error_format_errno(error, "cannot make a file in memory");
        return -1;
    }
    if (!fd_write_all(fd, data, size, error))
        return -1;
    lseek(fd, 0, SEEK_SET);
    return take_fd(&fd);
}

bool file_read(int folder, const char *path, size_t limit, struct buffer *out, struct error *error)
{
    OWNED_FD int fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_system(error, "%s", path);
    return fd_read_all(fd, limit, out, error) || error_wrap(error, "%s", path);
}

bool file_replace(int folder, const char *name, const void *data, size_t size, mode_t mode,
                  struct error *error)
{
    OWNED_MEMORY char *temporary = text_format(TEMPORARY_PREFIX "%s", hash_random(16).hex);
    OWNED_FD int fd = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(error, "cannot write %s", name);
    bool saved = fd_write_all(fd, data, size, error) || error_wrap(error, "%s", name);
    if (saved && (fchmod(fd, mode) < 0 || fsync(fd) < 0 ||
                  renameat(folder, temporary, folder, name) < 0 || fsync(folder) < 0))
        saved = error_system(error, "cannot save %s", name);
    if (!saved)
        unlinkat(folder, temporary, 0);
    return saved;
}

/* Debian and Ubuntu give each user a group of their own, and a umask that lets it write. */
static bool is_own_group(gid_t gid)
{
    const struct group *group = gid == getegid() ? getgrgid(gid) : NULL;
    return group && !group->gr_mem[0] && text_equal(group->gr_name, user_label(geteuid()).text);
}

bool file_check_private(int fd, const char *path, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_system(error, "%s", path);
    if (status.st_uid != geteuid() && status.st_uid != 0)
        return error_set(error, "%s belongs to another user, %s", path,
                         user_label(status.st_uid).text);
    if ((status.st_mode & S_IWOTH) || ((status.st_mode & S_IWGRP) && !is_own_group(status.st_gid)))
        return error_set(error, "other users can write to %s; run chmod go-w on it", path);
    return true;
}

struct label user_label(uid_t uid)
{
    struct label label;
    const struct passwd *user = getpwuid(uid);
    if (user)
        snprintf(label.text, sizeof(label.text), "%s", user->pw_name);
    else
        snprintf(label.text, sizeof(label.text), "%u", uid);
    return label;
}

int folder_ensure(int folder, const char *path, mode_t mode, struct error *error)
{
    int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) {
        for (size_t end = 1; end <= strlen(path); end++) {
            if (path[end] != '/' && path[end] != '\0')
                continue;
            OWNED_MEMORY char *part = text_slice(path, end);
            if (mkdirat(folder, part, mode) < 0 && errno != EEXIST) {
                error_format_errno(error, "cannot make the folder %s", part);
                return -1;
            }
        }
        fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (fd < 0)
        error_format_errno(error, "cannot open the folder %s", path);
    return fd;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_bytes(const struct dirent **left, const struct dirent **right)
{
    return strcmp((*left)->d_name, (*right)->d_name);
}

bool folder_list(int folder, struct strings *names, struct error *error)
{
    OWNED_MEMORY struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_child, by_bytes);
    for (int i = 0; i < count; i++) {
        strings_add(names, entries[i]->d_name);
        free(entries[i]);
    }
    return count >= 0 || error_system(error, "cannot list a folder");
}

/* Enters only a folder that is not empty. */
static enum tree_step remove_node(UNUSED void *context, const struct tree_node *node,
                                  struct error *error)
{
    if (unlinkat(node->folder, node->name, 0) == 0 || errno == ENOENT ||
        (errno == EISDIR && unlinkat(node->folder, node->name, AT_REMOVEDIR) == 0))
        return TREE_SKIP;
    if (errno != ENOTEMPTY)
        error_format_errno(error, "cannot remove %s", node->name);
    else if (faccessat(node->folder, node->name, R_OK | W_OK | X_OK, AT_EACCESS) < 0 &&
             fchmodat(node->folder, node->name, 0700, AT_SYMLINK_NOFOLLOW) < 0)
        error_format_errno(error, "cannot unlock %s", node->name);
    else
        return TREE_CONTINUE;
    return TREE_FAIL;
}

/* A folder that was filled meanwhile is passed over, and emptied by the next walk. */
bool folder_remove(int folder, const char *name, struct error *error)
{
    struct tree_node top = {.folder = folder, .name = name};
    enum tree_step step;
    while ((step = remove_node(NULL, &top, error)) == TREE_CONTINUE) {
        OWNED_FD int inner = openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (inner < 0)
            return error_system(error, "cannot enter %s", name);
        if (!tree_walk(inner, remove_node, remove_node, NULL, error))
            return false;
    }
    return step == TREE_SKIP;
}
