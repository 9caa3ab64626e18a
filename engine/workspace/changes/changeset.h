/*
 * A change set as it is stored: one bundle with the contents of both sides, and last a manifest of
 * deltas in tree order. Every folder above a delta is a delta too.
 */
#pragma once

#include "engine/base/bundle/bundle.h"
#include "engine/workspace/changes/held.h"

enum { HELD_FORMAT = 2 }; /* format 1 is the same without shared runs */

#define CHANGESET_NAME "%s.changes" /* in the held folder, by id */
#define GIT_NAME ".git"

/* One side of a delta: all that it takes to make the file again. */
struct file_version {
    struct file_state state;
    int64_t seconds; /* of its modification time */
    int64_t nanoseconds;
    int64_t content; /* which entry of the bundle, from 1; 0 for none */
};

/* Bytes that both sides of a large file have, at these offsets. See blocks.h. */
struct shared_run {
    int64_t before;
    int64_t after;
    int64_t size;
};

struct shared_runs {
    struct shared_run *items;
    size_t count;
};

/* What happens at one path. A rename is a deletion and an addition that are partners. */
struct delta {
    char *path;
    struct file_version before;
    struct file_version after;
    int64_t owner; /* of what was there before */
    int64_t group;
    int64_t partner;   /* which delta, from 1; 0 for none */
    bool quiet;        /* no change: a folder on the way, or a file with only a new time */
    bool disturbed;    /* someone else changed it during the run */
    bool repository;   /* it comes from struct git_changes */
    bool git_object;   /* in a repository that was there before; an undo leaves it */
    int64_t git_index; /* for Git's index, the size of its hashes */
    char *skipped;
    struct shared_runs shared; /* the same in both partners */

    /* Not stored. */
    struct delta *parent; /* NULL at the top; set by deltas_link */
    const char *warning;
    const struct bundle_entry *written; /* what the run left here; NULL for a folder it implied */
    size_t cleared;                     /* the entries before this one no longer count below here */
    uint64_t fingerprint;               /* of the status of what was there before */
    int64_t disk_size;                  /* likewise */
    bool leads_repositories; /* the first that is `repository`, which stands for them all */
    bool routine;
    bool hidden;
    bool ignored;
    bool leads_to_scratch;
};

struct deltas {
    struct delta *items;
    size_t count;
};

/* What a path stands for in the deltas below it, where a repository lies outside the workspace. */
struct git_folder {
    char *path;
    char *folder;
};

struct git_folders {
    struct git_folder *items;
    size_t count;
};

struct changeset {
    int64_t format;
    char *workspace;
    int64_t workspace_birth; /* as from node_birth */
    struct git_folders git_folders;
    char *git_folder; /* what 0.1.0 stored in their place */
    int64_t git_hash_size;
    struct deltas deltas;

    /* Not stored. */
    int bundle;
    struct bundle_entries entries;
};

extern const struct schema delta_schema;
extern const struct schema git_folder_schema;

#define OWNED_CHANGESET(name) OWNED(changeset_free) struct changeset name = {.bundle = -1}

void changeset_free(struct changeset *set);
/*
 * Fills an empty set from a bundle's entries, which apply in order and may undo each other. Each
 * path gets one delta, with only its `written`, `cleared` and the type of its `after`.
 */
bool changeset_from_bundle(int bundle, struct changeset *set, struct error *error);
bool changeset_load(int folder, const char *id, struct changeset *set, struct error *error);
/* Ends a bundle that holds the contents. */
bool changeset_add_manifest(struct bundle_writer *writer, const struct changeset *set,
                            struct error *error);
/* Where one side of a regular file is in a loaded set. */
const struct bundle_entry *changeset_content(const struct changeset *set,
                                             const struct file_version *side);
/* Fails unless stored JSON has a format that this program reads. */
bool changeset_check_format(const json_t *stored, struct error *error);

/* A list of files goes into a line of the log and into every result, so its size has a limit. */
struct list_size {
    int64_t count;
    int64_t bytes;
};

bool list_size_add(struct list_size *size, const struct delta *delta, struct error *error);

void deltas_sort(struct deltas *deltas);
/* Needed whenever the deltas have moved. */
void deltas_link(struct deltas *deltas);
struct delta *deltas_find(const struct deltas *deltas, const char *path);
/* The part of the list that is this delta and those below it. */
struct deltas deltas_subtree(const struct deltas *deltas, const struct delta *top);
/* The delta that has this one's `before`: the old path of a renamed file, or else itself. */
const struct delta *delta_origin(const struct deltas *deltas, const struct delta *delta);
const struct file_version *delta_side(const struct delta *delta, enum side side);
/* Is it a change of its own in the list that people see? Those of repositories are one. */
bool delta_is_listed(const struct delta *delta);

void file_version_set_time(struct file_version *version, struct timespec time);
struct timespec file_version_time(const struct file_version *version);
bool file_version_has_time(const struct file_version *version, struct timespec time);
