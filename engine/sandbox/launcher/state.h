/* What the launcher prepares once, and each sandbox's init inherits. */
#pragma once

#include "engine/sandbox/launcher/mount_plan.h"
#include "engine/sandbox/launcher/seccomp.h"

struct site {
    struct setup setup;
    struct identity identity;
    struct view view;
    struct script_filter script_filter;
    int cgroup; /* delegated to us, or -1 */
    bool tmpfs_has_xattrs;
    bool can_idmap;
};

/* One sandbox to build. */
struct commission {
    const struct site *site;
    struct request request;
    struct label name; /* of its cgroup and its folder in the spool, which the launcher removes */
    unsigned serial;
    int socket;
    int out;
    int err;
};

/* The life of a sandbox's first process, in its new namespaces. */
_Noreturn void init_main(const struct commission *commission);
