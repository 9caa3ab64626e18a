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

#define KEY "key"
#define LOCK "lock"
#define SOCKET "control"

/* The helpers of an engine that was just killed hold its lock for a moment longer. */
enum { LOCK_TRIES = 50, LOCK_PAUSE_MICROSECONDS = 10000 };

static int take_lock(int folder, const char *path, struct error *error)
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

/* Takes the socket away, whether it is ours or a dead engine's, and shuts the group out again. */
static void stop_listening(int folder)
{
    unlinkat(folder, SOCKET, 0);
    fchmod(folder, 0700);
}

bool state_folder_open(struct state_folder *state, const char *path, struct error *error)
{
    OWNED_FD int folder = folder_ensure(AT_FDCWD, path, 0700, error);
    if (folder < 0 || !file_check_private(folder, path, error))
        return false;
    OWNED_FD int lock = take_lock(folder, path, error);
    if (lock < 0)
        return false;
    char *real = realpath(path, NULL);
    if (!real)
        return error_system(error, "%s", path);
    stop_listening(folder);
    *state = (struct state_folder){real, take_fd(&folder), take_fd(&lock)};
    return (state->audit = audit_open(state->fd, error));
}

void state_folder_close(struct state_folder *state)
{
    if (!state->path)
        return;
    audit_close(state->audit);
    stop_listening(state->fd);
    fd_close(&state->lock);
    fd_close(&state->fd);
    free(take(state->path));
}

bool state_folder_key(const struct state_folder *state, struct hash *key, struct error *error)
{
    OWNED_BUFFER struct buffer stored = {0};
    if (file_read(state->fd, KEY, HASH_LENGTH, &stored, error) && hash_is_valid(stored.data)) {
        memcpy(key->hex, stored.data, sizeof(key->hex));
        return true;
    }
    *key = hash_random(HASH_LENGTH);
    return file_replace(state->fd, KEY, key->hex, HASH_LENGTH, 0600, error);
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

int state_folder_listen(const struct state_folder *state, gid_t group, struct error *error)
{
    int folder = state->fd;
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

static bool is_locked(int folder)
{
    OWNED_FD int lock = openat(folder, LOCK, O_RDONLY | O_CLOEXEC);
    return lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) < 0;
}

int state_folder_connect(const char *state_folder, struct error *error)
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

/* Who logged in, which survives su and sudo. The kernel gives 2^32 - 1 where nobody did. */
static int64_t login_uid_of(pid_t process)
{
    OWNED_MEMORY char *path = text_format("/proc/%d/loginuid", process);
    OWNED_BUFFER struct buffer text = {0};
    struct error error;
    int64_t uid;
    bool known = file_read(AT_FDCWD, path, 32, &text, &error) &&
                 number_parse(text.data, &uid, &error);
    return known && uid != UINT32_MAX ? uid : -1;
}

struct actor operator_of(uid_t uid, pid_t process)
{
    struct actor user = {.uid = uid, .login_uid = login_uid_of(process)};
    return actor_as(ACTOR_OPERATOR, user_label(uid).text, &user);
}
