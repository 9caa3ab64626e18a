/* From a run's outcome to its "finished" record: output, changes and session state are stored. */
#pragma once

#include "engine/gate/parts.h"

struct ended_run {
    const struct story *story;
    struct outcome outcome;
    int inputs; /* the bundle that it was given, or -1 */
    const struct run_view *view;
    const char *draft; /* that it ran on, or NULL; then no bundle was written, and instead */
    int collected;     /* lists the changes that the draft has stored, or is -1 */
    int64_t draft_changes;
    struct strings scratch;
    char *refusal; /* why its changes cannot be held */
};

bool outcome_has_changes(const struct ended_run *run);
bool outcome_is_slow_to_store(const struct ended_run *run);
/* Uses the outcome up, unless this runs in a task. Only changes can fail to be stored. */
bool outcome_store(const struct parts *parts, struct ended_run *run, struct finished *finished,
                   struct error *error);
/* Slow: fills in the changes that a draft has stored under the id, from their list in a file. */
bool outcome_store_collected(const struct parts *parts, const char *id, int collected,
                             struct finished *finished, struct error *error);
/* Gives up the run's changes, if it made any, so that the rest can be stored. */
void outcome_refuse_changes(struct ended_run *run, const struct error *why);
/* Drops all in which a script could have put a secret. */
void outcome_withhold(struct outcome *outcome, const char *note);
