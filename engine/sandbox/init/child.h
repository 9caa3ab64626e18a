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
    pid_t pid;
    int socket;
    struct exec_area *area;
    int readers[STREAM_COUNT]; /* for the engine */
    int writers[STREAM_COUNT];
    int listener; /* for its seccomp notifications, or -1 */
    bool traced;
};

/*
 * Call first before pivot_root, which moves the child's root along with init's; that child makes
 * the user namespace of all commands. Call again, when no process is left, for each further one.
 */
bool child_spawn(struct child *child, struct error *error);
/* Moves init into the first child's user namespace, and makes it undumpable. */
bool child_join_user_namespace(const struct child *child, struct error *error);
bool child_exec(const struct child *child, const struct exec_request *request, struct error *error);
/* Once it has ended: fails if the interpreter could not be started. */
bool child_check_exec(const struct child *child, struct error *error);
