/* A delegated cgroup from the user's systemd, where there is one. */
#pragma once

#include <sys/types.h>

/*
 * Asks for a scope that holds the launcher alone, and waits a short while for it to be moved there.
 * The engine stays where it was started. Nothing is reported: the launcher uses what it then finds.
 */
void scope_request(pid_t launcher);
