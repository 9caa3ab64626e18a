#include "engine/sandbox/host/systemd_scope.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/base/process.h"
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/launcher/cgroup.h"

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
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, child, 0);
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){process, POLLIN}, 1, PATIENCE_MS)) <= 0)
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

void scope_request(pid_t launcher)
{
    if (!has_user_manager() || !cgroup_is_worth_leaving())
        return;
    OWNED_MEMORY char *name = text_format(CGROUP_SCOPE_FORMAT, launcher);
    int64_t deadline = clock_steady() + PATIENCE_MS;
    /* The answer says only that the job is queued. */
    if (start_unit(name, launcher)) {
        while (!is_in_unit(launcher, name) && clock_steady() < deadline)
            poll(NULL, 0, LOOK_EVERY_MS);
    }
}
