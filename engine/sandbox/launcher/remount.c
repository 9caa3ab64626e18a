/* Scripts may be changing the draft meanwhile, so no path in it is followed through a link. */
#include "engine/sandbox/launcher/remount.h"

#include <fcntl.h>
#include <sched.h>

#include "engine/base/file.h"
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/launcher/mount_apply.h"
#include "engine/sandbox/overlay.h"
#include "engine/sandbox/session.h"

struct remount {
    struct session_overlays request;
    struct new_root root; /* only for its room to prepare mounts in */
    int workspace;
    int state;
    struct layers trees; /* a detached mount for each overlay */
    int pins;            /* how many */
};

static int open_below(int top, const char *path, struct error *error)
{
    int found = kernel_open_path(top, *path ? path : ".", RESOLVE_NO_SYMLINKS);
    if (found < 0)
        error_format_errno(error, "cannot open %s", path);
    return found;
}

/* Takes the folder. Under root, what its owner has in it becomes the script's. */
static int as_scripts(struct remount *remount, int folder)
{
    int idmapped = mount_apply_idmap(&remount->root, folder);
    if (idmapped < 0)
        return folder;
    close(folder);
    return idmapped;
}

/* The upper layer and the work folder must be reached through one mount. */
static bool open_host(struct remount *remount, struct error *error)
{
    const struct session_overlays *request = &remount->request;
    struct stat status;
    remount->workspace = open(request->workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (remount->workspace < 0)
        return error_system(error, "cannot open %s", request->workspace);
    remount->state = open(request->state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (remount->state < 0 || fstat(remount->state, &status) < 0)
        return error_system(error, "cannot open %s", request->state);
    if (!remount->root.identity->is_root)
        return true;
    OWNED_FD int state = take_fd(&remount->state);
    OWNED_FD int room = mount_apply_tmpfs(&remount->root, error);
    OWNED_FD int point = room < 0 ? -1 : folder_ensure(room, "state", 0700, error);
    return point >= 0 &&
           mount_idmapped(state, point, identity_idmap(remount->root.identity, &status), 0,
                          error) &&
           (remount->state = open_below(room, "state", error)) >= 0;
}

static int make_mask(struct remount *remount, const struct overlay_mount *overlay, int room,
                     int lower, struct error *error)
{
    OWNED_FD int mask = folder_ensure(room, "mask", 0755, error);
    list_each (path, &remount->request.hidden) {
        const char *below = path_below(overlay->path, *path);
        if (path_below(*path, overlay->path)) {
            error_format(error, "it is hidden");
            return -1;
        }
        if (mask < 0 || (below && !layer_hide(mask, &(struct layers){&lower, 1}, below, error)))
            return -1;
    }
    return take_fd(&mask);
}

/* A file is taken from an overlay of its folder, of which nothing else is ever attached. */
static bool make_tree(struct remount *remount, const struct overlay_mount *overlay,
                      struct error *error)
{
    OWNED_MEMORY char *folder = overlay->is_file ? path_parent(overlay->path)
                                                 : text_copy(overlay->path);
    OWNED_MEMORY char *work_path = text_format("%s/%zu", remount->request.work,
                                               remount->trees.count);
    OWNED_FD int lower = as_scripts(remount, open_below(remount->workspace, folder, error));
    OWNED_FD int upper = lower < 0 ? -1 : open_below(remount->state, overlay->upper, error);
    OWNED_FD int work = upper < 0 ? -1 : folder_ensure(remount->state, work_path, 0700, error);
    OWNED_FD int room = work < 0 ? -1 : mount_apply_tmpfs(&remount->root, error);
    OWNED_FD int mask = room < 0 ? -1 : make_mask(remount, overlay, room, lower, error);
    OWNED_FD int point = mask < 0 ? -1 : folder_ensure(room, "merged", 0755, error);
    OWNED_MEMORY char *options = text_format(
        "userxattr,volatile,upperdir=%s,workdir=%s,lowerdir=%s:%s", fd_path(upper).text,
        fd_path(work).text, fd_path(mask).text, fd_path(lower).text);
    if (point < 0 || !mount_new("overlay", fd_path(point).text, MS_NODEV, options, error))
        return false;
    OWNED_MEMORY char *shown = overlay->is_file ? path_join("merged", path_name(overlay->path))
                                                : text_copy("merged");
    OWNED_FD int top = open_below(room, shown, error);
    return top >= 0 && (*list_add(&remount->trees) = mount_clone_alone(top, error)) >= 0;
}

static bool bind_alone(int source, int target, struct error *error)
{
    OWNED_FD int tree = mount_clone_alone(source, error);
    return tree >= 0 && mount_attach(tree, target, error);
}

/*
 * Renaming a folder above an overlay would carry off its upper layer alone, and all the rest would
 * seem deleted. The kernel refuses to rename what is a mount point under any name. So each such
 * folder becomes one in a second bind, where it does not make its neighbours another file system.
 */
static bool pin_folders_above(struct remount *remount, int pins, const char *path,
                              struct error *error)
{
    OWNED_MEMORY char *folder = path_parent(path);
    OWNED_MEMORY char *above = path_parent(folder);
    OWNED_FD int parent = *above ? open_below(AT_FDCWD, above, error) : -1;
    if (parent < 0 || mount_id(parent, "") != mount_id(parent, path_name(folder)))
        return parent >= 0 || !*above;
    OWNED_MEMORY char *name = text_format("%d", remount->pins++);
    OWNED_MEMORY char *second_name = path_join(name, path_name(folder));
    OWNED_FD int point = folder_ensure(pins, name, 0700, error);
    if (point < 0 || !bind_alone(parent, point, error))
        return false;
    OWNED_FD int pinned = open_below(pins, second_name, error);
    return pinned >= 0 && bind_alone(pinned, pinned, error) &&
           pin_folders_above(remount, pins, folder, error);
}

static void detach(const char *path)
{
    struct error ignored;
    OWNED_MEMORY char *above = path_parent(path);
    OWNED_FD int parent = open_below(AT_FDCWD, above, &ignored);
    mount_detach_all(parent, path_name(path));
}

static bool attach(struct remount *remount, int pins, const char *path, int tree,
                   struct error *error)
{
    if (!pin_folders_above(remount, pins, path, error))
        return false;
    OWNED_FD int target = open_below(AT_FDCWD, path, error);
    return target >= 0 && mount_attach(tree, target, error);
}

static bool attach_all(struct remount *remount, bool replaces, struct error *error)
{
    const struct session_overlays *request = &remount->request;
    list_each (removed, &request->removed) {
        OWNED_MEMORY char *path = path_join(request->workspace, *removed);
        detach(path);
    }
    detach(SANDBOX_PINS);
    OWNED_FD int pins = mount_new("tmpfs", SANDBOX_PINS, MS_NODEV, "mode=0", error)
                            ? open_below(AT_FDCWD, SANDBOX_PINS, error)
                            : -1;
    for (size_t i = 0; pins >= 0 && i < request->mounts.count; i++) {
        OWNED_MEMORY char *path = path_join(request->workspace, request->mounts.items[i].path);
        if (replaces)
            detach(path);
        if (!attach(remount, pins, path, remount->trees.items[i], error))
            return error_wrap(error, "%s", request->mounts.items[i].path);
    }
    return pins >= 0 && mount_restrict(SANDBOX_PINS, MOUNT_HARMLESS, error);
}

static bool remount_all(struct remount *remount, const struct message *request, struct error *error)
{
    struct session_notice stacked = {0};
    OWNED_MESSAGE struct message init;
    if (!message_receive(request->fds[0], SIZE_MAX, &init, error) ||
        !message_read(&init, &session_notice_schema, &stacked, error) ||
        !message_read(request, &session_overlays_schema, &remount->request, error) ||
        !identity_assume(remount->root.identity, error) || !open_host(remount, error))
        return false;
    list_each (overlay, &remount->request.mounts) {
        if (!make_tree(remount, overlay, error))
            return error_wrap(error, "%s", overlay->path);
    }
    return (setns(init.fds[0], CLONE_NEWNS) == 0 ||
            error_system(error, "cannot enter the session")) &&
           attach_all(remount, stacked.number == 0, error);
}

void remount_main(const struct identity *identity, const struct message *message)
{
    struct remount remount = {.root.identity = identity};
    struct error error = {0};
    if (!remount_all(&remount, message, &error) ||
        !message_send(message->fds[0], MESSAGE_READY, NULL, NULL, NULL, &error))
        message_send_failure(message->fds[0], &error);
    _exit(0);
}
