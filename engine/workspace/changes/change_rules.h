/* What may be kept, and what a person is warned of. */
#pragma once

#include "engine/workspace/changes/changeset.h"

/* What a run's changes are judged against. */
struct baseline {
    const struct workspace *workspace;
    const struct run_view *view;
    int top; /* the folder as it is now, or -1 for an empty one */
    struct git_changes *git_changes;
    const struct prior_tree *prior;
};

/* Is this path one that the run could not see, or that has become a secret since? */
bool change_rules_is_hidden(const struct baseline *baseline, const char *path);
/* Is it scratch or Git's, and so dealt with elsewhere? */
bool change_rules_is_elsewhere(const struct baseline *baseline, const char *path);
/* Is what is written at this path, and below it, no change at all? */
bool change_rules_is_ignored(const char *path);
/* Why a person must look at a change to the file at this path, or NULL. */
const char *change_rules_warning(const char *path);
/* Sets `ignored`, `hidden` and `warning` by the delta's path. Its parent must have been judged. */
void change_rules_judge_path(const struct baseline *baseline, struct delta *delta);
/* Sets `skipped` and `warning` once the sides of every delta are known. */
void change_rules_judge_change(const struct baseline *baseline, const struct deltas *deltas,
                               struct delta *delta);
/* Never applies the delta, nor the removal of any folder that holds what it leaves in place. */
void change_rules_skip(struct delta *delta, const char *why);
