#include "engine/sandbox/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "engine/base/file.h"
#include "engine/sandbox/call.h"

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

/* For building a sandbox, and not for its script. So is clone3, whose flags no filter sees. */
static const char *const building[] = {
    "unshare setns mount umount2 pivot_root open_tree move_mount mount_setattr sethostname", NULL};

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

enum { SOCKET_TYPE_MASK = 0xf };

struct rules {
    scmp_filter_ctx context;
    int failure;
};

static void add_rule(struct rules *rules, uint32_t action, int call, unsigned count,
                     const struct scmp_arg_cmp *tests)
{
    /* A negative number is a call that this architecture does not have. */
    if (call >= 0 && rules->failure == 0)
        rules->failure = seccomp_rule_add_array(rules->context, action, call, count, tests);
}

static void add_named(struct rules *rules, uint32_t action, const char *const *lines)
{
    for (; *lines; lines++) {
        OWNED_MEMORY char *names = text_copy(*lines);
        for (char *rest = names; rest;)
            add_rule(rules, action, seccomp_syscall_resolve_name(strsep(&rest, " ")), 0, NULL);
    }
}

static void add_when(struct rules *rules, uint32_t action, int call, struct scmp_arg_cmp test)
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

static struct rules rules_new(uint32_t otherwise)
{
    struct rules rules = {must_exist(seccomp_init(otherwise))};
    seccomp_attr_set(rules.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    seccomp_attr_set(rules.context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    return rules;
}

static bool rules_finish(struct rules *rules, struct error *error)
{
    seccomp_release(rules->context);
    errno = -rules->failure;
    return rules->failure == 0 || error_system(error, "cannot set up the system call filter");
}

bool filter_confine_launcher(struct error *error)
{
    struct rules rules = rules_new(SCMP_ACT_ERRNO(ENOSYS));
    add_named(&rules, SCMP_ACT_ALLOW, allowed);
    add_named(&rules, SCMP_ACT_ALLOW, building);
    add_rule(&rules, SCMP_ACT_ALLOW, SCMP_SYS(clone3), 0, NULL);
    add_named(&rules, SCMP_ACT_ERRNO(EPERM), refused);
    if (rules.failure == 0)
        rules.failure = seccomp_load(rules.context);
    return rules_finish(&rules, error);
}

/* Asking for SCTP, DCCP or the like would have the host load its module. */
static void limit_protocols(struct rules *rules, int family)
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
static void limit_sockets(struct rules *rules)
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

static void limit_script(struct rules *rules)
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

static void watch_call(struct rules *rules, const struct watched_call *call)
{
    static const uint32_t writing[] = {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC};
    static const uint32_t attaching[] = {PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE};
    if (call->purpose == CALL_OPEN) {
        for (size_t i = 0; i < COUNT_OF(writing); i++)
            add_when(rules, SCMP_ACT_NOTIFY, call->number,
                     has_bit(call->subject.name + 1, writing[i]));
    } else if (call->purpose == CALL_TRACE) {
        for (size_t i = 0; i < COUNT_OF(attaching); i++)
            add_when(rules, SCMP_ACT_NOTIFY, call->number, int_is(0, attaching[i]));
    } else if (call->purpose == CALL_CONNECT) {
        add_when(rules, SCMP_ACT_NOTIFY, call->number,
                 SCMP_CMP(call->subject.name, SCMP_CMP_NE, 0));
    } else {
        add_rule(rules, SCMP_ACT_NOTIFY, call->number, 0, NULL);
    }
}

bool filter_compile_script(struct buffer *program, struct error *error)
{
    OWNED_FD int file = fd_from_bytes("", 0, error);
    if (file < 0)
        return false;
    struct rules rules = rules_new(SCMP_ACT_ALLOW);
    limit_script(&rules);
    for (size_t i = 0; i < watched_call_count; i++)
        watch_call(&rules, &watched_calls[i]);
    if (rules.failure == 0)
        rules.failure = seccomp_export_bpf(rules.context, file);
    lseek(file, 0, SEEK_SET);
    return rules_finish(&rules, error) && fd_read_all(file, SIZE_MAX, program, error);
}

int filter_confine_script(const struct buffer *program, struct error *error)
{
    struct sock_fprog filter = {program->size / sizeof(struct sock_filter), (void *)program->data};
    int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (listener < 0)
        error_format_errno(
            error, errno == EBUSY ? "another supervisor already hears this program's system calls"
                                  : "cannot load the system call filter");
    return listener;
}
