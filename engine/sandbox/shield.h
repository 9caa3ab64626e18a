/*
 * A watched call waits for init, and a signal in that moment would make it fail with EINTR, which
 * programs do not expect of open or rename. So init traces the script's threads, sees each signal
 * first, and has such a call start again once the handler has run.
 *
 * A thread can have only one tracer. Init lets go of any that a debugger in the script asks for,
 * and goes on observing it all the same.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Covers the process and all that it starts. Returns whether signals are now harmless. */
bool shield_raise(pid_t process);
/* Lets a thread go on from the stop that waitpid reported: traced, or else released. */
void shield_resume(pid_t thread, int status, bool release);
/* Asks a thread to stop, so that it can be released. False if it is not ours to release. */
bool shield_interrupt(pid_t thread);
