/* The memory limit as the kernel enforces it, where a cgroup v2 has been delegated to signoff. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "engine/base/error.h"

/*
 * Opens the delegated cgroup, ready for children, or returns -1 and leaves all as it was. A cgroup
 * that holds any other program is never ours.
 */
int cgroup_claim(void);
/* Makes and opens one run's cgroup. */
int cgroup_make(int claimed, const char *name, int64_t memory, struct error *error);

bool cgroup_ran_out(int cgroup);
/* The peak where the kernel keeps one, else the present use. */
int64_t cgroup_memory(int cgroup);
