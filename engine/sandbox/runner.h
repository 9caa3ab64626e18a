/* A runner turns jobs into outcomes: in sandboxes here, or through a worker somewhere else. */
#pragma once

#include "engine/base/loop.h"
#include "engine/sandbox/job.h"

struct runner;
struct run;

enum stream { STREAM_OUT, STREAM_ERR };

/* Called from the loop, never from within start or cancel. */
struct run_events {
    /* Output as it comes, up to the output limit. May be NULL. */
    void (*on_output)(void *context, enum stream stream, const char *data, size_t size);
    /*
     * Called once, when no process of the script is left; the run is then gone. Either the outcome
     * (borrowed; take() what you need) or why the sandbox failed, as opposed to the script.
     */
    void (*on_end)(void *context, struct outcome *outcome, const struct error *failure);
    void *context;
    /*
     * Unlike those, called within start: the script begins only after this, and only if it returns
     * true. A sandbox gets ready meanwhile. May be NULL.
     */
    bool (*may_begin)(void *context);
};

struct runner_type {
    /* The program that would run this language, or NULL with the cause and the cure. */
    const char *(*interpreter)(struct runner *runner, enum language language, struct error *error);
    struct run *(*start)(struct runner *runner, const struct job *job,
                         const struct run_events *events, struct error *error);
    /* Ends the run soon, with STOP_CANCELLED. */
    void (*cancel)(struct run *run);
    /* Kills what still runs, without calling its events. */
    void (*close)(struct runner *runner);
};

struct runner {
    const struct runner_type *type;
};

/* Both copy the plan. sandbox_open fails, with the cause and the cure, where no sandbox can work.
 */
struct runner *sandbox_open(struct loop *loop, const struct sandbox_plan *plan,
                            struct error *error);
struct runner *remote_open(struct loop *loop, const struct sandbox_plan *plan, const char *command,
                           struct error *error);

/*
 * Sandboxes are started by a fresh copy of this program, so that they hold none of the engine's
 * memory. main() calls sandbox_launcher_main() first thing when argv[0] is SANDBOX_LAUNCHER.
 */
#define SANDBOX_LAUNCHER "signoff-sandbox"
int sandbox_launcher_main(void);
