/* What `signoff doctor` finds: a real run and the protections in force, or why none can run. */
#pragma once

#include "engine/sandbox/protections.h"

struct check {
    char *name;
    enum strength status;
    char *detail;
    char *cure;
};

struct checks {
    struct check *items;
    size_t count;
};

struct doctor_report {
    bool ok; /* no protection is missing */
    struct checks protections;
    struct checks interpreters;
    struct mount_entries mounts;
};

extern const char *const strength_names[];
extern const struct schema doctor_report_schema;

/* Fills a zeroed report. The plan needs no spool. `runner` is a command, or NULL to run here. */
bool doctor_run(const struct sandbox_plan *plan, const char *runner, struct doctor_report *report,
                struct error *error);
