/*
 * What comes out of one repository. The draft's state is read as data, and its objects are checked
 * by the host's git in a folder that no script has written. export.c does that, review.c puts the
 * result in words, and git_changes.c makes deltas of it.
 */
#pragma once

#include "engine/workspace/git/git_changes.h"
#include "engine/workspace/git/repository.h"

struct git_export {
    struct git_repository *repository;
    struct git_files held;     /* what earlier waiting sets change; this one builds on them */
    struct git_files changes;  /* to the state, beyond that */
    struct git_files original; /* the host's files, with `held` */
    struct git_files kept;     /* what they are to become */
    size_t hash_size;
    struct git_call call; /* sees the host's objects and the checked ones */
    char *checked_path;
    int checked;           /* its folder */
    struct buffer reached; /* the objects that the changes name and no branch is at, a line each */
    const char *warning;
    bool in_conflict;

    /* From the review. */
    struct buffer title;
    struct buffer details;
    bool aborts; /* it gives up a merge, a rebase or the like, and no more */
    bool routine;
};

#define OWNED_GIT_EXPORT(name) OWNED(git_export_free) struct git_export name = {.checked = -1}

void git_export_free(struct git_export *export);
/* Leaves `changes` empty if there is nothing to review. */
bool git_export(struct git_export *export, struct git_repository *repository, const char *id,
                struct error *error);
/* A value on the host before and after the change, or NULL. */
const char *git_export_from(const struct git_export *export, const char *key);
const char *git_export_to(const struct git_export *export, const char *key);
bool git_export_review(struct git_export *export, struct error *error);

/* Adds a reviewed export. git_changes_finish must follow the last. */
bool git_changes_add(struct git_changes *git_changes, const struct git_export *export,
                     struct error *error);
void git_changes_finish(struct git_changes *git_changes);
