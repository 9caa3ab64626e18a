/* A sandbox's profile: the settings that say what its scripts can reach. Plain data, fit for the
 * log. */
#pragma once

#include "engine/model/run.h"

struct profile {
    char *workspace;
    char *rootfs;
    char *runner;
    struct strings expose;
    struct strings show;
    struct strings hide;
    struct strings env; /* NAME=FINGERPRINT: a keyed hash stands for each value */
    struct strings toolchain;
    struct strings interpreter;
    struct strings scratch;
    bool scratch_ignored;
    bool git;
    bool sessions;
    struct limits limits;
};

extern const struct schema profile_schema;

/*
 * The first setting by which `now` lets a script do what `then` did not, as in "--expose /srv", or
 * NULL if it is no wider. The caller frees it.
 */
char *profile_widening(const struct profile *then, const struct profile *now);
