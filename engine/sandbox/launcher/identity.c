#include "engine/sandbox/launcher/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "engine/sandbox/kernel.h"

/*
 * Under root, scripts take a host id that no distribution gives out, so that no daemon shares it.
 * They see an ordinary one, as programs that believe they are root try to change owners.
 */
enum { SPARE_HOST_ID = 65530, ORDINARY_ID = 1000 };

static bool write_map(int process, const char *file, unsigned inside, unsigned outside,
                      const char *more, struct error *error)
{
    OWNED_MEMORY char *map = text_format("%u %u 1\n%s", inside, outside, more);
    return kernel_write(process, file, map, error);
}

static bool write_maps(int process, struct owner inside, struct owner outside, const char *more,
                       struct error *error)
{
    return write_map(process, "uid_map", inside.uid, outside.uid, more, error) &&
           write_map(process, "gid_map", inside.gid, outside.gid, more, error);
}

static bool map_self(struct owner inside, struct owner outside, struct error *error)
{
    OWNED_FD int self = open("/proc/self", O_PATH | O_CLOEXEC);
    return kernel_write(self, "setgroups", "deny", error) &&
           write_maps(self, inside, outside, "", error);
}

/* Only from outside can a namespace be given ids other than one's own, so a child holds it. */
static int make_namespace(struct owner inside, struct owner outside, const char *more,
                          struct error *error)
{
    pid_t holder = kernel_fork(CLONE_NEWUSER, -1);
    if (holder == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(pause());
    }
    if (holder < 0) {
        error_format_errno(error, "cannot make a user namespace");
        return -1;
    }
    OWNED_MEMORY char *path = text_format("/proc/%d", holder);
    OWNED_FD int process = open(path, O_PATH | O_CLOEXEC);
    bool mapped = write_maps(process, inside, outside, more, error);
    int namespace = mapped ? openat(process, "ns/user", O_RDONLY | O_CLOEXEC) : -1;
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    return namespace;
}

/* Without its idmap a folder is copied, so a failure is no error. */
static void add_idmap(struct identity *identity, struct owner owner)
{
    struct error ignored;
    int namespace = make_namespace(owner, identity->host, "", &ignored);
    if (namespace >= 0)
        *list_add(&identity->idmaps) = (struct idmap){owner, namespace};
}

static bool establish_root(struct identity *identity, const char *workspace, struct error *error)
{
    *identity = (struct identity){true, {SPARE_HOST_ID, SPARE_HOST_ID}, {ORDINARY_ID, ORDINARY_ID}};
    if (unshare(CLONE_NEWNS) < 0) {
        /* Root in a container, without CAP_SYS_ADMIN. */
        OWNED_FD int namespace = make_namespace(identity->host, identity->host, "0 0 1\n", error);
        return namespace >= 0 &&
               ((setns(namespace, CLONE_NEWUSER) == 0 && unshare(CLONE_NEWNS) == 0) ||
                error_system(error, "cannot enter a user namespace"));
    }
    struct stat status;
    add_idmap(identity, (struct owner){0, getegid()});
    if (workspace && stat(workspace, &status) == 0 && identity_idmap(identity, &status) < 0)
        add_idmap(identity, (struct owner){status.st_uid, status.st_gid});
    return true;
}

bool identity_establish(struct identity *identity, const char *workspace, struct error *error)
{
    struct owner me = {geteuid(), getegid()};
    if (me.uid == 0)
        return establish_root(identity, workspace, error);
    *identity = (struct identity){false, me, me};
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return error_system(error, "cannot make a user namespace");
    return map_self(me, me, error);
}

void identity_reach_own_files(void)
{
    struct owner me = {geteuid(), getegid()};
    struct error ignored;
    if (me.uid != 0 && unshare(CLONE_NEWUSER) == 0)
        map_self(me, me, &ignored);
}

static bool owns(struct owner owner, const struct stat *status)
{
    return status->st_uid == owner.uid && status->st_gid == owner.gid;
}

int identity_idmap(const struct identity *identity, const struct stat *folder)
{
    list_each (idmap, &identity->idmaps) {
        if (owns(idmap->owner, folder))
            return idmap->fd;
    }
    return -1;
}

bool identity_owns(const struct identity *identity, const struct stat *folder)
{
    return owns(identity->host, folder);
}

bool identity_assume(const struct identity *identity, struct error *error)
{
    struct owner host = identity->host;
    /* A change of uid hands /proc/self to root, where the script's maps could not be written. */
    return !identity->is_root ||
           (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) == 0 && setgroups(0, NULL) == 0 &&
            setresgid(host.gid, host.gid, host.gid) == 0 &&
            setresuid(host.uid, host.uid, host.uid) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0) ||
           error_system(error, "cannot leave root for the unprivileged uid %u", host.uid);
}

bool identity_map_child(const struct identity *identity, struct error *error)
{
    return map_self(identity->inside, identity->host, error);
}

/* The bounding set goes first, since emptying it takes a capability. */
bool identity_drop_capabilities(struct error *error)
{
    int capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability) == 0)
        capability++;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return (capability > CAP_AUDIT_READ && syscall(SYS_capset, &header, none) == 0) ||
           error_system(error, "cannot drop capabilities");
}
