/* The script's first process. It is made and confined ahead of need, and then waits for a command.
 */
#pragma once

#include <sched.h>

#include "engine/sandbox/cgroup.h"
#include "engine/sandbox/launcher/launcher.h"

struct child {
    pid_t pid;
    int socket;
    struct handoff *handoff;
    int listener; /* hears of its watched calls, or -1 */
    struct cgroup cgroup;
    bool traced;
    cpu_set_t cpus;
};

/* On the stage. Sealing the sandbox later moves this process's root along with init's. */
bool child_spawn(struct child *script, const struct init_args *args, struct error *error);
/*
 * In the sealed sandbox. Init joins the script's user namespace, and so gives up its power over the
 * mounts, the network and, under root, the host.
 */
bool child_join_user_namespace(const struct child *script, struct error *error);
bool child_exec(const struct child *script, const struct launch *launch, struct error *error);
/* Once it has ended: fails if the interpreter could not be started. */
bool child_check_exec(const struct child *script, struct error *error);
