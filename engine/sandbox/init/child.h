/* The script's first process. It is made and confined ahead of need, and then waits for a command.
 */
#pragma once

#include <sched.h>

#include "engine/sandbox/launcher/cgroup.h"
#include "engine/sandbox/launcher/state.h"

struct script {
    pid_t pid;
    int socket;
    struct handoff *handoff;
    int listener; /* hears of its watched calls, or -1 */
    struct cgroup cgroup;
    bool shielded;
    cpu_set_t cpus;
};

/* On the stage. Sealing the sandbox later moves this process's root along with init's. */
bool script_prepare(struct script *script, const struct commission *commission,
                    struct error *error);
/*
 * In the sealed sandbox. Init joins the script's user namespace, and so gives up its power over the
 * mounts, the network and, under root, the host.
 */
bool script_join(const struct script *script, struct error *error);
bool script_start(const struct script *script, const struct launch *launch, struct error *error);
/* Once it has ended: fails if the interpreter could not be started. */
bool script_check_started(const struct script *script, struct error *error);
