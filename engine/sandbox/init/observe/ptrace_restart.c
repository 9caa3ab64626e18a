#include "engine/sandbox/init/observe/ptrace_restart.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#ifdef __x86_64__

/* The kernel's ERESTARTSYS, ERESTARTNOINTR and ERESTARTNOHAND, which only a tracer sees. */
enum { RESTART_IF_ASKED = 512, RESTART_ALWAYS = 513, RESTART_UNLESS_HANDLED = 514 };

/* A wait with a time limit would begin it anew, which is worse than the EINTR that it gets. */
static bool waits_for_ever(long number, const uint64_t *arguments)
{
    return number == SYS_semop || (number == SYS_rt_sigtimedwait && !arguments[2]) ||
           ((number == SYS_semtimedop || number == SYS_epoll_pwait2) && !arguments[3]) ||
           ((number == SYS_epoll_wait || number == SYS_epoll_pwait) && (int)arguments[3] < 0);
}

static struct syscall_args syscall_in(pid_t thread, const struct user_regs_struct *state)
{
    return (struct syscall_args){
        syscall_find((long)state->orig_rax),
        thread,
        {state->rdi, state->rsi, state->rdx, state->r10, state->r8, state->r9}};
}

static long long restart_result(pid_t thread, const struct user_regs_struct *state)
{
    long long result = (long long)state->rax;
    long number = (long)state->orig_rax;
    struct syscall_args call = syscall_in(thread, state);
    if (result == -RESTART_IF_ASKED && call.watched && !syscall_can_block(&call))
        return -RESTART_ALWAYS;
    /* Only a traced thread is woken by a signal that it ignores. */
    if (result == -EINTR && waits_for_ever(number, call.arguments))
        return -RESTART_UNLESS_HANDLED;
    return result;
}

static void fix_restart(pid_t thread)
{
    struct user_regs_struct state;
    if (ptrace(PTRACE_GETREGS, thread, 0, &state) < 0)
        return;
    long long result = restart_result(thread, &state);
    if (result != (long long)state.rax)
        ptrace(PTRACE_POKEUSER, thread, offsetof(struct user_regs_struct, rax), result);
}

bool ptrace_restart_seize(pid_t process, bool hear_calls)
{
    long options = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                   (hear_calls ? PTRACE_O_TRACESECCOMP : 0);
    return ptrace(PTRACE_SEIZE, process, 0, options) == 0;
}

bool ptrace_restart_read_syscall(pid_t thread, int status, struct syscall_args *call)
{
    struct user_regs_struct state;
    if (status >> 16 != PTRACE_EVENT_SECCOMP || ptrace(PTRACE_GETREGS, thread, 0, &state) < 0)
        return false;
    /* LeakSanitizer asks for an untraced helper, whose calls would then have nobody to stop for. */
    if (state.orig_rax == SYS_clone)
        ptrace(PTRACE_POKEUSER, thread, offsetof(struct user_regs_struct, rdi),
               state.rdi & ~(unsigned long long)CLONE_UNTRACED);
    *call = syscall_in(thread, &state);
    return call->watched != NULL;
}

void ptrace_restart_answer(pid_t thread, int result)
{
    if (result == SYSCALL_CONTINUE)
        return;
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user_regs_struct, orig_rax), -1L);
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user_regs_struct, rax), (long)result);
}

#else

/* Elsewhere the kernel settles how a call restarts before the tracer is asked. */
static void fix_restart(UNUSED pid_t thread)
{
}

bool ptrace_restart_seize(UNUSED pid_t process, UNUSED bool hear_calls)
{
    return false;
}

bool ptrace_restart_read_syscall(UNUSED pid_t thread, UNUSED int status,
                                 UNUSED struct syscall_args *call)
{
    return false;
}

void ptrace_restart_answer(UNUSED pid_t thread, UNUSED int result)
{
}

#endif

bool ptrace_restart_is_possible(void)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(pause());
    }
    if (child < 0)
        return false;
    bool raised = ptrace_restart_seize(child, true);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return raised;
}

void ptrace_restart_resume(pid_t thread, int status, bool release)
{
    int event = status >> 16;
    long signal = event == 0 ? WSTOPSIG(status) : 0;
    bool job_control = event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
    if (signal || release || (event == PTRACE_EVENT_STOP && !job_control))
        fix_restart(thread);
    ptrace(release ? PTRACE_DETACH : job_control ? PTRACE_LISTEN : PTRACE_CONT, thread, 0, signal);
}

bool ptrace_restart_interrupt(pid_t thread)
{
    return ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0;
}
