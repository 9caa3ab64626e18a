/* Init's work while a one-off runs: it reaps, observes, and ends the command at a limit. */
#pragma once

#include <sys/resource.h>

#include "engine/sandbox/init/child.h"
#include "engine/sandbox/init/workdir.h"

/* How long what a one-off leaves running has to close its stdout and stderr. */
enum { LAST_OUTPUT_MS = 2000 };
#define LEFTOVERS_NOTE                                                                             \
    "what the script left running in the background was ended; to let it finish, wait for it"

struct supervision {
    const struct limits *limits;
    int proxy_port; /* or 0 */
    struct child *child;
    const struct workdir *folder;
    int sigchld; /* a signalfd */
    int dns_stub;
    int engine;
    bool *collect_next; /* set if the engine asks for that meanwhile */
};

/* Returns when no process of the command is left, with the outcome's report and notes filled in. */
void supervise(const struct supervision *supervision, struct outcome *outcome);

/* What wait4 tells of a command's processes, and of its first. */
void report_add_usage(struct run_report *report, const struct rusage *usage);
void report_add_status(struct run_report *report, int status);
