/* Which repository each `.git` leads to, on either side, and so which repositories there are. */
#pragma once

#include "engine/workspace/git/repository.h"

/* Paths are from the top. */
struct git_links {
    struct git_site *site;
    struct git_files met;
    struct strings hidden;  /* a path set, where no repository may be made */
    struct strings blocked; /* the links to repositories that cannot be given */
    uint64_t stamps;
    bool unresolved;
    bool has_strays; /* in the draft: a `.git` that no repository answers for */
};

/* Takes in what has happened: marks sides as stale, adds repositories, and sets their worktrees. */
void git_links_catch_up(struct git_links *links, struct strings *notes);
bool git_links_remove_strays(struct git_links *links, struct error *error);
