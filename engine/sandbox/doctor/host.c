#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "engine/base/file.h"
#include "engine/sandbox/doctor/doctor.h"

enum { KERNEL_FILE_LIMIT = 1 << 20 };

static bool file_has(const char *path, const char *words)
{
    OWNED_BUFFER struct buffer text = {0};
    struct error ignored;
    buffer_add_byte(&text, '\n');
    return file_read(AT_FDCWD, path, KERNEL_FILE_LIMIT, &text, &ignored) &&
           strstr(text.data, words);
}

static bool kernel_is_old(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.14") < 0;
}

static bool apparmor_restricts(void)
{
    return file_has("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "\n1\n") &&
           !file_has("/proc/self/attr/current", "\nsignoff ");
}

static bool only_root_may(void)
{
    return file_has("/proc/sys/kernel/unprivileged_userns_clone", "\n0\n");
}

static bool nobody_may(void)
{
    return file_has("/proc/sys/user/max_user_namespaces", "\n0\n");
}

static bool kernel_lacks_them(void)
{
    return access("/proc/self/ns/user", F_OK) < 0;
}

static bool calls_are_filtered(void)
{
    return file_has("/proc/self/status", "\nSeccomp:\t2\n");
}

/* The kernel gives no new /proc to one who cannot see all of the old. */
static bool proc_is_masked(void)
{
    return file_has("/proc/self/mountinfo", " /proc/sys ") ||
           file_has("/proc/self/mountinfo", " /proc/kcore ");
}

static const struct {
    bool (*applies)(void);
    struct protection check;
} obstacles[] = {
    {kernel_is_old,
     {"kernel", STRENGTH_MISSING, "this kernel is too old", "use Linux 5.14 or later"}},
    {apparmor_restricts,
     {"user namespaces", STRENGTH_MISSING, "AppArmor allows them only to programs with a profile",
      "signoff doctor --apparmor | sudo tee /etc/apparmor.d/signoff && "
      "sudo apparmor_parser -r /etc/apparmor.d/signoff"}},
    {only_root_may,
     {"user namespaces", STRENGTH_MISSING, "they are switched off for ordinary users",
      "sudo sysctl kernel.unprivileged_userns_clone=1"}},
    {nobody_may,
     {"user namespaces", STRENGTH_MISSING, "their number is limited to 0",
      "sudo sysctl user.max_user_namespaces=16384"}},
    {kernel_lacks_them,
     {"user namespaces", STRENGTH_MISSING, "the kernel has none, or /proc is not mounted",
      "use a kernel built with CONFIG_USER_NS"}},
    {calls_are_filtered,
     {"container", STRENGTH_MISSING,
      "signoff runs under a seccomp filter, which may deny namespaces",
      "run it outside the container or agent's sandbox, or give Docker or Podman "
      "--security-opt seccomp=unconfined --security-opt apparmor=unconfined"}},
    {proc_is_masked,
     {"container", STRENGTH_MISSING, "parts of /proc are covered, so no fresh one can be mounted",
      "give Docker --security-opt systempaths=unconfined, or Podman --security-opt unmask=ALL"}},
};

void checkup_host(struct checks *checks)
{
    for (size_t i = 0; i < COUNT_OF(obstacles); i++)
        if (obstacles[i].applies())
            checkup_add(checks, &obstacles[i].check);
}
