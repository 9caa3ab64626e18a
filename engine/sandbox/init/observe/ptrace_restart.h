/*
 * A watched call waits for init, and a signal in that moment would make it fail with EINTR, which
 * programs do not expect of open or rename. So init traces the script's threads, sees each signal
 * first, and has such a call start again once the handler has run.
 *
 * A thread can have only one tracer. Init lets go of any that a debugger in the script asks for,
 * and goes on observing it all the same.
 *
 * Where init can have no seccomp listener, the calls that need its help stop for it as the tracer.
 */
#pragma once

#include "engine/sandbox/init/observe/syscall_args.h"

/* Covers the process and all that it starts. Returns whether signals are now harmless. */
bool ptrace_restart_seize(pid_t process, bool hear_calls);
bool ptrace_restart_is_possible(void);
/* Is this stop, as waitpid reported it, one before a watched call? Then it fills in the call. */
bool ptrace_restart_read_syscall(pid_t thread, int status, struct syscall_args *call);
/* Gives such a call its result, unless that is SYSCALL_CONTINUE. The thread stays stopped. */
void ptrace_restart_answer(pid_t thread, int result);
/* Lets a thread go on from the stop that waitpid reported: traced, or else released. */
void ptrace_restart_resume(pid_t thread, int status, bool release);
/* Asks a thread to stop until it is resumed. False if init is not its tracer. */
bool ptrace_restart_interrupt(pid_t thread);
