/* A command's first process. It is confined before it is told what to run. */
#pragma once

#include <sched.h>

#include "engine/sandbox/cgroup.h"
#include "engine/sandbox/launcher/launcher.h"

struct child {
    /* The same for every command. */
    const struct init_args *args;
    struct cgroup cgroup;
    cpu_set_t cpus;

    bool is_first;
    int inputs; /* borrowed: a bundle that it alone is to see at SANDBOX_INPUTS, or -1 */
    pid_t pid;
    int socket;
    struct exec_area *area;
    int readers[STREAM_COUNT]; /* for the engine */
    int writers[STREAM_COUNT];
    int input[2]; /* the pipe that is its stdin, if it takes input */
    int listener; /* for its seccomp notifications, or -1 */
    bool traced;
};

/*
 * Call before pivot_root, which moves the child's root along with init's. This child makes the user
 * namespace of all commands.
 */
bool child_spawn_first(struct child *child, struct error *error);
/* Moves init into the first child's user namespace, and makes it undumpable. */
bool child_join_user_namespace(const struct child *child, struct error *error);
/* One with no process yet. */
struct child child_like(const struct child *first, int inputs);
/* Starts another like the first, without waiting for it. Release it either way. */
bool child_spawn(struct child *child, const struct child *first, int inputs, struct error *error);
/* When such a child's socket is readable. */
bool child_adopt(struct child *child, struct error *error);
void child_release(struct child *child);

/*
 * Hands the engine a listener for the proxy, if the command has hosts, and the pipes; then starts
 * it. `proxy_port` gets the listener's port, or 0.
 */
bool child_exec(struct child *child, struct exec_request *request, int engine, int *proxy_port,
                struct error *error);
/* Once it has ended: fails if the interpreter could not be started. */
bool child_check_exec(const struct child *child, struct error *error);
