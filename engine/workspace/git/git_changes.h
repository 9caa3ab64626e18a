/* What was done to the repositories, ready to join a change set. */
#pragma once

#include "engine/workspace/changes/changeset.h"
#include "engine/workspace/git/files.h"

/* Paths are relative to the workspace. */
struct git_changes {
    /* None if nothing changed. Those that are not `repository` are folders on the way. */
    struct deltas deltas;
    int contents;      /* the bundle whose entries the deltas count */
    char *description; /* a title, and below it the details */
    const char *warning;
    bool routine;
    struct git_folders folders;
    struct strings run_by_git; /* a path set: what the host's git runs or reads settings from */
    /* Where a merge or the like is given up: each file's entry in the index, or its removal. */
    struct git_files restored;

    /* While it is being made. */
    int64_t entries;
    struct buffer title;
    struct buffer details;
};

#define OWNED_GIT_CHANGES(name) OWNED(git_changes_free) struct git_changes name = {.contents = -1}

/* Leaves it empty. */
void git_changes_free(struct git_changes *git_changes);
/* Does a run's delta only put back what the index has? Its content is in `bundle`. */
bool git_changes_restore(const struct git_changes *git_changes, const struct delta *delta,
                         int bundle);
