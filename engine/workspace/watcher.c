#include "engine/workspace/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "engine/base/map.h"
#include "engine/base/mounts.h"
#include "engine/base/path.h"
#include "engine/workspace/node.h"

enum {
    ARRIVALS = IN_CREATE | IN_MOVED_TO,
    REMOVALS = IN_DELETE | IN_MOVED_FROM,
    EDITS = IN_MODIFY | IN_ATTRIB,
    EVENTS = ARRIVALS | REMOVALS | EDITS | IN_CLOSE_WRITE,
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
    enum secret_zone zone;
    char *path;
};

struct watcher {
    int top;
    int inotify;
    int mounts;
    struct map folders; /* struct watched, by number */
    dev_t local_device;
    struct buffer events; /* as fetched */
    size_t delivered;     /* bytes of them */
    struct {
        int *items;
        size_t count;
    } departed; /* watches that are yet to be removed */
};

static void watched_free(void *watched, UNUSED void *context)
{
    free(((struct watched *)watched)->path);
    free(watched);
}

static struct watched *find(const struct watcher *watcher, int number)
{
    return map_get_bytes(&watcher->folders, &number, sizeof(number));
}

struct watcher *watcher_new(int top, struct error *error)
{
    OWNED_FD int mounts = mounts_watch();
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
    map_each(&watcher->folders, watched_free, NULL);
    map_free(&watcher->folders);
    buffer_free(&watcher->events);
    free(watcher->departed.items);
    fd_close(&watcher->inotify);
    fd_close(&watcher->mounts);
    free(watcher);
}

int watcher_descriptor(const struct watcher *watcher)
{
    return watcher->inotify;
}

bool watcher_is_shared(const char *path)
{
    struct statfs status;
    if (statfs(path, &status) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(shared_file_systems); i++) {
        if ((uint32_t)status.f_type == shared_file_systems[i])
            return true;
    }
    return false;
}

static bool is_local(struct watcher *watcher, const char *path, dev_t device)
{
    if (device != watcher->local_device && watcher_is_shared(path))
        return false;
    watcher->local_device = device;
    return true;
}

/* inotify gives one watch to a folder that is mounted in two places. */
static bool has_two_paths(const struct watcher *watcher, const struct watched *known,
                          const struct tree_node *folder)
{
    struct error ignored;
    OWNED_NODE(other);
    if (text_equal(known->path, folder->path))
        return false;
    return !*known->path ||
           (node_find(watcher->top, known->path, &other, &ignored) &&
            fingerprint_inode(&other.status) == fingerprint_inode(&folder->status));
}

bool watcher_add(struct watcher *watcher, const struct tree_node *folder, enum secret_zone zone,
                 struct error *error)
{
    OWNED_MEMORY char *path = text_format("/proc/self/fd/%d/%s", folder->folder, folder->name);
    if (!is_local(watcher, path, folder->status.st_dev))
        return error_set(error, "./%s is on a file system that others share", folder->path);
    int number = inotify_add_watch(watcher->inotify, path,
                                   EVENTS | IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK);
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
        map_set_bytes(&watcher->folders, &number, sizeof(number), watched);
    }
    watched->zone = zone;
    text_replace(&watched->path, folder->path);
    return true;
}

struct departure {
    struct watcher *watcher;
    const char *path;
};

static void note_departed(void *value, void *context)
{
    const struct watched *watched = value;
    struct departure *departure = context;
    if (path_below(departure->path, watched->path))
        *list_add(&departure->watcher->departed) = watched->number;
}

static void forget(struct watcher *watcher, struct watched *watched)
{
    map_set_bytes(&watcher->folders, &watched->number, sizeof(watched->number), NULL);
    watched_free(watched, NULL);
}

static enum content_event content_event_of(uint32_t mask)
{
    return mask & IN_CREATE        ? CONTENT_CREATED
           : mask & IN_CLOSE_WRITE ? CONTENT_CLOSED
           : mask & IN_MODIFY      ? CONTENT_WRITTEN
           : mask & IN_MOVED_TO    ? CONTENT_MOVED_IN
                                   : CONTENT_UNCHANGED;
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
    struct file_event event = {path, watched->zone, EDIT_MODIFIED, raw->mask & IN_ISDIR,
                               content_event_of(raw->mask)};
    if (raw->mask & (ARRIVALS | REMOVALS))
        event.kind = raw->mask & ARRIVALS ? EDIT_ARRIVED : EDIT_REMOVED;
    /* Watches follow a folder that is moved, perhaps out of the workspace. */
    if (event.is_folder && raw->mask & IN_MOVED_FROM)
        map_each(&watcher->folders, note_departed, &(struct departure){watcher, path});
    handler(context, &event);
}

static const struct inotify_event *next_event(const struct watcher *watcher, size_t *at)
{
    const struct inotify_event *raw = (const void *)(watcher->events.data + *at);
    *at += sizeof(*raw) + raw->len;
    return raw;
}

/* Reads no more than was waiting at the start, so that a busy writer cannot keep us here. */
bool watcher_fetch(struct watcher *watcher)
{
    int waiting = 0;
    bool complete = ioctl(watcher->inotify, FIONREAD, &waiting) == 0;
    buffer_free(&watcher->events);
    buffer_resize(&watcher->events, waiting);
    ssize_t size = waiting ? read(watcher->inotify, watcher->events.data, waiting) : 0;
    buffer_resize(&watcher->events, size > 0 ? size : 0);
    watcher->delivered = 0;
    for (size_t at = 0; complete && at < watcher->events.size;)
        complete = !(next_event(watcher, &at)->mask & (IN_Q_OVERFLOW | IN_UNMOUNT));
    return complete && size >= 0;
}

bool watcher_step(struct watcher *watcher, event_handler *handler, void *context)
{
    if (watcher->departed.count > 0) {
        int number = watcher->departed.items[--watcher->departed.count];
        inotify_rm_watch(watcher->inotify, number);
        forget(watcher, find(watcher, number));
        return true;
    }
    if (watcher->delivered == watcher->events.size)
        return false;
    deliver(watcher, next_event(watcher, &watcher->delivered), handler, context);
    return true;
}

bool watcher_saw_mount(struct watcher *watcher)
{
    return mounts_changed(watcher->mounts);
}
