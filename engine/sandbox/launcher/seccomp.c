#include "engine/sandbox/launcher/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "engine/base/file.h"
#include "engine/sandbox/init/observe/ptrace_restart.h"
#include "engine/sandbox/init/observe/syscall_args.h"

/* Any call that is not named in this file fails with ENOSYS, as on a kernel that lacks it. */
static const char *const allowed[] = {
    /* Descriptors. */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close",
    "close_range dup dup2 dup3 fcntl flock ioctl pipe pipe2 sendfile splice tee vmsplice",
    "copy_file_range fadvise64 readahead fallocate fsync fdatasync sync syncfs sync_file_range",
    "io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents",
    /* Files. */
    "open openat openat2 creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat",
    "faccessat2 getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat",
    "rename renameat renameat2 link linkat symlink symlinkat readlink readlinkat mknod mknodat",
    "chmod fchmod fchmodat chown fchown lchown fchownat umask truncate ftruncate",
    "utime utimes futimesat utimensat getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr",
    "listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr",
    /* Waiting. */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait",
    "epoll_pwait2 eventfd eventfd2 signalfd signalfd4 inotify_init inotify_init1",
    "inotify_add_watch inotify_rm_watch futex futex_waitv set_robust_list get_robust_list",
    /* Memory. */
    "brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall",
    "munlockall membarrier memfd_create pkey_alloc pkey_free pkey_mprotect",
    "get_mempolicy set_mempolicy mbind",
    /* Processes. */
    "clone fork vfork execve execveat exit exit_group wait4 waitid set_tid_address rseq prctl",
    "arch_prctl personality getpid getppid gettid getpgid getpgrp setpgid getsid setsid",
    "pidfd_open pidfd_send_signal pidfd_getfd ptrace process_vm_readv process_vm_writev",
    "getrlimit setrlimit prlimit64 getrusage times getpriority setpriority ioprio_get ioprio_set",
    "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam",
    "sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_max",
    "sched_get_priority_min sched_rr_get_interval getcpu uname sysinfo getrandom",
    "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid",
    "setresuid setresgid setfsuid setfsgid setgroups capget capset",
    /* Signals and time. */
    "kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend",
    "rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack restart_syscall pause alarm",
    "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep getitimer setitimer",
    "timer_create timer_delete timer_settime timer_gettime timer_getoverrun",
    "timerfd_create timerfd_settime timerfd_gettime adjtimex clock_adjtime",
    /* Sockets and IPC, both within the sandbox's namespaces. */
    "socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername",
    "getsockopt setsockopt sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg",
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl",
    "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
    NULL,
};

/* For the launcher and init, and not for a script. So is clone3, whose flags no filter sees. */
static const char *const building[] = {
    "unshare setns mount umount2 pivot_root open_tree move_mount mount_setattr sethostname", "kcmp",
    NULL};

/* These are refused with EPERM, as they would be for any user whom the host denied them. */
static const char *const refused[] = {
    "bpf perf_event_open userfaultfd io_uring_setup io_uring_enter io_uring_register",
    "keyctl add_key request_key syslog acct quotactl chroot fsopen fsconfig fsmount fspick",
    "open_by_handle_at fanotify_init init_module finit_module delete_module kexec_load",
    "kexec_file_load reboot swapon swapoff settimeofday clock_settime setdomainname iopl ioperm",
    NULL,
};

/* Two type into a terminal, and one has the host load a line discipline's module. */
static const uint32_t refused_ioctls[] = {TIOCSTI, TIOCLINUX, TIOCSETD};

static const unsigned long namespace_flags[] = {
    CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,    CLONE_NEWNET,
    CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP,
};

/* What each argument of a call is: a user, a group or neither. */
static const struct {
    int number;
    const char *arguments;
} calls_with_ids[] = {
    {SCMP_SYS(chown), "-ug"},     {SCMP_SYS(lchown), "-ug"},  {SCMP_SYS(fchown), "-ug"},
    {SCMP_SYS(fchownat), "--ug"}, {SCMP_SYS(setuid), "u"},    {SCMP_SYS(setgid), "g"},
    {SCMP_SYS(setreuid), "uu"},   {SCMP_SYS(setregid), "gg"}, {SCMP_SYS(setresuid), "uuu"},
    {SCMP_SYS(setresgid), "ggg"},
};

