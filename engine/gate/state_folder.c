#include "engine/gate/state_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "engine/base/file.h"
#include "engine/gate/control/client.h"

#define KEY "key"
#define LOCK "lock"
#define SOCKET "control"

/* The helpers of an engine that was just killed hold its lock for a moment longer. */
enum { LOCK_TRIES = 50, LOCK_PAUSE_MICROSECONDS = 10000 };

int state_folder_open(const char *path, struct error *error)
{
    OWNED_FD int folder = folder_ensure(AT_FDCWD, path, 0700, error);
    if (folder < 0 || !file_check_private(folder, path, error))
        return -1;
    return take_fd(&folder);
}

int state_folder_lock(int folder, const char *path, struct error *error)
{
    OWNED_FD int lock = openat(folder, LOCK, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    for (int tries = 1; lock >= 0; tries++) {
        if (flock(lock, LOCK_EX | LOCK_NB) == 0)
            return take_fd(&lock);
        if (errno != EWOULDBLOCK)
            break;
        if (tries == LOCK_TRIES) {
            error_format(error, "a gate is already running in %s; stop it, or choose another --dir",
                         path);
            error->number = EWOULDBLOCK;
            return -1;
        }
        usleep(LOCK_PAUSE_MICROSECONDS);
    }
    error_format_errno(error, "cannot lock %s", path);
    return -1;
}

bool state_folder_key(int folder, struct hash *key, struct error *error)
{
    OWNED_BUFFER struct buffer stored = {0};
    if (file_read(folder, KEY, HASH_LENGTH, &stored, error) && hash_is_valid(stored.data)) {
        memcpy(key->hex, stored.data, sizeof(key->hex));
        return true;
    }
    *key = hash_random(HASH_LENGTH);
    return file_replace(folder, KEY, key->hex, HASH_LENGTH, 0600, error);
}

/* By descriptor, as a socket's path may be only 107 bytes long. */
static struct sockaddr_un socket_address(int folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET, folder);
    return address;
}

static bool admit_group(int folder, gid_t group)
{
    return fchownat(folder, SOCKET, (uid_t)-1, group, 0) == 0 &&
           fchmodat(folder, SOCKET, 0660, 0) == 0 && fchown(folder, (uid_t)-1, group) == 0 &&
           fchmod(folder, 0710) == 0;
}

int state_folder_listen(int folder, gid_t group, struct error *error)
{
    struct sockaddr_un address = socket_address(folder);
    OWNED_FD int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        fchmodat(folder, SOCKET, 0600, 0) < 0 || listen(listener, SOMAXCONN) < 0)
        error_format_errno(error, "cannot make the control socket");
    else if (group != (gid_t)-1 && !admit_group(folder, group))
        error_format_errno(error, "cannot open the gate to --operator-group (are you in it?)");
    else
        return take_fd(&listener);
    return -1;
}

void state_folder_unlisten(int folder)
{
    unlinkat(folder, SOCKET, 0);
    fchmod(folder, 0700);
}

static bool is_locked(int folder)
{
    OWNED_FD int lock = openat(folder, LOCK, O_RDONLY | O_CLOEXEC);
    return lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) < 0;
}

int link_connect(const char *state_folder, struct error *error)
{
    OWNED_FD int folder = open(state_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    OWNED_FD int peer = folder < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = socket_address(folder);
    if (peer >= 0 && connect(peer, (struct sockaddr *)&address, sizeof(address)) == 0)
        return take_fd(&peer);
    if (errno != ENOENT && errno != ECONNREFUSED) {
        error_format_errno(error, "cannot act as an operator of the gate in %s", state_folder);
    } else if (folder >= 0 && is_locked(folder)) {
        error_format(error,
                     "a gate is already running in %s, and only its own console can operate it; to "
                     "share one, start it with `signoff serve`",
                     state_folder);
    } else {
        error_format(error, "no gate is running in %s; start one with `signoff serve`",
                     state_folder);
        error->number = ECONNREFUSED;
    }
    return -1;
}
