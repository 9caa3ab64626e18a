/* What may be kept, and what a person is warned of. */
#pragma once

#include "engine/workspace/changes/changeset.h"

/* What a run's changes are judged against. */
struct ground {
    const struct workspace *workspace;
    const struct visit *visit;
    int top;                       /* the folder as it is now, or -1 for an empty one */
    const struct strings *scratch; /* as in struct finished_run */
    struct graft *graft;
};

/* Is this path one that the run could not see, or that has become a secret since? */
bool keepable_is_hidden(const struct ground *ground, const char *path);
/* Is it scratch or Git's, and so dealt with elsewhere? */
bool keepable_is_layered(const struct ground *ground, const char *path);
/* Why a person must look at a change to the file at this path, or NULL. */
const char *keepable_warning(const char *path);
/* Sets `ignored`, `hidden` and `warning` by the step's path. Its parent must have been judged. */
void keepable_judge_path(const struct ground *ground, struct step *step);
/* Sets `skipped` and `warning` once the sides of every step are known. */
void keepable_judge_change(const struct ground *ground, const struct steps *steps,
                           struct step *step);
/* Never applies the step, nor the removal of any folder that holds what it leaves in place. */
void keepable_skip(struct step *step, const char *why);