enum { SOCKET_TYPE_MASK = 0xf };

struct seccomp_rules {
    scmp_filter_ctx context;
    int failure;
};

static void add_rule(struct seccomp_rules *rules, uint32_t action, int call, unsigned count,
                     const struct scmp_arg_cmp *tests)
{
    /* A negative number is a call that this architecture does not have. */
    if (call >= 0 && rules->failure == 0)
        rules->failure = seccomp_rule_add_array(rules->context, action, call, count, tests);
}

static void add_named(struct seccomp_rules *rules, uint32_t action, const char *const *lines)
{
    for (; *lines; lines++) {
        OWNED_MEMORY char *names = text_copy(*lines);
        for (char *rest = names; rest;)
            add_rule(rules, action, seccomp_syscall_resolve_name(strsep(&rest, " ")), 0, NULL);
    }
}

static void add_when(struct seccomp_rules *rules, uint32_t action, int call,
                     struct scmp_arg_cmp test)
{
    add_rule(rules, action, call, 1, &test);
}

/* The kernel ignores the upper half of an int, so the filter must too. */
static struct scmp_arg_cmp int_is(unsigned argument, uint32_t value)
{
    return SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value);
}

static struct scmp_arg_cmp has_bit(unsigned argument, uint64_t bit)
{
    return SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bit, bit);
}

static struct seccomp_rules rules_new(uint32_t otherwise)
{
    struct seccomp_rules rules = {must_exist(seccomp_init(otherwise))};
    seccomp_attr_set(rules.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    seccomp_attr_set(rules.context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    return rules;
}

static bool rules_finish(struct seccomp_rules *rules, struct error *error)
{
    seccomp_release(rules->context);
    errno = -rules->failure;
    return rules->failure == 0 || error_system(error, "cannot set up the system call filter");
}

/* Inherited and irreversible: no set-id bit or file capability counts at an exec from here on. */
static bool set_no_new_privs(struct error *error)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 ||
           error_system(error, "cannot set no_new_privs");
}

bool seccomp_confine_launcher(struct error *error)
{
    if (!set_no_new_privs(error))
        return false;
    struct seccomp_rules rules = rules_new(SCMP_ACT_ERRNO(ENOSYS));
    add_named(&rules, SCMP_ACT_ALLOW, allowed);
    add_named(&rules, SCMP_ACT_ALLOW, building);
    add_rule(&rules, SCMP_ACT_ALLOW, SCMP_SYS(clone3), 0, NULL);
    add_named(&rules, SCMP_ACT_ERRNO(EPERM), refused);
    if (rules.failure == 0)
        rules.failure = seccomp_load(rules.context);
    return rules_finish(&rules, error);
}

/* Asking for SCTP, DCCP or the like would have the host load its module. */
static void limit_protocols(struct seccomp_rules *rules, int family)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EPROTONOSUPPORT);
    struct scmp_arg_cmp tests[] = {SCMP_A0(SCMP_CMP_EQ, family),
                                   SCMP_A2(SCMP_CMP_GT, IPPROTO_ICMPV6)};
    add_rule(rules, refuse, SCMP_SYS(socket), COUNT_OF(tests), tests);
    tests[1] = SCMP_A2(SCMP_CMP_EQ, IPPROTO_DCCP);
    add_rule(rules, refuse, SCMP_SYS(socket), COUNT_OF(tests), tests);
    /* Given no protocol, these types choose them. */
    static const int types[] = {SOCK_SEQPACKET, SOCK_DCCP, SOCK_PACKET};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        tests[1] = SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, types[i]);
        add_rule(rules, refuse, SCMP_SYS(socket), COUNT_OF(tests), tests);
    }
}

