/*
 * A session's sandbox. It stays up, and its commands share processes, network, /tmp, HOME and a
 * plain folder. Any number may run at once. One ends when its first process does, and whatever it
 * left running lives until the session ends.
 */
#pragma once

#include "engine/model/overlay_mount.h"
#include "engine/sandbox/runner.h"

/* Of which of the host's paths and programs a command is told, when it has failed to find them. */
enum session_hints { HINTS_NONE, HINTS_PUBLIC /* those that every user can see */, HINTS_ALL };

/*
 * The folders are the host's, made by the caller and owned by the engine's user. So is all that a
 * script makes in them, whatever its mode: no other user may be able to reach them.
 */
struct session_spec {
    char *root; /* bound read-write at mount_point */
    char *mount_point;
    char *folder; /* where commands start unless they say otherwise; at or below mount_point */
    char *home;
    char *tmp;
    struct limits limits; /* for the whole tree; with no `disk`, up to a safe margin of the disk */
    bool is_one_off;      /* it serves one command with no session, and is closed after that */
    enum session_hints hints;
};

struct session_process {
    int64_t pid; /* as its commands see it */
    int64_t parent;
    int64_t memory;
    int64_t cpu_ms;
    char *command_line; /* untrusted, and cut short */
};

struct session_port {
    int64_t port; /* TCP, listening */
    int64_t pid;
    int64_t forwarded_to; /* on the host's loopback, or 0 */
};

struct session_status {
    struct {
        struct session_process *items;
        size_t count;
    } processes;
    struct {
        struct session_port *items;
        size_t count;
    } ports;
};

extern const struct schema session_spec_schema;
extern const struct schema session_status_schema;

/* Called from the loop. Each may be NULL, and may close the sandbox. */
struct session_events {
    /* Of processes whose command has ended. It is bounded in rate; the rest is dropped. */
    output_handler *on_output;
    /* The set of processes or ports has changed. An idle session wakes nobody. */
    void (*on_status)(void *context, const struct session_status *status);
    /* Something happened between commands, such as a process being killed at a limit. */
    void (*on_note)(void *context, const char *note);
    /* It has gone, with all that it ran. Each run has had its on_end. */
    void (*on_failure)(void *context, const struct error *failure);
    void *context;
};

struct session_sandbox *session_open(struct runner *runner, const struct session_spec *spec,
                                     const struct session_events *events, struct error *error);
/*
 * Call it before an orderly close, with no command running. True: what its processes wrote has yet
 * to reach `root`. They are killed, and the handler, or else on_failure, comes when that is over.
 */
bool session_finish(struct session_sandbox *session, loop_handler *handler, void *context);
/* Kills all that it runs, without an event; its runs are gone. No process is left on return. */
void session_close(struct session_sandbox *session);

/*
 * As run_start. run_cancel, and the time limit, end the command with all that it started and
 * nothing else. Of `limits`, time and output are the command's, and a higher memory limit holds
 * while it runs. `inputs` is a bundle for SANDBOX_INPUTS, or -1. The outcome has no bundles. With
 * command->save_state it has `start` and `variables` (all of command->environment, as a shell
 * script left it; `start` is NULL if that is unknown). Its on_end may close the sandbox; on_output
 * may not.
 */
struct run *session_run(struct session_sandbox *session, const struct command_spec *command,
                        const struct limits *limits, int inputs, const struct run_events *events,
                        struct error *error);

/* The handler is called once, from the loop, with how things stand now; NULL if it has failed. */
typedef void session_status_handler(void *context, const struct session_status *status);
void session_inspect(struct session_sandbox *session, session_status_handler *handler,
                     void *context);
/* SIGTERM, and SIGKILL if it is asked again. */
void session_stop_process(struct session_sandbox *session, int64_t pid);
/* Listens on the host's 127.0.0.1 until the session ends. Port 0 lets the kernel pick. Returns it,
 * or -1. */
int session_forward(struct session_sandbox *session, int port, int host_port, struct error *error);
/* For a worker, which opens no port: takes a socket, and treats it as a forwarded connection. */
void session_connect(struct session_sandbox *session, int port, int socket);

/* Overlays of the host's workspace, at their own paths in the session's folder. */
struct session_overlays {
    char *workspace;
    char *state; /* the state folder */
    char *work;  /* in that: a new name for the kernel's use, to be removed after the session */
    struct overlay_mounts mounts;
    struct strings hidden;  /* paths in the workspace */
    struct strings removed; /* the paths of earlier overlays that are to go */
};

extern const struct schema session_overlays_schema;

/*
 * Mounts them afresh before the next command begins, or else the session fails. A process keeps the
 * earlier overlay for as long as it has a file or its current folder there.
 */
bool session_overlay(struct session_sandbox *session, const struct session_overlays *overlays,
                     struct error *error);

/* What a runner implements: the functions above, one for one. */
struct session_type {
    struct run *(*run)(struct session_sandbox *session, const struct command_spec *command,
                       const struct limits *limits, int inputs, const struct run_events *events,
                       struct error *error);
    void (*inspect)(struct session_sandbox *session, session_status_handler *handler,
                    void *context);
    void (*stop_process)(struct session_sandbox *session, int64_t pid);
    int (*forward)(struct session_sandbox *session, int port, int host_port, struct error *error);
    /* These two may be NULL: the first is a local session's, and the second a remote one's. */
    void (*connect)(struct session_sandbox *session, int port, int socket);
    bool (*finish)(struct session_sandbox *session, loop_handler *handler, void *context);
    void (*close)(struct session_sandbox *session);
    /* NULL unless the runner has_overlays. */
    bool (*overlay)(struct session_sandbox *session, const struct session_overlays *overlays,
                    struct error *error);
};

struct session_sandbox {
    const struct session_type *type;
};
