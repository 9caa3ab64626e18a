#include "engine/workspace/concurrent_edits.h"

#include <time.h>

/* File times lag the clock by up to a tick. */
enum { TICK_NANOSECONDS = 20 * 1000 * 1000 };

void concurrent_edits_add(struct concurrent_edits *edits, uint64_t path_fingerprint,
                          enum edit_kind kind)
{
    *u64_map_place(&edits->marks, path_fingerprint) |= kind;
}

void concurrent_edits_add_differences(struct concurrent_edits *edits, const struct u64_map *before,
                                      const struct u64_map *after)
{
    list_each (slot, before) {
        if (slot->value && !u64_map_get(after, slot->key))
            concurrent_edits_add(edits, slot->key, EDIT_REMOVED);
    }
    list_each (slot, after) {
        if (slot->value && u64_map_get(before, slot->key) != slot->value)
            concurrent_edits_add(edits, slot->key, EDIT_MODIFIED);
    }
}

static bool is_marked(const struct concurrent_edits *edits, const char *path, bool exists)
{
    uint64_t inherited = exists ? EDIT_ARRIVED | EDIT_REMOVED : EDIT_REMOVED;
    uint64_t fingerprint = 0;
    for (const char *at = path; *at; at++) {
        if (*at == '/' && u64_map_get(&edits->marks, fingerprint) & inherited)
            return true;
        fingerprint = fingerprint_add(fingerprint, (unsigned char)*at);
    }
    return u64_map_get(&edits->marks, fingerprint) != 0;
}

static double nanoseconds_between(struct timespec from, struct timespec to)
{
    return (double)(to.tv_sec - from.tv_sec) * 1e9 + (double)(to.tv_nsec - from.tv_nsec);
}

/* A time in the future comes from a clock that was set back, not from this run. */
static bool changed_meanwhile(const struct concurrent_edits *edits, const struct stat *status)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double margin = edits->incomplete ? TICK_NANOSECONDS : 0;
    return nanoseconds_between(edits->began, status->st_ctim) > -margin &&
           nanoseconds_between(status->st_ctim, now) >= 0;
}

/* Times catch what gives no event: a write through a mapping, or through a link from outside. */
bool concurrent_edits_touch(const struct concurrent_edits *edits, const struct tree_node *node)
{
    mode_t mode = node->status.st_mode;
    struct stat folder;
    if (is_marked(edits, node->path, mode != 0))
        return true;
    if (mode && !S_ISDIR(mode) && (edits->local_clock || edits->incomplete) &&
        changed_meanwhile(edits, &node->status))
        return true;
    return edits->incomplete && !mode && fstat(node->folder, &folder) == 0 &&
           changed_meanwhile(edits, &folder);
}
