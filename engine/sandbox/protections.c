#include "engine/sandbox/protections.h"

const char *const mount_kind_names[] = {
    "folder", "link",    "copy",   "generated", "program", "read-only",
    "system", "exposed", "device", "private",   "fresh",   NULL,
};

/* No sandbox starts without these. */
static const struct protection always[] = {
    {"namespaces", STRENGTH_FULL, "new user, mount, pid, network, IPC, UTS and cgroup namespaces"},
    {"files", STRENGTH_FULL, "system programs read-only, no home folder, private /tmp and HOME"},
    {"network", STRENGTH_FULL, "a loopback of its own, and no other interface"},
    {"privileges", STRENGTH_FULL, "no capabilities, no_new_privs, its own session"},
    {"system calls", STRENGTH_FULL, "a seccomp allow-list"},
    {"time limit", STRENGTH_FULL, "the sandbox's init ends every process"},
    {"CPU limit", STRENGTH_FULL, "enforced by the kernel, through CPU affinity"},
    {"process limit", STRENGTH_FULL, "enforced by the kernel, through RLIMIT_NPROC"},
};

static const struct protection other_uid = {"host user", STRENGTH_FULL,
                                            "scripts run under an unprivileged host uid"};

/* Each of these pairs is without and with what it needs. */
static const struct protection memory[] = {
    {"memory limit", STRENGTH_REDUCED, "polled, since no cgroup v2 is delegated to signoff",
     "start it with: systemd-run --user --scope -p Delegate=yes signoff"},
    {"memory limit", STRENGTH_FULL, "enforced by the kernel, through cgroup v2"},
};

static const struct protection disk[] = {
    {"disk limit", STRENGTH_REDUCED,
     "enforced by the kernel in /tmp and HOME, and polled in the run's folder",
     "use Linux 6.6 or later, whose tmpfs can hold an overlay's changes"},
    {"disk limit", STRENGTH_FULL, "enforced by the kernel, through the size of a tmpfs"},
};

static const struct protection overlay[] = {
    {"workspace", STRENGTH_REDUCED, "copied for each run, since no overlay can hold its changes",
     "put the state folder on a local disk with extended attributes, or use Linux 6.6 or later"},
    {"workspace", STRENGTH_FULL, "copy-on-write, through an overlay"},
};

static const struct protection no_idmap = {
    "workspace", STRENGTH_REDUCED, "copied for each run, since root's files cannot be idmapped",
    "run signoff as an ordinary user, or use Linux 5.19 or later"};

static const struct protection observation[] = {
    {"observation", STRENGTH_REDUCED,
     "on, but a script's signal handlers can make a watched call fail with EINTR",
     "use x86-64, and let signoff trace its children (kernel.yama.ptrace_scope below 3)"},
    {"observation", STRENGTH_FULL, "programs, addresses and writes outside, through seccomp"},
};

static const struct protection no_listener = {
    "observation", STRENGTH_REDUCED,
    "off, since another program holds the one seccomp listener; every protection still holds",
    "start signoff outside that program; under WSL2, set networkingMode=nat in .wslconfig"};

struct protections protections_of(const struct sandbox_features *features)
{
    struct protections list = {0};
    for (size_t i = 0; i < COUNT_OF(always); i++)
        *list_add(&list) = always[i];
    *list_add(&list) = memory[features->cgroup];
    *list_add(&list) = disk[features->upper_in_memory];
    *list_add(&list) = features->other_uid && !features->idmap ? no_idmap
                                                               : overlay[features->overlay];
    *list_add(&list) = features->listener ? observation[features->traced] : no_listener;
    if (features->other_uid)
        *list_add(&list) = other_uid;
    return list;
}
