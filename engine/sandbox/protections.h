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

enum place_kind {
    PLACE_FOLDER,  /* empty, but for the places below it */
    PLACE_LINK,    /* a symlink to the source */
    PLACE_COPY,    /* of a host file */
    PLACE_TEXT,    /* a generated file; the source is its text */
    PLACE_PROGRAM, /* the same, executable */
    PLACE_BIND,    /* a host file or folder, read-only */
    PLACE_SYSTEM,  /* a host folder, read-only, with its sockets and pipes cut off */
    PLACE_OVERLAY, /* the same, and the script may read what the operator may */
    PLACE_DEVICE,
    PLACE_PRIVATE, /* writable, and thrown away with the sandbox */
    PLACE_FRESH,   /* a new kernel file system; the source is its type */
};

extern const char *const place_kind_names[];

/* One row of the mount plan. */
struct place {
    enum place_kind kind;
    char *path;
    char *source;
};

struct places {
    struct place *items;
    size_t count;
};

/* What a sandbox says of itself. */
struct facts {
    bool other_uid;
    bool cgroup;
    bool overlay;
    bool upper_in_memory;
    bool idmap;
    bool shield;
    bool listener;
    struct places places;
};

struct protections protections_of(const struct facts *facts);

/* Both take a runner from sandbox_open, and tell what its trial sandbox had. */
struct protections sandbox_protections(const struct runner *runner);
const struct places *sandbox_places(const struct runner *runner);
