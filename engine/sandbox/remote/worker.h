/* The far end of a remote runner: it serves one job, or one session, in the usual sandbox. */
#pragma once

#include "engine/sandbox/job.h"

/* What this machine adds to the plan that comes with the job. */
struct worker_options {
    char *rootfs;
    struct strings expose;
    struct strings interpreter;
};

/*
 * Takes the descriptors. `concealed` is what no script may see of this machine. Fails only where
 * the engine could not be told: any other failure goes to the engine.
 */
bool worker_serve(int input, int output, const struct worker_options *options,
                  const struct strings *concealed, struct error *error);
