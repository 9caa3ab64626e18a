#include "engine/sandbox/shield.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "engine/sandbox/call.h"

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

static long long mended_result(pid_t thread, const struct user_regs_struct *state)
{
    long long result = (long long)state->rax;
    long number = (long)state->orig_rax;
    struct call call = {call_find(number),
                        thread,
                        {state->rdi, state->rsi, state->rdx, state->r10, state->r8, state->r9}};
    if (result == -RESTART_IF_ASKED && call.watched && !call_can_block(&call))
        return -RESTART_ALWAYS;
    /* Only a traced thread is woken by a signal that it ignores. */
    if (result == -EINTR && waits_for_ever(number, call.arguments))
        return -RESTART_UNLESS_HANDLED;
    return result;
}

static void mend_interruption(pid_t thread)
{
    struct user_regs_struct state;
    if (ptrace(PTRACE_GETREGS, thread, 0, &state) < 0)
        return;
    long long result = mended_result(thread, &state);
    if (result != (long long)state.rax)
        ptrace(PTRACE_POKEUSER, thread, offsetof(struct user_regs_struct, rax), result);
}

bool shield_raise(pid_t process)
{
    long options = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    return ptrace(PTRACE_SEIZE, process, 0, options) == 0;
}

#else

/* Elsewhere the kernel settles how a call restarts before the tracer is asked. */
static void mend_interruption(UNUSED pid_t thread)
{
}

bool shield_raise(UNUSED pid_t process)
{
    return false;
}

#endif

void shield_resume(pid_t thread, int status, bool release)
{
    int event = status >> 16;
    long signal = event == 0 ? WSTOPSIG(status) : 0;
    bool job_control = event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
    if (signal || release)
        mend_interruption(thread);
    ptrace(release ? PTRACE_DETACH : job_control ? PTRACE_LISTEN : PTRACE_CONT, thread, 0, signal);
}

bool shield_interrupt(pid_t thread)
{
    return ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0;
}
