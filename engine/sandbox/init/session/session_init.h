/*
 * A session's init. It never waits for a script's process: any of them may be stopped or killed by
 * another at any moment, the child that is made ahead of need among them.
 */
#pragma once

#include <sys/queue.h>
#include <sys/resource.h>

#include "engine/sandbox/init/observe/notify.h"
#include "engine/sandbox/init/session/census.h"
#include "engine/sandbox/init/session/disk_guard.h"
#include "engine/sandbox/init/watchdog.h"

enum command_phase {
    PHASE_SPARE,    /* a child with no request */
    PHASE_STARTING, /* a request whose child is not yet confined */
    PHASE_RUNNING,
    PHASE_LINGERING, /* its first process has ended, and others hold its stdout or stderr */
    PHASE_KILLING,
    PHASE_LEFT, /* the engine has its outcome; this lasts while it has processes */
};

struct session_command {
    TAILQ_ENTRY(session_command) link;
    struct session_init *session;
    enum command_phase phase;
    struct child child;
    ino_t mark; /* see census.h; 0 until its child is confined */
    int mark_holder;
    bool is_gone; /* it has no process */

    int engine; /* -1 while it has no request, or no answer to give */
    bool engine_is_silent;
    int number;
    struct exec_request request;
    int inputs;
    int attempts;     /* to make it a child */
    bool interrupted; /* before it began */
    int64_t began;
    int64_t deadline; /* of its phase */
    int64_t killed_at;
    bool has_status; /* of its first process */
    struct notify notify;
    struct outcome outcome;
    int64_t written;           /* by the last round */
    bool may_have_passed_disk; /* the limit was passed while it ran, and nobody was blamed */
    int64_t stored; /* what its first process, with those it waited for, left to go to disk */
};

struct session_init {
    struct session_spec spec;
    struct child first;
    int sigchld;
    int dns_stub;
    int store;
    int scripts; /* writable, unlike SANDBOX_SCRIPTS */
    int proc;    /* writable, unlike /proc */

    TAILQ_HEAD(session_commands, session_command) commands; /* oldest first */
    int requests;
    bool wants_spare;
    int stacked; /* how many overlays lie beneath each that is in use */
    struct port_set own_ports;
    pid_t last_asker;       /* of the name server */
    struct u64_map stopped; /* the processes that were sent SIGTERM, and their names then */

    struct watchdog watchdog;
    struct disk_guard disk;
    bool is_watching;
    int64_t next_round;
    int strikes;
    int64_t last_pid; /* by the last round */
    struct tcp_listeners listeners;
    uint64_t told; /* the fingerprint of the last status */
};

#define commands_each(command, session)                                                            \
    for (struct session_command *command = TAILQ_FIRST(&(session)->commands); command;             \
         command = TAILQ_NEXT(command, link))

/* The session's limits, with the size of its store for `disk`. */
struct limits session_init_store_limits(const struct session_spec *spec);
/* Before pivot_root. */
bool session_init_mount(struct session_init *session, struct new_root *root, struct error *error);
/* Returns when the engine has gone, or the session cannot go on. */
void session_init_serve(struct session_init *session, struct error *error);
