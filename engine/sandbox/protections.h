/* What the sandboxes of an open runner have on this machine, in words for a person. */
#pragma once

#include "engine/sandbox/runner.h"

enum strength {
    STRENGTH_FULL,    /* the kernel enforces it, or it works as designed */
    STRENGTH_REDUCED, /* it holds, but is polled or slower */
    STRENGTH_MISSING,
};

struct protection {
    const char *name;
    enum strength strength;
    const char *detail;
    const char *cure; /* NULL at full strength */
};

struct protections {
    struct protection *items; /* the caller frees this; the texts are constant */
    size_t count;
};

enum mount_kind {
    MOUNT_FOLDER,  /* empty, but for the entries below it */
    MOUNT_LINK,    /* a symlink to the source */
    MOUNT_COPY,    /* of a host file */
    MOUNT_TEXT,    /* a generated file; the source is its text */
    MOUNT_PROGRAM, /* the same, executable */
    MOUNT_BIND,    /* a host file or folder, read-only */
    MOUNT_SYSTEM,  /* a host folder, read-only, with its sockets and pipes cut off */
    MOUNT_OVERLAY, /* the same, and the script may read what the operator may */
    MOUNT_DEVICE,
    MOUNT_PRIVATE, /* writable, and thrown away with the sandbox */
    MOUNT_FRESH,   /* a new kernel file system; the source is its type */
};

extern const char *const mount_kind_names[];

/* One row of the mount plan. */
struct mount_entry {
    enum mount_kind kind;
    char *path;
    char *source;
};

struct mount_entries {
    struct mount_entry *items;
    size_t count;
};

/* What a sandbox says of itself. */
struct sandbox_features {
    bool other_uid;
    bool cgroup;
    bool overlay;
    bool upper_in_memory;
    bool idmap;
    bool traced;
    bool listener;
    struct mount_entries mounts;
};

struct protections protections_of(const struct sandbox_features *features);

/* What the trial sandbox of a runner from local_runner_open had. */
const struct sandbox_features *local_runner_features(const struct runner *runner);
