/*
 * What a session may write to its folders on disk: all but a margin of what is free, and with a
 * limit, no more than that in files that have changed since it opened.
 */
#pragma once

#include <time.h>

#include "engine/sandbox/session.h"

enum { GUARDED_FOLDERS = 3 };

struct disk_guard {
    int folders[GUARDED_FOLDERS];
    int64_t limit; /* or 0 */
    struct timespec since;
    int64_t margin;
    int64_t free;    /* at the last look */
    int64_t floor;   /* the margin, or less if it was eaten into before */
    int64_t ceiling; /* the limit, or more if it was passed before */
    int64_t counted; /* by the last walk */
    int64_t growth;  /* since then, at most */
    int64_t elsewhere;
};

enum disk_state {
    DISK_FINE,
    DISK_OVER_LIMIT,
    DISK_IN_MARGIN, /* though that may be another program's doing */
    DISK_NEARLY_FULL,
};

/* In the sandbox. */
bool disk_guard_open(struct disk_guard *guard, const struct session_spec *spec,
                     struct error *error);
/*
 * `elsewhere` counts towards the limit and is in no folder; `written` is what processes say they
 * wrote since the last look. An excess is told once, so that a later command can clear up.
 */
enum disk_state disk_guard_look(struct disk_guard *guard, int64_t elsewhere, int64_t written);
/* Call when no process has run since the last look. */
void disk_guard_resume(struct disk_guard *guard);
/* After a command: if the limit was passed, finds out whether it has cleared up. */
void disk_guard_recount(struct disk_guard *guard);
/* How much may yet be written, by the last look. */
int64_t disk_guard_room(const struct disk_guard *guard);
/* Would a file in this place, grown by so much, take the disk into its margin? */
bool disk_guard_refuses(const struct disk_guard *guard, int file, int64_t growth);
