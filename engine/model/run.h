/* What bounds a run, and what is known of it afterwards. */
#pragma once

#include "engine/base/schema.h"

/* Where the script starts when there is no workspace, and where inputs lie when there is one. */
#define SANDBOX_FOLDER "/work"
#define SANDBOX_INPUTS "/inputs"

/* On the whole process tree. */
struct limits {
    int64_t timeout; /* milliseconds */
    int64_t memory;
    int64_t processes;
    int64_t disk;
    int64_t output; /* bytes kept of each stream */
    int64_t cpus;
};

enum stop_reason {
    STOP_NONE,
    STOP_EXIT,
    STOP_SIGNAL,
    STOP_TIMEOUT,
    STOP_MEMORY,
    STOP_DISK,
    STOP_PROCESSES,
    STOP_CANCELLED,
};

enum observed_kind { OBSERVED_EXEC, OBSERVED_CONNECT, OBSERVED_WRITE_OUTSIDE };

extern const char *const stop_reason_names[];
extern const char *const observed_kind_names[];

struct observation {
    enum observed_kind kind;
    char *target;
    int64_t count;
    bool allowed; /* a connection that the proxy made to a granted host */
    int64_t bytes_sent;
    int64_t bytes_received;
};

struct observations {
    struct observation *items;
    size_t count;
};

/* As timeout(1) gives it, and as a shell does: signal N is EXIT_SIGNALLED + N. */
enum { EXIT_TIMED_OUT = 124, EXIT_SIGNALLED = 128 };

struct run_report {
    int64_t exit_code;
    enum stop_reason stop_reason;
    int64_t dropped_bytes;
    int64_t wall_ms;
    int64_t cpu_ms;
    int64_t peak_memory;
    struct observations observed;
    int64_t observed_dropped; /* how many more there were than the list holds */
    bool unobserved;          /* its calls were not watched, so the list says little */
};

extern const struct limits default_limits;
extern const struct schema limits_schema;
extern const struct schema observation_schema;
extern const struct schema run_report_schema;

/* Counts one sighting, within a bounded list. Returns its entry, or NULL if it did not fit. */
struct observation *run_report_observe(struct run_report *report, enum observed_kind kind,
                                       const char *target, bool allowed);
