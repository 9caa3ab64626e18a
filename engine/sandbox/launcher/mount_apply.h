/*
 * Puts a sandbox's new root together from the mount plan, in a mount namespace that still has the
 * host. The launcher makes the shared part once. Each init gets a copy with its mount namespace,
 * adds its own part, and leaves the host behind with pivot_root.
 */
#pragma once

#include "engine/sandbox/launcher/mount_plan.h"

/* The staging tmpfs covers a host folder that is always there and that no sandbox needs. */
#define STAGING "/dev/pts"
#define STAGING_ROOT STAGING "/root"

struct new_root {
    const struct identity *identity;
    int fd;
    int store;        /* one tmpfs, of the size of the disk limit, behind all that is writable */
    int attached;     /* how many folders lie ready for overlays */
    const char *home; /* a session's folders on the host, in place of the store's; or NULL */
    const char *tmp;
};

/* In the launcher, and in a session's init. Replaces any earlier root. */
bool mount_apply_shared(const struct mount_plan *mounts, struct error *error);
/* Can a tmpfs hold an overlay's changes, and can an overlay rest on an idmapped mount? */
bool mount_apply_tmpfs_has_xattrs(void);
bool mount_apply_can_idmap(const struct identity *identity);

/* In a child of the launcher, which it leaves in some other mount namespace than it was. */
bool mount_apply_addition(const struct identity *identity, const struct mount_entries *entries,
                          int namespace, struct error *error);

/* In a sandbox's init. */
bool mount_apply_own(struct new_root *root, const struct mount_plan *mounts, int64_t disk,
                     struct error *error);
/* Opens a mount point for a folder, making it where it is missing and following no link. */
int mount_apply_point(const struct new_root *root, const char *path, struct error *error);
/* Opens a new tmpfs that the disk limit does not cover. */
int mount_apply_tmpfs(struct new_root *root, struct error *error);
/* Binds a folder of the engine's user, so that the script owns it and writes straight into it. */
bool mount_apply_writable(struct new_root *root, const char *source, const char *path,
                          struct error *error);
/* Makes the script's /proc read-only, and opens one that is not. */
int mount_apply_proc(struct new_root *root, struct error *error);
/* Opens an idmapped mount of a host folder in which the script owns what the folder's owner does,
 * or -1. */
int mount_apply_idmap(struct new_root *root, int folder);
/* Makes the new root read-only, calls pivot_root and detaches the host. */
bool mount_apply_pivot(struct new_root *root, struct error *error);

/*
 * Joins a session's mount namespace for good. Its overlays of host folders then forget what they
 * have looked up and is not in use, so that they show what has been installed since.
 */
void mount_apply_refresh(int namespace);
