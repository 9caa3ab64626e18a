/* What was done to the repositories, ready to join a change set. */
#pragma once

#include "engine/workspace/changes/changeset.h"

struct git_changes {
    const struct repository *repository;
    struct deltas deltas; /* none if nothing changed */
    int contents;         /* the bundle whose entries the deltas count */
    char *description;    /* a title, and below it the details */
};

#define OWNED_GIT_CHANGES(name) OWNED(git_changes_free) struct git_changes name = {.contents = -1}

void git_changes_free(struct git_changes *git_changes);
