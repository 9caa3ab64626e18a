#include "engine/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "engine/base/hash.h"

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
    OWNED_MEMORY char *draft = text_format(".new-%s", hash_random(16).hex);
    OWNED_FD int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(error, "cannot write %s", name);
    bool saved = fd_write_all(fd, data, size, error) || error_wrap(error, "%s", name);
    if (saved && (fchmod(fd, mode) < 0 || fsync(fd) < 0 ||
                  renameat(folder, draft, folder, name) < 0 || fsync(folder) < 0))
        saved = error_system(error, "cannot save %s", name);
    if (!saved)
        unlinkat(folder, draft, 0);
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

const char *path_below(const char *folder, const char *path)
{
    size_t size = strlen(folder);
    while (size > 0 && folder[size - 1] == '/')
        size--;
    if (strncmp(folder, path, size) != 0 || (path[size] != '/' && path[size] != '\0'))
        return NULL;
    return path + size + strspn(path + size, "/");
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_tidy(const char *path)
{
    while (text_starts(path, "./") && path[2])
        path += 2;
    size_t length = strlen(path);
    return text_slice(path, length - (length > 1 && text_ends(path, "/")));
}

/* `real` has no link in it, and is "" for the root. */
static char *follow(const char *real, const char *rest, int links_left, struct strings *spellings)
{
    OWNED_MEMORY char *here = text_copy(real);
    while (*(rest += strspn(rest, "/"))) {
        OWNED_MEMORY char *name = text_slice(rest, strcspn(rest, "/"));
        OWNED_MEMORY char *next = text_format("%s/%s", here, name);
        char target[PATH_MAX] = "";
        rest += strlen(name);
        if (links_left > 0 && readlink(next, target, sizeof(target) - 1) > 0) {
            OWNED_MEMORY char *onward = text_format("%s%s", target, rest);
            if (spellings)
                strings_add_owned(spellings, text_format("%s%s", next, rest));
            return follow(*target == '/' ? "" : here, onward, links_left - 1, spellings);
        }
        if (text_equal(name, "..") && *here)
            *strrchr(here, '/') = '\0';
        else if (!text_equal(name, "..") && !text_equal(name, "."))
            text_replace(&here, next);
    }
    return text_copy(*here ? here : "/");
}

char *path_real(const char *path, struct strings *spellings)
{
    enum { LINKS_LIMIT = 40 }; /* the kernel's */
    OWNED_MEMORY char *start = *path == '/' ? NULL : getcwd(NULL, 0);
    return follow(start && start[1] ? start : "", path, LINKS_LIMIT, spellings);
}

const char *path_home(void)
{
    static char *from_database;
    const char *home = getenv("HOME");
    if (home && *home == '/')
        return home;
    if (!from_database) {
        const struct passwd *user = getpwuid(geteuid());
        from_database = text_copy(user ? user->pw_dir : "/nonexistent");
    }
    return from_database;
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