/* Other families are little used and much attacked, and vsock leaves the network namespace. */
static void limit_sockets(struct seccomp_rules *rules)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    add_when(rules, refuse, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++) {
        if (family != AF_INET6)
            add_when(rules, refuse, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, family));
    }
    limit_protocols(rules, AF_INET);
    limit_protocols(rules, AF_INET6);
    struct scmp_arg_cmp netlink[] = {SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                                     SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE)};
    add_rule(rules, refuse, SCMP_SYS(socket), COUNT_OF(netlink), netlink);
    add_when(rules, refuse, SCMP_SYS(socketpair), SCMP_A0(SCMP_CMP_NE, AF_UNIX));
}

static void limit_script(struct seccomp_rules *rules)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    add_named(rules, refuse, building);
    add_rule(rules, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0, NULL);
    for (size_t i = 0; i < COUNT_OF(namespace_flags); i++)
        add_when(rules, refuse, SCMP_SYS(clone), has_bit(0, namespace_flags[i]));
    for (size_t i = 0; i < COUNT_OF(refused_ioctls); i++)
        add_when(rules, refuse, SCMP_SYS(ioctl), int_is(1, refused_ioctls[i]));
    /* Init shares the script's uid, so the script could otherwise starve its watchdog. */
    add_when(rules, refuse, SCMP_SYS(prlimit64), int_is(0, 1));
    limit_sockets(rules);
}

static void watch_call(struct seccomp_rules *rules, uint32_t action,
                       const struct watched_syscall *call)
{
    static const uint32_t writing[] = {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC};
    static const uint32_t attaching[] = {PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE};
    if (call->purpose == SYSCALL_OPEN) {
        for (size_t i = 0; i < COUNT_OF(writing); i++)
            add_when(rules, action, call->number, has_bit(call->subject.name + 1, writing[i]));
    } else if (call->purpose == SYSCALL_PTRACE) {
        for (size_t i = 0; i < COUNT_OF(attaching); i++)
            add_when(rules, action, call->number, int_is(0, attaching[i]));
    } else if (call->purpose == SYSCALL_CONNECT) {
        add_when(rules, action, call->number, SCMP_CMP(call->subject.name, SCMP_CMP_NE, 0));
    } else {
        add_rule(rules, action, call->number, 0, NULL);
    }
}

static bool needs_help(enum syscall_purpose purpose)
{
    return purpose == SYSCALL_RENAME || purpose == SYSCALL_LINK || purpose == SYSCALL_SYSINFO ||
           purpose == SYSCALL_PTRACE || purpose == SYSCALL_ALLOCATE;
}

/* A session works in a plain folder, at full speed: none of its usual file calls stops. */
static bool is_watched(enum syscall_purpose purpose, bool in_session)
{
    switch (purpose) {
    case SYSCALL_OPEN:
    case SYSCALL_OPEN_HOW:
    case SYSCALL_WRITE:
    case SYSCALL_NAME:
    case SYSCALL_MAKE_FOLDER:
    case SYSCALL_RENAME:
    case SYSCALL_LINK:
    case SYSCALL_CHANGE_FOLDER:
        return !in_session;
    case SYSCALL_ALLOCATE:
        return in_session;
    default:
        return true;
    }
}

/*
 * A session's commands share a uid, and one must not take over another's process. Init, as their
 * tracer, decides on ptrace; these are the other ways in. /proc/PID/mem is on a read-only mount.
 */
static void keep_commands_apart(struct seccomp_rules *rules, enum interception interception)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    add_named(rules, refuse, WORDS("process_vm_writev pidfd_getfd"));
    if (interception == INTERCEPT_NONE)
        add_named(rules, refuse, WORDS("ptrace"));
}

static void watch_calls(struct seccomp_rules *rules, enum interception interception,
                        bool in_session)
{
    for (size_t i = 0; i < watched_syscall_count; i++) {
        if (!is_watched(watched_syscalls[i].purpose, in_session))
            continue;
        if (interception == INTERCEPT_NOTIFY)
            watch_call(rules, SCMP_ACT_NOTIFY, &watched_syscalls[i]);
        else if (interception == INTERCEPT_PTRACE && needs_help(watched_syscalls[i].purpose))
            watch_call(rules, SCMP_ACT_TRACE(0), &watched_syscalls[i]);
    }
    if (interception == INTERCEPT_PTRACE)
        add_when(rules, SCMP_ACT_TRACE(0), SCMP_SYS(clone), has_bit(0, CLONE_UNTRACED));
    /* A script can be its own tracer, so the CPU limit cannot rest on one: this does nothing. */
    if (interception != INTERCEPT_NOTIFY)
        add_rule(rules, SCMP_ACT_ERRNO(0), SCMP_SYS(sched_setaffinity), 0, NULL);
}

