/*
 * Renames and links that work on a host's one file system, and would not in a sandbox.
 *
 * A rootless overlay refuses to rename a folder that has a part in a lower layer, and gives the
 * names of a lower file different inodes once it is linked. Just before the script tries either,
 * init puts a copy that lies wholly in the upper layer in its place.
 *
 * No rename crosses from /tmp or HOME to the run's folder, so init makes such a move itself.
 */
#pragma once

#include "engine/sandbox/init/observe/syscall_args.h"
#include "engine/sandbox/init/workdir.h"
#include "engine/sandbox/kernel.h"

/* A thread that was interrupted while init moved something for it will ask again. */
struct emulated_move {
    pid_t thread;
    bool interrupted;
    char *names;
};

struct rename_fixup {
    const struct workdir *folder;
    struct progress_hook progress;
    struct emulated_move moves[256]; /* the latest, by thread */
};

/* Takes a rename or a link, and returns its result or SYSCALL_CONTINUE. */
int rename_fixup_syscall(struct rename_fixup *fixup, const struct syscall_args *call);
void rename_fixup_interrupted(struct rename_fixup *fixup, pid_t thread);
