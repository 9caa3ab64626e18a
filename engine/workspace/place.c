#include "engine/workspace/place.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "engine/base/file.h"

bool place_find(int top, const char *path, struct tree_node *place, struct error *error)
{
    place_close(place);
    *place = (struct tree_node){.folder = -1, .name = path_name(path), .path = path};
    if (top < 0)
        return true;
    place->folder = tree_open_parent(top, path, false, &place->name, error);
    if (place->folder < 0)
        return tree_is_absent(error->number);
    return fstatat(place->folder, place->name, &place->status, AT_SYMLINK_NOFOLLOW) == 0 ||
           errno == ENOENT || error_system(error, "cannot examine %s", path);
}

void place_close(struct tree_node *place)
{
    fd_close(&place->folder);
}

int place_open(const struct tree_node *place)
{
    int kind = tree_node_type(place) == FILE_FOLDER ? O_DIRECTORY : O_NONBLOCK | O_NOCTTY;
    return openat(place->folder, place->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC | kind);
}

char *place_target(const struct tree_node *place)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(place->folder, place->name, target, sizeof(target));
    return size < 0 ? NULL : text_slice(target, size);
}

/* On an overlay, a folder is made anew when it is first written to. */
int64_t place_birth(int folder)
{
    struct statfs disk;
    struct statx status;
    if (fstatfs(folder, &disk) < 0 || disk.f_type == OVERLAYFS_SUPER_MAGIC ||
        statx(folder, "", AT_EMPTY_PATH, STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return 0;
    return (int64_t)((uint64_t)status.stx_btime.tv_sec * 1000000000 + status.stx_btime.tv_nsec);
}

bool place_allows(const struct tree_node *place, int wanted)
{
    return faccessat(place->folder, place->name, wanted, 0) == 0 || errno != EACCES;
}
