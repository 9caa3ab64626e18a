#include "engine/workspace/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <search.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

enum {
    ARRIVALS = IN_CREATE | IN_MOVED_TO,
    REMOVALS = IN_DELETE | IN_MOVED_FROM,
    EDITS = IN_MODIFY | IN_ATTRIB,
};

/* File systems that others can change without this kernel knowing. */
static const uint32_t shared_file_systems[] = {
    NFS_SUPER_MAGIC,
    SMB_SUPER_MAGIC,
    V9FS_MAGIC,
    AFS_SUPER_MAGIC,
    AFS_FS_MAGIC,
    OCFS2_SUPER_MAGIC,
    0xff534d42 /* CIFS */,
    0xfe534d42 /* SMB2 */,
    0x65735546 /* FUSE */,
    0x00c36400 /* Ceph */,
    0x0bd00bd0 /* Lustre */,
    0x47504653 /* GPFS */,
    0x19830326 /* BeeGFS */,
    0x01161970 /* GFS2 */,
    0x786f4256 /* VirtualBox */,
    0x6a656a63 /* Docker Desktop */,
};

struct watched {
    int number; /* inotify's watch descriptor */
    enum zone zone;
    char *path;
};

struct watcher {
    int top;
    int inotify;
    int mounts;
    void *folders; /* a tsearch tree of struct watched */
    dev_t local_device;
};

static int by_number(const void *left, const void *right)
{
    return ((const struct watched *)left)->number - ((const struct watched *)right)->number;
}

static void watched_free(void *watched)
{
    free(((struct watched *)watched)->path);
    free(watched);
}

static struct watched *find(const struct watcher *watcher, int number)
{
    struct watched **found = tfind(&(struct watched){number}, &watcher->folders, by_number);
    return found ? *found : NULL;
}

struct watcher *watcher_new(int top, struct error *error)
{
    OWNED_FD int mounts = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
    int inotify = mounts < 0 ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (inotify < 0) {
        error_format_errno(error, "cannot start inotify (see fs.inotify.max_user_instances)");
        return NULL;
    }
    struct watcher *watcher = NEW(struct watcher);
    *watcher = (struct watcher){top, inotify, take_fd(&mounts)};
    return watcher;
}

void watcher_free(struct watcher *watcher)
{
    if (!watcher)
        return;
    tdestroy(watcher->folders, watched_free);
    fd_close(&watcher->inotify);
    fd_close(&watcher->mounts);
    free(watcher);
}

int watcher_descriptor(const struct watcher *watcher)
{
    return watcher->inotify;
}

static bool is_local(struct watcher *watcher, const char *path, dev_t device)
{
    struct statfs status;
    if (device == watcher->local_device || statfs(path, &status) < 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(shared_file_systems); i++) {
        if ((uint32_t)status.f_type == shared_file_systems[i])
            return false;
    }
    watcher->local_device = device;
    return true;
}

/* inotify gives one watch to a folder that is mounted in two places. */
static bool has_two_paths(const struct watcher *watcher, const struct watched *known,
                          const struct tree_node *folder)
{
    struct error ignored;
    OWNED_PLACE(other);
    if (text_equal(known->path, folder->path))
        return false;
    return !*known->path ||
           (place_find(watcher->top, known->path, &other, &ignored) &&
            fingerprint_inode(&other.status) == fingerprint_inode(&folder->status));
}

bool watcher_add(struct watcher *watcher, const struct tree_node *folder, enum zone zone,
                 struct error *error)
{
    OWNED_MEMORY char *path = text_format("/proc/self/fd/%d/%s", folder->folder, folder->name);
    if (!is_local(watcher, path, folder->status.st_dev))
        return error_set(error, "./%s is on a file system that others share", folder->path);
    int number = inotify_add_watch(watcher->inotify, path,
                                   ARRIVALS | REMOVALS | EDITS | IN_ONLYDIR | IN_DONT_FOLLOW |
                                       IN_EXCL_UNLINK);
    if (number < 0 && errno == ENOSPC)
        return error_set(error, "it has more folders than fs.inotify.max_user_watches allows");
    if (number < 0)
        return tree_is_absent(errno) || error_system(error, "cannot watch ./%s", folder->path);
    struct watched *watched = find(watcher, number);
    if (watched && has_two_paths(watcher, watched, folder))
        return error_set(error, "./%s is mounted twice in it", folder->path);
    if (!watched) {
        watched = NEW(struct watched);
        watched->number = number;
        must_exist(tsearch(watched, &watcher->folders, by_number));
    }
    watched->zone = zone;
    text_replace(&watched->path, folder->path);
    return true;
}

struct departure {
    const char *path;
    struct {
        int *items;
        size_t count;
    } numbers;
};

static void note_departed(const void *node, VISIT visit, void *context)
{
    const struct watched *watched = *(struct watched *const *)node;
    struct departure *departure = context;
    if ((visit == postorder || visit == leaf) && path_within(departure->path, watched->path))
        *list_add(&departure->numbers) = watched->number;
}

static void forget(struct watcher *watcher, struct watched *watched)
{
    tdelete(watched, &watcher->folders, by_number);
    watched_free(watched);
}

/* Watches follow a folder that is moved, perhaps out of the workspace. */
static void forget_tree(struct watcher *watcher, const char *path)
{
    struct departure departure = {path};
    twalk_r(watcher->folders, note_departed, &departure);
    list_each (number, &departure.numbers) {
        inotify_rm_watch(watcher->inotify, *number);
        forget(watcher, find(watcher, *number));
    }
    free(departure.numbers.items);
}

static void deliver(struct watcher *watcher, const struct inotify_event *raw,
                    event_handler *handler, void *context)
{
    struct watched *watched = find(watcher, raw->wd);
    if (watched && raw->mask & IN_IGNORED)
        forget(watcher, watched);
    if (!watched || raw->len == 0 || raw->mask & IN_IGNORED ||
        text_starts(raw->name, STAGED_PREFIX))
        return;
    OWNED_MEMORY char *path = path_join(watched->path, raw->name);
    struct file_event event = {path, watched->zone, TRACE_EDITED, raw->mask & IN_ISDIR};
    if (raw->mask & (ARRIVALS | REMOVALS))
        event.trace = raw->mask & ARRIVALS ? TRACE_ARRIVED : TRACE_REMOVED;
    if (event.is_folder && raw->mask & IN_MOVED_FROM)
        forget_tree(watcher, path);
    handler(context, &event);
}

/* Reads no more than was waiting at the start, so that a busy writer cannot keep us here. */
bool watcher_drain(struct watcher *watcher, event_handler *handler, void *context)
{
    int waiting = 0;
    bool complete = ioctl(watcher->inotify, FIONREAD, &waiting) == 0;
    OWNED_MEMORY char *events = must_allocate(waiting, 1);
    ssize_t size = waiting ? read(watcher->inotify, events, waiting) : 0;
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *raw = (const void *)(events + at);
        complete = complete && !(raw->mask & (IN_Q_OVERFLOW | IN_UNMOUNT));
        deliver(watcher, raw, handler, context);
        at += (ssize_t)(sizeof(*raw) + raw->len);
    }
    return complete && size >= 0;
}

bool watcher_saw_mount(struct watcher *watcher)
{
    return poll(&(struct pollfd){watcher->mounts, POLLPRI}, 1, 0) != 0;
}
