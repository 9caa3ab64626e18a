/*
 * The stage is where a sandbox's root is put together, in a mount namespace that still has the
 * host. The launcher sets it once; each sandbox gets a copy, finishes it and leaves the host
 * behind.
 */
#pragma once

#include "engine/sandbox/launcher/mount_plan.h"

/* The stage covers a host folder that is always there and that no sandbox needs. */
#define STAGE "/dev/pts"
#define STAGE_ROOT STAGE "/root"

struct stage {
    const struct identity *identity;
    int root;
    int store;    /* one tmpfs, of the size of the disk limit, behind all that is writable */
    int attached; /* how many folders lie ready for overlays */
};

/* In the launcher. Replaces any earlier stage. */
bool stage_set(const struct view *view, struct error *error);
/* Can a tmpfs hold an overlay's changes, and can an overlay rest on an idmapped mount? */
bool stage_tmpfs_has_xattrs(void);
bool stage_can_idmap(const struct identity *identity);

/* In a sandbox's init. */
bool stage_enter(struct stage *stage, const struct view *view, int64_t disk, struct error *error);
/* Opens a mount point for a folder, making it where it is missing and following no link. */
int stage_mount_point(const struct stage *stage, const char *path, struct error *error);
/* Opens a new tmpfs that the disk limit does not cover. */
int stage_new_tmpfs(struct stage *stage, struct error *error);
/* Opens a view of a host folder in which the script owns what the folder's owner does, or -1. */
int stage_adopt(struct stage *stage, int folder);
/* Makes the stage's root the root, read-only. */
bool stage_seal(struct stage *stage, struct error *error);

/* Can this open folder's file system hold an overlay's marks? */
bool folder_has_xattrs(int folder);
