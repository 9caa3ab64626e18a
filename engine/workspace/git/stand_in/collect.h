/* The steps of repository_collect, and what they share. */
#pragma once

#include "engine/workspace/git/stand_in/command.h"
#include "engine/workspace/git/stand_in/roles.h"

#define GIT_CHECKED_OBJECTS "checked" /* below a run's own folder */

/* A ref whose value changed. NULL stands for a ref that does not exist. */
struct ref_move {
    char *name;
    char *from;
    char *to;
};

struct git_collection {
    struct stand_in_call call; /* with the old refs, the checked objects and the new index */
    int folder;
    struct git_files original; /* the real files as the run began */
    struct git_files shown;    /* those as the run saw them */
    struct git_files left;     /* by the run; untrusted */
    struct git_files kept;     /* what the real files are to become */
    struct git_files refs;     /* the value of each ref in `kept`, whether loose or packed */
    struct {
        struct ref_move *items;
        size_t count;
    } moves;
    struct buffer needed;  /* the objects that must exist, a line each */
    struct buffer reached; /* those, and the ones that logs and other files name */
    struct strings staged; /* the paths with new entries in the index */
    const char *warning;
};

void git_collection_free(struct git_collection *collection);

/* Fills `refs` and `moves` from `original` and `left`, and brings the refs in `kept` up to date. */
bool refs_collect(struct git_collection *collection, struct error *error);
bool refs_is_object_name(const struct git_collection *collection, const char *text, size_t length);
/* Adds the change in words and diffs. May set the warning. */
bool describe_git_changes(struct git_collection *collection, struct buffer *text,
                          struct error *error);
bool git_changes_build(const struct git_collection *collection, struct git_changes *git_changes,
                       struct error *error);
