/*
 * A runner makes sandboxes: here, or through a worker somewhere else. A one-off's sandbox is
 * opened, runs one command, has its changes collected, and is closed. One that stays up is in
 * session.h.
 */
#pragma once

#include <sys/queue.h>

#include "engine/base/loop.h"
#include "engine/sandbox/job.h"

enum stream { STREAM_OUT, STREAM_ERR, STREAM_COUNT };

/* Output as it comes, up to the output limit. */
typedef void output_handler(void *context, enum stream stream, const char *data, size_t size);

/*
 * Called from the loop, never from within a request. All but on_output may make requests, or close
 * the sandbox. An outcome is borrowed; take() what you need. After a failure, or an outcome that
 * says sandbox_killed, no event comes and every request fails.
 */
struct sandbox_events {
    output_handler *on_output;
    /* Answers `run`, once no process of the command is left. It has no bundles. */
    void (*on_exit)(void *context, struct outcome *outcome);
    /* Answers `collect` with the bundles, or with notes and a stop reason if they are lost. */
    void (*on_collected)(void *context, struct outcome *outcome);
    /* Why the sandbox failed, as opposed to a script. */
    void (*on_failure)(void *context, const struct error *failure);
    void *context;
};

struct runner {
    const struct runner_type *type;
    LIST_HEAD(, one_off) runs;
    bool has_overlays; /* session_overlay works */
};

struct sandbox {
    struct sandbox_events events;
};

struct session_spec;
struct session_events;

/* No request waits for an answer, and each borrows its arguments only until it returns. */
struct runner_type {
    /* The program that would run this language, or NULL with the cause and the cure. */
    const char *(*interpreter)(struct runner *runner, enum language language, struct error *error);
    struct sandbox *(*open)(struct runner *runner, const struct sandbox_spec *spec,
                            const struct sandbox_events *events, struct error *error);
    /* Once, and not while a `collect` is unanswered. */
    bool (*run)(struct sandbox *sandbox, const struct command_spec *command, struct error *error);
    /* Ends the command soon, with STOP_CANCELLED. */
    void (*cancel)(struct sandbox *sandbox);
    /* As run_input and run_interrupt. Both may be NULL. */
    bool (*input)(struct sandbox *sandbox, const char *data, size_t size, struct error *error);
    void (*interrupt)(struct sandbox *sandbox);
    /* Asks for all changes since `open`. If a command is running, they are taken when it ends. */
    bool (*collect)(struct sandbox *sandbox, struct error *error);
    /* Kills what still runs, without an event. */
    void (*close)(struct sandbox *sandbox);
    /* See session.h. */
    struct session_sandbox *(*open_session)(struct runner *runner, const struct session_spec *spec,
                                            const struct session_events *events,
                                            struct error *error);
    /*
     * Adds an absolute path to the plan's exposed ones, also in the sessions that are open, and
     * returns once they have it. If one of them cannot, the rest still do. May be NULL.
     */
    bool (*expose)(struct runner *runner, const char *path, struct error *error);
    void (*free)(struct runner *runner);
};

/* Both copy the plan. The first fails, with the cause and the cure, where no sandbox can work. */
struct runner *local_runner_open(struct loop *loop, const struct sandbox_plan *plan,
                                 struct error *error);
struct runner *remote_open(struct loop *loop, const struct sandbox_plan *plan, const char *command,
                           struct error *error);
/* Kills the one-offs that still run, without an event. Close any other sandbox first. */
void runner_close(struct runner *runner);

/* Of a one-off, or of a session's command. */
struct run_events {
    output_handler *on_output; /* may be NULL */
    /* Called once, with the outcome (borrowed) or why the sandbox failed. The run is then gone. */
    void (*on_end)(void *context, struct outcome *outcome, const struct error *failure);
    void *context;
    /* Called within run_start, while the sandbox opens. False: nothing runs. May be NULL. */
    bool (*may_begin)(void *context);
};

struct run *run_start(struct runner *runner, const struct job *job, const struct run_events *events,
                      struct error *error);
void run_cancel(struct run *run);
/*
 * For a command with takes_input; any other reads /dev/null. No bytes is the end. It never waits:
 * it fails with EAGAIN, and takes nothing, while a megabyte is unread, and with EPIPE after the
 * end.
 */
bool run_input(struct run *run, const char *data, size_t size, struct error *error);
/* As Ctrl-C: SIGINT to the command's process group. */
void run_interrupt(struct run *run);

struct run_type {
    void (*cancel)(struct run *run);
    bool (*input)(struct run *run, const char *data, size_t size, struct error *error);
    void (*interrupt)(struct run *run);
};

struct run {
    const struct run_type *type;
};

/*
 * Sandboxes are started by a fresh copy of this program, so that they hold none of the engine's
 * memory. main() calls sandbox_launcher_main() first thing when argv[0] is SANDBOX_LAUNCHER.
 */
#define SANDBOX_LAUNCHER "signoff-sandbox"
int sandbox_launcher_main(void);
