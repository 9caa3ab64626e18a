/* A session's processes and ports in reading order, for the console and `signoff sessions`. */
#pragma once

#include "engine/sandbox/session.h"

/* With a port it is that port's line, and its process is NULL if that is unknown. */
struct process_line {
    const struct session_process *process;
    const struct session_port *port;
    int depth; /* at most PROCESS_DEPTH_SHOWN */
};

enum { PROCESS_DEPTH_SHOWN = 6 };

struct process_lines {
    struct process_line *items;
    size_t count;
};

/* Under each process stand its ports, then its children. Borrows; the caller frees `items`. */
struct process_lines process_tree(const struct session_status *status);
