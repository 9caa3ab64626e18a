#include "engine/workspace/concurrent_edits.h"

#include <time.h>

/* File times lag the clock by up to a tick. */
enum { TICK_NANOSECONDS = 20 * 1000 * 1000 };

struct traces *traces_new(bool local_clock)
{
    struct traces *traces = NEW(struct traces);
    traces->local_clock = local_clock;
    clock_gettime(CLOCK_REALTIME, &traces->began);
    return traces;
}

void traces_free(struct traces *traces)
{
    u64_map_free(&traces->marks);
    free(traces);
}

void traces_add(struct traces *traces, uint64_t path_fingerprint, enum trace trace)
{
    u64_map_set(&traces->marks, path_fingerprint,
                u64_map_get(&traces->marks, path_fingerprint) | trace);
}

void traces_add_differences(struct traces *traces, const struct u64_map *before,
                            const struct u64_map *after)
{
    list_each (slot, before) {
        if (slot->value && !u64_map_get(after, slot->key))
            traces_add(traces, slot->key, TRACE_REMOVED);
    }
    list_each (slot, after) {
        if (slot->value && u64_map_get(before, slot->key) != slot->value)
            traces_add(traces, slot->key, TRACE_EDITED);
    }
}

static bool is_marked(const struct traces *traces, const char *path, bool exists)
{
    uint64_t inherited = exists ? TRACE_ARRIVED | TRACE_REMOVED : TRACE_REMOVED;
    uint64_t fingerprint = 0;
    for (const char *at = path; *at; at++) {
        if (*at == '/' && u64_map_get(&traces->marks, fingerprint) & inherited)
            return true;
        fingerprint = fingerprint_add(fingerprint, (unsigned char)*at);
    }
    return u64_map_get(&traces->marks, fingerprint) != 0;
}

static double nanoseconds_between(struct timespec from, struct timespec to)
{
    return (double)(to.tv_sec - from.tv_sec) * 1e9 + (double)(to.tv_nsec - from.tv_nsec);
}

/* A time in the future comes from a clock that was set back, not from this visit. */
static bool changed_meanwhile(const struct traces *traces, const struct stat *status)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double margin = traces->incomplete ? TICK_NANOSECONDS : 0;
    return nanoseconds_between(traces->began, status->st_ctim) > -margin &&
           nanoseconds_between(status->st_ctim, now) >= 0;
}

/* Times catch what gives no event: a write through a mapping, or through a link from outside. */
bool traces_disturb(const struct traces *traces, const struct tree_node *place)
{
    mode_t mode = place->status.st_mode;
    struct stat folder;
    if (is_marked(traces, place->path, mode != 0))
        return true;
    if (mode && !S_ISDIR(mode) && (traces->local_clock || traces->incomplete) &&
        changed_meanwhile(traces, &place->status))
        return true;
    return traces->incomplete && !mode && fstat(place->folder, &folder) == 0 &&
           changed_meanwhile(traces, &folder);
}
