#include "engine/base/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "engine/base/message.h"
#include "engine/base/process.h"

/* None of these takes a path or names another process. */
static const struct confine_rule common_rules[] = {
    {SYS_read},
    {SYS_write},
    {SYS_recvmsg},
    /* With this flag a send is a connect. */
    {SYS_sendmsg, {CONFINE_LACKS(2, MSG_FASTOPEN)}},
    {SYS_close},
    {SYS_brk},
    {SYS_mmap, {CONFINE_LACKS(2, PROT_EXEC)}},
    {SYS_mremap},
    {SYS_munmap},
    {SYS_madvise, {CONFINE_EQUALS(2, MADV_DONTNEED)}},
    {SYS_clock_gettime},
    {SYS_getrandom},
    {SYS_restart_syscall},
    {SYS_rt_sigreturn},
    {SYS_exit_group},
#ifdef __SANITIZE_ADDRESS__ /* which asks before each function that does not return */
    {SYS_sigaltstack},
#endif
};

pid_t confine_start(const char *name, int *socket, struct error *error)
{
    int pair[2];
    if (!message_pair(pair, error))
        return -1;
    pid_t child = process_start_self(name, pair[1], error);
    fd_close(&pair[1]);
    if (child < 0)
        fd_close(&pair[0]);
    *socket = pair[0];
    return child;
}

/* The parent made the socket pair, so its credentials tell whether it died before the prctl. */
bool confine_die_with_parent(void)
{
    struct ucred maker;
    socklen_t size = sizeof maker;
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           getsockopt(CONFINE_PARENT_FD, SOL_SOCKET, SO_PEERCRED, &maker, &size) == 0 &&
           maker.pid == getppid();
}

static bool lower_limit(int resource, uint64_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = value < limit.rlim_max ? value : limit.rlim_max;
    return setrlimit(resource, &limit) == 0;
}

static bool lower_limits(const struct confinement *confinement)
{
#ifndef __SANITIZE_ADDRESS__ /* which reserves terabytes */
    if (!lower_limit(RLIMIT_AS, confinement->memory_limit))
        return false;
#endif
    return lower_limit(RLIMIT_NOFILE, confinement->descriptor_limit) &&
           lower_limit(RLIMIT_FSIZE, confinement->file_size_limit) && lower_limit(RLIMIT_CORE, 0);
}

/* The filter is written out by hand, since libseccomp takes 2 ms to compile even a short list. */
struct bpf_program {
    struct sock_filter *items;
    size_t count;
};

static void emit(struct bpf_program *program, uint16_t code, uint32_t value)
{
    *list_add(program) = (struct sock_filter){.code = code, .k = value};
}

/* Each comparison goes on if it holds, and otherwise jumps to the next rule. */
static void emit_rule(struct bpf_program *program, const struct confine_rule *rule)
{
    const size_t low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(uint32_t) : 0;
    const size_t start = program->count;
    emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)rule->number);
    for (size_t i = 0; i < COUNT_OF(rule->when) && rule->when[i].mask; i++) {
        size_t at = offsetof(struct seccomp_data, args) + rule->when[i].argument * sizeof(uint64_t);
        emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)(at + low_half));
        emit(program, BPF_ALU | BPF_AND | BPF_K, rule->when[i].mask);
        emit(program, BPF_JMP | BPF_JEQ | BPF_K, rule->when[i].value);
    }
    emit(program, BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    for (size_t at = start; at < program->count; at++) {
        if (BPF_CLASS(program->items[at].code) == BPF_JMP)
            program->items[at].jf = (uint8_t)(program->count - at - 1);
    }
}

static bool load_filter(const struct confinement *confinement)
{
    struct bpf_program program = {0};
    /* Another architecture gives the same numbers to other calls. */
    emit(&program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch));
    *list_add(&program) = (struct sock_filter){BPF_JMP | BPF_JEQ | BPF_K, .jt = 1,
                                               .k = seccomp_arch_native()};
    emit(&program, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    for (size_t i = 0; i < confinement->rule_count; i++)
        emit_rule(&program, &confinement->rules[i]);
    for (size_t i = 0; i < COUNT_OF(common_rules); i++)
        emit_rule(&program, &common_rules[i]);
    emit(&program, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
    OWNED_MEMORY struct sock_filter *instructions = program.items;
    struct sock_fprog filter = {(unsigned short)program.count, instructions};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0;
}

bool confine_self(const struct confinement *confinement, struct error *error)
{
    prctl(PR_SET_NAME, confinement->name);
    /* The filter comes last, as it refuses the other steps; loading it needs no_new_privs. */
    if (!confine_die_with_parent() || chdir("/") < 0 || !lower_limits(confinement) ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        !load_filter(confinement))
        return error_system(error, "cannot confine %s", confinement->name);
    /* An outer filter can make seccomp() do nothing and report success. */
    OWNED_FD int root = open("/", O_PATH | O_CLOEXEC);
    return root < 0 ||
           error_set(error, "cannot confine %s: seccomp has no effect here", confinement->name);
}
