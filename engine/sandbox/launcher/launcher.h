/* What the launcher prepares once, and each sandbox's init inherits. */
#pragma once

#include "engine/sandbox/launcher/mount_plan.h"
#include "engine/sandbox/launcher/seccomp.h"

struct launcher_state {
    struct launcher_setup setup;
    struct identity identity;
    struct mount_plan mounts;
    struct seccomp_filter seccomp_filter;
    int cgroup; /* delegated to us, or -1 */
    bool tmpfs_has_xattrs;
    bool can_idmap;
};

/* One sandbox to build. */
struct init_args {
    const struct launcher_state *state;
    struct build_request request;
    struct label name; /* of its cgroup and its folder in the spool, which the launcher removes */
    int socket;        /* to the engine */
};

/* The life of a sandbox's first process, in its new namespaces. */
_Noreturn void init_main(const struct init_args *args);
