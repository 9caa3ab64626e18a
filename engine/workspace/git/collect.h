/* The deltas from what a run left in its stand-in for .git to a git_changes, and what they share.
 */
#pragma once

#include "engine/workspace/git/command.h"
#include "engine/workspace/git/files.h"

/* Below a run's own folder. */
#define GIT_WRITTEN_OBJECTS "written"
#define GIT_CHECKED_OBJECTS "checked"
#define GIT_NEW_INDEX "index"

/* A ref whose value changed. NULL stands for a ref that does not exist. */
struct ref_move {
    char *name;
    char *from;
    char *to;
};

struct git_collection {
    struct git_call call; /* with the old refs, the checked objects and the new index */
    int folder;
    struct git_files original; /* the real files as the run began */
    struct git_files left;     /* by the run; untrusted */
    struct git_files kept;     /* what the real files are to become */
    struct {
        struct ref_move *items;
        size_t count;
    } moves;
    struct buffer tips;      /* a line with ^ and the object of each ref, moved or not */
    struct buffer needed;    /* the objects that must exist, a line each */
    struct buffer mentioned; /* those that logs and other files name, likewise */
    struct strings staged;   /* the paths with new entries in the index */
    const char *warning;
};

/* refs.c: fills `moves` and `tips`, and brings the refs in `kept` up to date. */
bool harvest_refs(struct git_collection *collection, struct error *error);
bool harvest_is_object_name(const struct git_collection *collection, const char *text,
                            size_t length);
/* objects.c: takes those in use from the written objects to the checked ones. */
bool check_objects(const struct git_collection *collection, struct error *error);
/* describe.c: may set the warning. */
bool git_describe(struct git_collection *collection, struct buffer *text, struct error *error);
/* git_changes.c */
bool git_changes_build(const struct git_collection *collection, struct git_changes *git_changes,
                       struct error *error);
