/*
 * The scratch layer: what scripts write below the --scratch globs, kept from run to run in the
 * state folder and laid over the workspace. These slow calls take turns through a lock.
 */
#pragma once

#include "engine/base/text.h"

#define SCRATCH_LAYER "scratch/layer" /* below the state folder */

struct scratch_layer {
    int state_folder;
    const char *workspace;
    const struct strings *globs;
    int64_t limit;
};

/* Before a run: the layer may hold nothing but scratch and the folders that lead to it. */
bool scratch_prepare(const struct scratch_layer *scratch, struct error *error);
/* Takes the run's writes below the globs. Fails with EFBIG, taking nothing, past the limit. */
bool scratch_absorb(const struct scratch_layer *scratch, int written, struct error *error);
bool scratch_reset(int state_folder, struct error *error);
