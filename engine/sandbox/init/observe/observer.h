/* Turns watched calls into the report's observations and the proposer's notes. It never enforces.
 */
#pragma once

#include "engine/sandbox/init/observe/syscall_args.h"
#include "engine/sandbox/job.h"

struct observer {
    struct run_report *report;
    const char *folder; /* the run's */
    bool has_proxy;
    bool interpreter_started;
    pid_t writer;       /* the last thread that wrote, or 0 after any change of folder */
    int writer_folder;  /* its current folder if that is in the run's, else -1 */
    uint8_t *own_ports; /* a bit for each port that the script listens on, or NULL */
};

/* What a call is worth recording as. It is read while the caller waits, and counted afterwards. */
struct sighting {
    enum observed_kind kind;
    char *targets[2];
};

struct sighting observer_read(struct observer *observer, const struct call *call);
void observer_count(struct observer *observer, const struct sighting *sighting);
void sighting_free(struct sighting *sighting);

void observer_explain(const struct observer *observer, struct strings *notes);
