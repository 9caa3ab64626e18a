/* Init's work while a script runs: it reaps, observes, and ends the run at a limit. */
#pragma once

#include "engine/sandbox/init/child.h"
#include "engine/sandbox/init/workdir.h"

struct supervision {
    const struct job *job;
    const struct child *script;
    const struct workdir *folder;
    int engine;   /* any word from it ends the run */
    int children; /* a signalfd for SIGCHLD */
    int dns_stub;
};

/* Returns when no process of the script is left, with the outcome's report and notes filled in. */
void supervise(const struct supervision *supervision, struct outcome *outcome);
/* Says that a limit ended the run. */
void outcome_stop(struct outcome *outcome, enum stop_reason reason, const struct limits *limits);
