/* The runner that uses workers, as its one-offs and its sessions share it. */
#pragma once

#include "engine/sandbox/remote/wire.h"

enum {
    REMOTE_SILENCE_MS = 12 * WIRE_ALIVE_MS,     /* after which a worker counts as lost */
    REMOTE_RETURN_MS = 30 * 60 * 1000,          /* for files to arrive */
    REMOTE_GRACE_MS = 5000,                     /* to confirm a cancellation, and to exit */
    REMOTE_BUNDLE_ROOM = 2 * WIRE_FOLDER_LIMIT, /* past the disk limit: names, and moved folders */
};

#define WORKER_LOST "the worker was lost; the script may have run, and is not tried again"
#define WORKER_UNCONFIRMED "the worker did not confirm that it stopped the script"

struct remote {
    struct runner runner;
    struct loop *loop;
    struct sandbox_plan plan;
    struct strings command;
    LIST_HEAD(, remote_session) closed; /* whose runners have yet to exit */
};

/* The longest message that an honest worker sends. */
size_t remote_line_limit(const struct limits *limits);
/* Says why a worker's channel closed, by itself if `cause` is NULL. */
void remote_explain_close(bool has_greeted, const struct error *cause, struct error *error);

/* As runner_type.open_session. */
struct session_sandbox *remote_session_open(struct runner *runner, const struct session_spec *spec,
                                            const struct session_events *events,
                                            struct error *error);
/* Stops waiting for those that were closed. */
void remote_sessions_free(struct remote *remote);
