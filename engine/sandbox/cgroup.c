#include "engine/sandbox/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/sandbox/kernel.h"

/* A cgroup with children may hold no process, so signoff's own move here. */
#define OWN_LEAF "signoff-gate"

#define HIERARCHY "/sys/fs/cgroup"

/* The systemd scope that is made for a launcher, by its process id. */
#define SCOPE_FORMAT "signoff-sandbox-%d.scope"

/* NULL at the top, and without cgroup v2. The caller frees it. */
static char *own_cgroup(void)
{
    OWNED_MEMORY char *text = kernel_read(AT_FDCWD, "/proc/self/cgroup");
    if (!text || !text_starts(text, "0::/") || text_equal(text, "0::/\n"))
        return NULL;
    text[strcspn(text, "\n")] = '\0';
    if (text_equal(path_name(text), OWN_LEAF))
        *strrchr(text, '/') = '\0';
    return text_format(HIERARCHY "%s", text + strlen("0::"));
}

static bool has_mark(int cgroup, const char *attribute)
{
    char value;
    return fgetxattr(cgroup, attribute, &value, 1) == 1 && value == '1';
}

/* Root may write to any cgroup, so for root only our own scope or systemd's mark counts. */
static bool is_delegated(int cgroup, const char *name)
{
    OWNED_MEMORY char *own_scope = text_format(SCOPE_FORMAT, getpid());
    struct stat status;
    OWNED_MEMORY char *controllers = kernel_read(cgroup, "cgroup.controllers");
    return controllers && strstr(controllers, "memory") && fstat(cgroup, &status) == 0 &&
           status.st_uid == geteuid() &&
           (geteuid() != 0 || text_equal(name, own_scope) || has_mark(cgroup, "user.delegate") ||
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

/* A confined process, such as the scanner, is not dumpable and so hides its program. */
static bool is_own_process(const char *process)
{
    errno = 0;
    if (runs_this_program(process))
        return true;
    bool hidden = errno == EACCES;
    OWNED_MEMORY char *path = text_format("/proc/%s/status", process);
    OWNED_MEMORY char *status = hidden ? kernel_read(AT_FDCWD, path) : NULL;
    const char *line = status ? strstr(status, "\nPPid:\t") : NULL;
    OWNED_MEMORY char *parent =
        line ? text_format("%ld", strtol(line + strlen("\nPPid:\t"), NULL, 10)) : NULL;
    return parent && runs_this_program(parent);
}

static bool list_own_members(int cgroup, struct strings *members)
{
    OWNED_MEMORY char *text = kernel_read(cgroup, "cgroup.procs");
    for (char *rest = text; rest && *rest;) {
        const char *process = strsep(&rest, "\n");
        if (!is_own_process(process))
            return false;
        strings_add(members, process);
    }
    return text != NULL;
}

static int open_claimable(struct strings *members)
{
    OWNED_MEMORY char *path = own_cgroup();
    OWNED_FD int cgroup = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return cgroup >= 0 && is_delegated(cgroup, path_name(path)) && list_own_members(cgroup, members)
               ? take_fd(&cgroup)
               : -1;
}

static bool sets_a_limit(const char *cgroup)
{
    static const char *const files[] = {"memory.max", "memory.high", "cpu.max", "cpuset.cpus"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        OWNED_MEMORY char *path = text_format("%s/%s", cgroup, files[i]);
        OWNED_MEMORY char *value = kernel_read(AT_FDCWD, path);
        if (value && *value >= '0' && *value <= '9')
            return true;
    }
    return false;
}

/*
 * True if this process's cgroup cannot be claimed, and sandboxes elsewhere would shed no limit. A
 * scope lies in the user's slice, so a limit on that or above it still holds.
 */
static bool is_worth_leaving(void)
{
    OWNED_STRINGS struct strings members = {0};
    OWNED_FD int claimable = open_claimable(&members);
    OWNED_MEMORY char *path = own_cgroup();
    /* A system service, such as a batch scheduler, answers for all that it starts. */
    if (claimable >= 0 || (path && path_below(HIERARCHY "/system.slice", path)))
        return false;
    for (; path && !text_equal(path, HIERARCHY); *strrchr(path, '/') = '\0') {
        if (text_starts(path_name(path), "user@") || text_starts(path_name(path), "user-"))
            break;
        if (sets_a_limit(path))
            return false;
    }
    return true;
}

/* A container's filter may lack clone3, which alone starts a process in a cgroup. */
static bool takes_processes(int cgroup)
{
    OWNED_FD int leaf = openat(cgroup, OWN_LEAF, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    pid_t child = leaf >= 0 ? kernel_fork(0, leaf) : -1;
    if (child == 0)
        _exit(0);
    return child > 0 && waitpid(child, NULL, 0) == child;
}

int cgroup_claim(void)
{
    OWNED_STRINGS struct strings members = {0};
    OWNED_FD int cgroup = open_claimable(&members);
    struct error ignored;
    if (cgroup < 0)
        return -1;
    mkdirat(cgroup, OWN_LEAF, 0755);
    list_each (member, &members)
        kernel_write(cgroup, OWN_LEAF "/cgroup.procs", *member, &ignored);
    if (takes_processes(cgroup) &&
        kernel_write(cgroup, "cgroup.subtree_control", "+memory", &ignored))
        return take_fd(&cgroup);
    list_each (member, &members)
        kernel_write(cgroup, "cgroup.procs", *member, &ignored);
    unlinkat(cgroup, OWN_LEAF, AT_REMOVEDIR);
    return -1;
}

static bool write_bytes(int file, uint64_t bytes)
{
    OWNED_MEMORY char *text = text_format("%ju", (uintmax_t)bytes);
    return write(file, text, strlen(text)) > 0;
}

bool cgroup_hold_at(const struct cgroup *cgroup, uint64_t bytes)
{
    return write_bytes(cgroup->high, bytes);
}

bool cgroup_set_limits(const struct cgroup *cgroup, const struct limits *limits)
{
    return cgroup_hold_at(cgroup, (uint64_t)limits->memory) &&
           write_bytes(cgroup->max, (uint64_t)limits->memory + (uint64_t)limits->disk);
}

bool cgroup_make(struct cgroup *cgroup, int claimed, const char *name, const struct limits *limits,
                 bool dies_whole, struct error *error)
{
    int folder = cgroup->folder = folder_ensure(claimed, name, 0755, error);
    if (folder < 0)
        return false;
    /* Opened now, as init will not be allowed to later. */
    cgroup->high = openat(folder, "memory.high", O_WRONLY | O_CLOEXEC);
    cgroup->procs = openat(folder, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    cgroup->max = openat(folder, "memory.max", O_WRONLY | O_CLOEXEC);
    if (cgroup->high < 0 || cgroup->max < 0 || !cgroup_set_limits(cgroup, limits))
        return error_system(error, "cannot write memory.high and memory.max");
    return (!dies_whole || kernel_write(folder, "memory.oom.group", "1", error)) &&
           (faccessat(folder, "memory.swap.max", F_OK, 0) < 0 ||
            kernel_write(folder, "memory.swap.max", "0", error));
}

bool cgroup_join(const struct cgroup *cgroup, struct error *error)
{
    return write(cgroup->procs, "0", 1) == 1 || error_system(error, "cannot join the cgroup");
}

int64_t cgroup_kills(const struct cgroup *cgroup)
{
    OWNED_MEMORY char *events = kernel_read(cgroup->folder, "memory.events");
    return kernel_number(events, "oom_kill ");
}

int64_t cgroup_memory(const struct cgroup *cgroup)
{
    OWNED_MEMORY char *text = kernel_read(cgroup->folder, "memory.current");
    return kernel_number(text, "");
}

int64_t cgroup_file_memory(const struct cgroup *cgroup, int64_t files)
{
    OWNED_MEMORY char *stat = kernel_read(cgroup->folder, "memory.stat");
    int64_t in_tmpfs = kernel_number(stat, "\nshmem ");
    return kernel_number(stat, "\nfile ") - in_tmpfs + kernel_number(stat, "\nslab_reclaimable ") +
           MIN(files, in_tmpfs);
}

/* Not from PATH, which may lead into the workspace. */
#define BUSCTL "/usr/bin/busctl"

enum { PATIENCE_MS = 2000, LOOK_EVERY_MS = 2 };

static bool has_user_manager(void)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    OWNED_MEMORY char *socket = runtime ? text_format("%s/systemd/private", runtime) : NULL;
    return socket && access(socket, F_OK) == 0;
}

static bool succeeds_in_time(char *const *argv)
{
    struct error ignored;
    int status = -1;
    pid_t child = process_start(argv, (const int[]){-1, -1, -1}, true, &ignored);
    if (child < 0)
        return false;
    if (!kernel_await_exit(child, PATIENCE_MS))
        kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return status == 0;
}

/* With Delegate, the manager leaves the scope running when a run in it is killed for memory. */
static bool start_unit(const char *name, pid_t member)
{
    OWNED_MEMORY char *words = text_format(
        BUSCTL " --user --auto-start=no call org.freedesktop.systemd1 /org/freedesktop/systemd1"
               " org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) %s fail"
               " 3 PIDs au 1 %d Delegate b true CollectMode s inactive-or-failed 0",
        name, member);
    OWNED_STRINGS struct strings argv = {0};
    for (char *rest = words; rest;)
        strings_add(&argv, strsep(&rest, " "));
    return succeeds_in_time(argv.items);
}

static bool is_in_unit(pid_t process, const char *name)
{
    OWNED_MEMORY char *path = text_format("/proc/%d/cgroup", process);
    OWNED_MEMORY char *cgroups = kernel_read(AT_FDCWD, path);
    return cgroups && strstr(cgroups, name);
}

void cgroup_request_scope(pid_t launcher)
{
    if (!has_user_manager() || !is_worth_leaving())
        return;
    OWNED_MEMORY char *name = text_format(SCOPE_FORMAT, launcher);
    int64_t deadline = clock_steady() + PATIENCE_MS;
    /* The answer says only that the job is queued. */
    if (start_unit(name, launcher)) {
        while (!is_in_unit(launcher, name) && clock_steady() < deadline)
            poll(NULL, 0, LOOK_EVERY_MS);
    }
}
