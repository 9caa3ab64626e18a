/* One job on a worker, from the engine's side. Nothing that the worker says is trusted. */
#pragma once

#include <sys/queue.h>

#include "engine/base/task.h"
#include "engine/sandbox/remote/process.h"
#include "engine/sandbox/remote/wire.h"
#include "engine/sandbox/runner.h"

#define WORKER_LOST "the worker was lost; the script may have run, and is not tried again"

struct remote {
    struct runner runner;
    struct loop *loop;
    struct sandbox_plan plan;
    struct strings command;
    LIST_HEAD(, run) runs;
};

/* A run only ever moves down this list. */
enum stage {
    STAGE_WAITING,   /* for the worker's greeting, perhaps in a scheduler's queue */
    STAGE_RUNNING,   /* the worker has the job, or will soon */
    STAGE_RETURNING, /* the script has ended; its files and outcome are on their way */
    STAGE_OVER,      /* the result is known, and is told once the runner has exited */
};

struct run {
    LIST_ENTRY(run) link;
    struct remote *remote; /* NULL if it was closed while a task was at work */
    struct run_events events;
    struct job job; /* without its bundles */
    struct remote_process *process;
    struct channel *channel;
    struct timer *deadline;
    struct task_type task;
    enum stage stage;
    bool sent; /* the job */
    bool cancelled;
    bool busy;  /* a task holds the run */
    int folder; /* the bundle being packed */
    int64_t streamed[2];

    struct outcome outcome;
    bool failed;
    struct error failure;
};

/* Ends the talk with the worker. `failure` is NULL if run->outcome stands. */
void remote_run_conclude(struct run *run, const struct error *failure);
/* Does slow work in a task. If that fails so does the run, even one that has concluded. */
typedef bool remote_work(void *run, void *nothing, struct error *error);
bool remote_run_aside(struct run *run, remote_work *work, struct error *error);
/* The channel's handlers. */
void remote_run_on_message(void *context, const json_t *message, int attachment);
void remote_run_on_close(void *context, const struct error *error);
