#include "engine/model/run.h"

#include <string.h>

enum { OBSERVED_PER_KIND = 100, TARGET_LIMIT = 512 };

const char *const stop_reason_names[] = {
    "", "exit", "signal", "timeout", "memory", "disk", "processes", "cancelled", NULL,
};

const char *const observed_kind_names[] = {"exec", "connect", "write-outside", NULL};

const struct limits default_limits = {
    .timeout = 300000,
    .memory = INT64_C(2) << 30,
    .processes = 256,
    .disk = 1 << 30,
    .output = 1 << 20,
    .cpus = 2,
};

const struct schema limits_schema = SCHEMA(limits,
    FIELD(limits, timeout, FIELD_DURATION, .value_name = "SECONDS",
          .help = "wall time for a run (300)"),
    FIELD(limits, memory, FIELD_SIZE, .value_name = "SIZE", .help = "memory for a run (2G)"),
    FIELD(limits, processes, FIELD_NUMBER, .value_name = "N",
          .help = "processes and threads in a run (256)"),
    FIELD(limits, disk, FIELD_SIZE, .value_name = "SIZE",
          .help = "what a run may write, in all (1G)"),
    FIELD(limits, output, FIELD_SIZE, .value_name = "SIZE",
          .help = "output kept from each stream (1M)"),
    FIELD(limits, cpus, FIELD_NUMBER, .value_name = "N", .help = "CPUs for a run (2)"));

const struct schema observation_schema = SCHEMA(observation,
    FIELD(observation, kind, FIELD_CHOICE, .choices = observed_kind_names),
    FIELD(observation, target, FIELD_STRING, .required = true),
    FIELD(observation, count, FIELD_NUMBER, .always = true),
    FIELD(observation, allowed, FIELD_BOOL),
    FIELD(observation, bytes_sent, FIELD_NUMBER),
    FIELD(observation, bytes_received, FIELD_NUMBER));

const struct schema run_report_schema = SCHEMA(run_report,
    FIELD(run_report, exit_code, FIELD_NUMBER, .nullable = true),
    FIELD(run_report, stop_reason, FIELD_CHOICE, .choices = stop_reason_names),
    FIELD(run_report, dropped_bytes, FIELD_NUMBER, .always = true),
    FIELD(run_report, wall_ms, FIELD_NUMBER, .always = true),
    FIELD(run_report, cpu_ms, FIELD_NUMBER, .always = true),
    FIELD(run_report, peak_memory, FIELD_NUMBER, .always = true),
    FIELD(run_report, observed, FIELD_LIST, .schema = &observation_schema, .always = true, .erasable = true),
    FIELD(run_report, observed_dropped, FIELD_NUMBER),
    FIELD(run_report, unobserved, FIELD_BOOL));

/* Each kind has its own share, so that a flood of one cannot push out another. */
struct observation *run_report_observe(struct run_report *report, enum observed_kind kind,
                                       const char *target, bool allowed)
{
    size_t alike = 0;
    list_each (seen, &report->observed) {
        if (seen->kind != kind || seen->allowed != allowed)
            continue;
        if (strncmp(seen->target, target, TARGET_LIMIT) == 0) {
            seen->count++;
            return seen;
        }
        alike++;
    }
    if (alike >= OBSERVED_PER_KIND) {
        report->observed_dropped++;
        return NULL;
    }
    struct observation *added = list_add(&report->observed);
    *added = (struct observation){kind, text_slice(target, TARGET_LIMIT), 1, allowed};
    return added;
}
