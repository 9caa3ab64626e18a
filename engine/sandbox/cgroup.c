#include "engine/sandbox/cgroup.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "engine/base/file.h"
#include "engine/sandbox/kernel.h"

/* A cgroup with children may hold no process, so signoff's own move here. */
#define OWN_LEAF "signoff-gate"

static int open_own_cgroup(void)
{
    OWNED_MEMORY char *text = kernel_read(AT_FDCWD, "/proc/self/cgroup");
    if (!text || !text_starts(text, "0::/") || text_equal(text, "0::/\n"))
        return -1;
    text[strcspn(text, "\n")] = '\0';
    OWNED_MEMORY char *path = text_format("/sys/fs/cgroup%s%s", text + strlen("0::"),
                                          text_equal(path_name(text), OWN_LEAF) ? "/.." : "");
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool has_mark(int cgroup, const char *attribute)
{
    char value;
    return fgetxattr(cgroup, attribute, &value, 1) == 1 && value == '1';
}

/* Root may write to any cgroup, so for root only systemd's mark counts. */
static bool is_delegated(int cgroup)
{
    struct stat status;
    OWNED_MEMORY char *controllers = kernel_read(cgroup, "cgroup.controllers");
    return controllers && strstr(controllers, "memory") && fstat(cgroup, &status) == 0 &&
           status.st_uid == geteuid() &&
           (geteuid() != 0 || has_mark(cgroup, "user.delegate") ||
            has_mark(cgroup, "trusted.delegate"));
}

static bool runs_this_program(const char *process)
{
    OWNED_MEMORY char *path = text_format("/proc/%s/exe", process);
    struct stat theirs;
    struct stat ours;
    return stat(path, &theirs) == 0 && stat("/proc/self/exe", &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static bool list_own_members(int cgroup, struct strings *members)
{
    OWNED_MEMORY char *text = kernel_read(cgroup, "cgroup.procs");
    for (char *rest = text; rest && *rest;) {
        const char *process = strsep(&rest, "\n");
        if (!runs_this_program(process))
            return false;
        strings_add(members, process);
    }
    return text != NULL;
}

int cgroup_claim(void)
{
    OWNED_FD int cgroup = open_own_cgroup();
    OWNED_STRINGS struct strings members = {0};
    struct error ignored;
    if (cgroup < 0 || !is_delegated(cgroup) || !list_own_members(cgroup, &members))
        return -1;
    mkdirat(cgroup, OWN_LEAF, 0755);
    list_each (member, &members)
        kernel_write(cgroup, OWN_LEAF "/cgroup.procs", *member, &ignored);
    if (kernel_write(cgroup, "cgroup.subtree_control", "+memory", &ignored))
        return take_fd(&cgroup);
    list_each (member, &members)
        kernel_write(cgroup, "cgroup.procs", *member, &ignored);
    unlinkat(cgroup, OWN_LEAF, AT_REMOVEDIR);
    return -1;
}

int cgroup_make(int claimed, const char *name, int64_t memory, struct error *error)
{
    OWNED_FD int cgroup = folder_ensure(claimed, name, 0755, error);
    OWNED_MEMORY char *limit = text_format("%lld", (long long)memory);
    bool made = cgroup >= 0 && kernel_write(cgroup, "memory.max", limit, error) &&
                kernel_write(cgroup, "memory.oom.group", "1", error) &&
                (faccessat(cgroup, "memory.swap.max", F_OK, 0) < 0 ||
                 kernel_write(cgroup, "memory.swap.max", "0", error));
    return made ? take_fd(&cgroup) : -1;
}

bool cgroup_ran_out(int cgroup)
{
    OWNED_MEMORY char *events = kernel_read(cgroup, "memory.events");
    return kernel_number(events, "oom_kill ") > 0;
}

int64_t cgroup_memory(int cgroup)
{
    OWNED_MEMORY char *text = kernel_read(cgroup, "memory.peak");
    if (!text)
        text = kernel_read(cgroup, "memory.current");
    return kernel_number(text, "");
}
