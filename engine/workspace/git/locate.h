/* Following a `.git` on the host to its repository, as gitrepository-layout(5) has it. */
#pragma once

#include "engine/workspace/git/index_file.h"

struct git_location {
    char *common;     /* real and absolute */
    char *own;        /* "" or "worktrees/NAME/" */
    bool points_back; /* that worktree's record names this `.git` */
};

#define OWNED_GIT_LOCATION OWNED(git_location_free)

/* False where it leads to no folder. That folder need not be a repository yet. */
bool git_locate(const char *link, struct git_location *location);
void git_location_free(struct git_location *location);
/* What a file with this text points to, or NULL. The caller frees it. */
char *git_link_target(const char *text);
/* The workspace, or the top of the repository that it lies in. The caller frees it. */
char *git_find_top(const char *workspace);
/* The entries below a folder of the worktree, or "", with their paths from there. */
bool git_read_tracked(const struct git_location *location, const char *folder,
                      struct index_file *tracked, struct error *error);
