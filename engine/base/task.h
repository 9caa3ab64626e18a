/*
 * Slow work that must not stall the loop, done in a forked copy of this process. The copy dies with
 * its parent, must leave the loop alone, and changes nothing in the parent but through its answer.
 */
#pragma once

#include <sys/types.h>

#include "engine/base/loop.h"
#include "engine/base/message.h"

struct task_type {
    const struct schema *answer;
    /* In the child: fills the zeroed answer. */
    bool (*work)(void *context, void *answer, struct error *error);
    /* In the parent: `failure` is NULL or says why. The answer is borrowed; take() parts of it. */
    void (*done)(void *context, void *answer, const struct error *failure);
    bool isolated; /* the child needs none of the parent's descriptors, so it closes them */
};

/* The answer of a task that has none, and of one that gives an int[MESSAGE_FDS], all -1 at first.
 */
extern const struct schema no_answer;
extern const struct schema files_answer;

/* The child's id, valid until `done` is called, once, from the loop. On failure 0, and no call. */
pid_t task_start(struct loop *loop, const struct task_type *type, void *context,
                 struct error *error);

/* Tasks that their owner can wait for. */
struct task_group {
    struct loop *loop;
    size_t count;
    int64_t busy_since; /* when `count` last left 0, by clock_now */
    loop_handler *on_idle;
    void *context;
};

/* Around other work that the owner waits for. */
void task_group_enter(struct task_group *group);
void task_group_leave(struct task_group *group);

/* As task_start, but `done` is called whatever happens. */
pid_t task_group_start(struct task_group *group, const struct task_type *type, void *context);
/* The same if the work `is_slow`. If not, it is done in this process, and so is `done`, at once. */
void task_group_run(struct task_group *group, bool is_slow, const struct task_type *type,
                    void *context);
