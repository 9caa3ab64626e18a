/* A change: one path that a run added, modified, deleted or renamed. */
#pragma once

#include "engine/base/schema.h"
#include "engine/base/tree.h"

enum change_kind { CHANGE_ADDED, CHANGE_MODIFIED, CHANGE_DELETED, CHANGE_RENAMED };

extern const char *const change_kind_names[];
extern const char *const file_type_names[];

/* What stands at a path. */
struct file_state {
    enum file_type type;
    int64_t mode; /* permission bits */
    int64_t size;
    char *sha256; /* of a regular file */
    char *target; /* of a symlink */
    bool binary;
};

struct change {
    char *path; /* relative to the run's folder */
    enum change_kind kind;
    char *from; /* the old path of a renamed file */
    struct file_state before;
    struct file_state after;
    char *warning;          /* why a person must look, even when changes are kept without asking */
    char *skipped;          /* why it is never applied */
    bool routine;           /* a set of only such changes is kept without a look */
    char *group;            /* changes with the same title are one row, kept or left together */
    struct strings made_by; /* in a draft: the commands that wrote to it, the latest last */
};

struct changes {
    struct change *items;
    size_t count;
};

extern const struct schema file_state_schema;
extern const struct schema change_schema;
