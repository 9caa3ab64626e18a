/* One approved run, shared by execution.c, which starts it, and outcome.c, which stores its end. */
#pragma once

#include "engine/gate/core.h"

enum phase { PHASE_QUEUED, PHASE_PREPARING, PHASE_RUNNING, PHASE_ENDED, PHASE_COLLECTING };

struct execution {
    struct entry *entry;
    enum phase phase;
    struct run *run;
    struct run_view *visit;
    int inputs;
    int tmp;
    struct buffer output[2]; /* by stream */
    struct outcome outcome;
    bool awaits_keep;     /* it must not start on a workspace that is half changed */
    bool may_know_secret; /* one appeared while it ran */
    char *refusal;        /* why its changes cannot be held */
};

/* Each logs the end and frees the execution. */
void execution_fail(struct entry *entry, const char *what, const struct error *error);
void execution_finish(struct entry *entry, struct finished *finished);

/* For struct run_events. */
void execution_on_end(void *context, struct outcome *outcome, const struct error *failure);
