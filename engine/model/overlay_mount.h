/* A part of the workspace that is too large to copy, and that a session sees through an overlay. */
#pragma once

#include "engine/base/schema.h"

struct overlay_mount {
    char *path; /* in the workspace */
    char *
        upper; /* in the state folder: where writes go; for a file, the folder that gets its copy */
    bool is_file;
};

struct overlay_mounts {
    struct overlay_mount *items;
    size_t count;
};

extern const struct schema overlay_mount_schema;