static void emit(struct buffer *program, uint16_t code, uint32_t value, size_t if_true,
                 size_t if_false)
{
    struct sock_filter instruction = {code, (uint8_t)if_true, (uint8_t)if_false, value};
    buffer_add(program, &instruction, sizeof instruction);
}

static void emit_id_check(struct buffer *program, size_t argument, uint32_t own)
{
    size_t lower_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(uint32_t) : 0;
    size_t entry = offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t) + lower_half;
    emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)entry, 0, 0);
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, own, 2, 0);
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, UINT32_MAX, 1, 0);
    emit(program, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM, 0, 0);
}

/*
 * Only the script's own ids are mapped, and the kernel answers any other with EINVAL. Programs such
 * as fakeroot expect the EPERM that an ordinary user gets. libseccomp cannot compare one argument
 * twice, so these instructions go before its own. The launcher's filter checks the architecture.
 */
static void refuse_other_ids(struct buffer *program, struct owner owner)
{
    for (size_t i = 0; i < COUNT_OF(calls_with_ids); i++) {
        const char *arguments = calls_with_ids[i].arguments;
        OWNED_BUFFER struct buffer checks = {0};
        if (calls_with_ids[i].number < 0)
            continue;
        for (size_t at = strspn(arguments, "-"); arguments[at]; at++)
            emit_id_check(&checks, at, arguments[at] == 'u' ? owner.uid : owner.gid);
        emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
        emit(program, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)calls_with_ids[i].number, 0,
             checks.size / sizeof(struct sock_filter));
        buffer_add(program, checks.data, checks.size);
    }
}

static int load(const struct buffer *program, unsigned flags)
{
    struct sock_fprog filter = {program->size / sizeof(struct sock_filter), (void *)program->data};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

/* In a child, since no filter can be taken off again. */
static bool listener_is_taken(void)
{
    OWNED_BUFFER struct buffer program = {0};
    emit(&program, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER) < 0 && errno == EBUSY);
    return child > 0 && waitpid(child, &status, 0) == child && status == W_EXITCODE(1, 0);
}

static enum interception best_interception(void)
{
    if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER || !listener_is_taken())
        return INTERCEPT_NOTIFY;
    return ptrace_restart_is_possible() ? INTERCEPT_PTRACE : INTERCEPT_NONE;
}

static bool compile(struct buffer *program, enum interception interception, struct owner owner,
                    bool in_session, struct error *error)
{
    OWNED_FD int file = fd_from_bytes("", 0, error);
    if (file < 0)
        return false;
    refuse_other_ids(program, owner);
    struct seccomp_rules rules = rules_new(SCMP_ACT_ALLOW);
    limit_script(&rules);
    watch_calls(&rules, interception, in_session);
    if (in_session)
        keep_commands_apart(&rules, interception);
    if (rules.failure == 0)
        rules.failure = seccomp_export_bpf(rules.context, file);
    lseek(file, 0, SEEK_SET);
    return rules_finish(&rules, error) && fd_read_all(file, SIZE_MAX, program, error);
}

bool seccomp_compile_child(struct seccomp_filter *filter, struct owner owner, struct error *error)
{
    filter->interception = best_interception();
    return compile(&filter->one_off, filter->interception, owner, false, error) &&
           compile(&filter->session, filter->interception, owner, true, error);
}

bool seccomp_confine_child(const struct seccomp_filter *filter, bool in_session, int *listener,
                           struct error *error)
{
    if (!set_no_new_privs(error))
        return false;
    bool listens = filter->interception == INTERCEPT_NOTIFY;
    int result = load(in_session ? &filter->session : &filter->one_off,
                      listens ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0);
    *listener = listens ? result : -1;
    return result >= 0 || error_system(error, "cannot load the system call filter");
}
