/* What `signoff doctor` finds: a real run, the protections in force, and why not if there is none.
 */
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

struct checkup {
    bool ok; /* no protection is missing */
    struct checks protections;
    struct checks interpreters;
    struct places mounts;
};

extern const char *const strength_names[];
extern const struct schema checkup_schema;

/* Fills a zeroed checkup. The plan needs no spool. `runner` is a command, or NULL to run here. */
bool checkup_run(const struct sandbox_plan *plan, const char *runner, struct checkup *checkup,
                 struct error *error);

/* Adds whatever on this host is known to keep sandboxes from starting. */
void checkup_host(struct checks *checks);
void checkup_add(struct checks *checks, const struct protection *found);
