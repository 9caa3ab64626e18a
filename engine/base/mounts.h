/* The mount table, and the other paths at which bind mounts show a file or a folder. */
#pragma once

#include <stdint.h>

#include "engine/base/error.h"
#include "engine/base/text.h"

struct mount {
    uint64_t id;
    char *device; /* names the file system */
    char *root;   /* the part of it that is shown */
    char *point;
    bool is_read_only; /* the file system itself, wherever it is mounted */
};

struct mounts {
    struct mount *items;
    size_t count;
};

#define OWNED_MOUNTS OWNED(mounts_free)

bool mounts_read(struct mounts *mounts, struct error *error);
/* The same through an open /proc/self, for a process that has left that /proc behind. */
bool mounts_read_at(int self, struct mounts *mounts, struct error *error);
void mounts_free(struct mounts *mounts);
/* Is anything mounted strictly below this folder? */
bool mounts_any_below(const struct mounts *mounts, const char *folder);

/* Opens a descriptor for mounts_changed. */
int mounts_watch(void);
/* Has anything been mounted or unmounted since the last call? */
bool mounts_changed(int watch);

/* Two paths of one file or folder. */
struct alias {
    char *path;
    char *original;
    bool is_origin; /* of a mount inside what was asked about, and no mount itself */
};

struct aliases {
    struct alias *items;
    size_t count;
};

#define OWNED_ALIASES OWNED(aliases_free)

/* Adds each other path of a real path, which need not exist yet, and of any part of it. */
void aliases_find(const struct mounts *mounts, const char *path, struct aliases *aliases);
/* The same, but adds only the other paths. */
void aliases_add_paths(const struct mounts *mounts, const char *path, struct strings *paths);
void aliases_free(struct aliases *aliases);
