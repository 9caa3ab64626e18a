/*
 * Slow work that must not stall the loop, done in a forked copy of this process. The copy dies with
 * its parent, must leave the loop alone, and changes nothing in the parent but through its answer.
 */
#pragma once

#include <sys/types.h>

#include "engine/base/loop.h"
#include "engine/base/schema.h"

struct task_type {
    const struct schema *answer;
    /* In the child: fills the zeroed answer. */
    bool (*work)(void *context, void *answer, struct error *error);
    /* In the parent: `failure` is NULL or says why. The answer is borrowed; take() parts of it. */
    void (*done)(void *context, void *answer, const struct error *failure);
    bool isolated; /* the child needs none of the parent's descriptors, so it closes them */
};

/* The child's id, valid until `done` is called, once, from the loop. On failure 0, and no call. */
pid_t task_start(struct loop *loop, const struct task_type *type, void *context,
                 struct error *error);
