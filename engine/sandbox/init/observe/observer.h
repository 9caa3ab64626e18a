/* Turns watched calls into the report's observations and notes. It never enforces. */
#pragma once

#include "engine/sandbox/init/observe/syscall_args.h"
#include "engine/sandbox/job.h"

struct port_set {
    uint8_t *bits; /* or NULL */
};

struct observer {
    struct run_report *report;
    const char *folder; /* the run's */
    int proxy_port;     /* or 0 */
    bool interpreter_started;
    pid_t writer;               /* the last thread that wrote, or 0 after any change of folder */
    int writer_folder;          /* its current folder if that is in the run's, else -1 */
    struct port_set *own_ports; /* those that the sandbox has listened on */
};

/* What a call is worth recording as. It is read while the caller waits, and counted afterwards. */
struct pending_observation {
    enum observed_kind kind;
    char *targets[2];
};

struct pending_observation observer_read(struct observer *observer,
                                         const struct syscall_args *call);
void observer_count(struct observer *observer, const struct pending_observation *seen);
void pending_observation_free(struct pending_observation *seen);

/* Drops the tries to reach a port that the sandbox has since listened on, as when awaiting a
 * server. */
void observer_forget_own_servers(struct observer *observer);
void observer_explain(const struct observer *observer, struct strings *notes);
