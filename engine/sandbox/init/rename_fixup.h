/*
 * Renames and links that work on a host's one file system, and would not in a sandbox.
 *
 * A rootless overlay refuses to rename a folder that has a part in a lower layer, and gives the
 * names of a lower file different inodes once it is linked. Just before the script tries either,
 * init puts a twin that lies wholly in the upper layer in its place.
 *
 * No rename crosses from /tmp or HOME to the run's folder, so init makes such a move itself.
 */
#pragma once

#include "engine/sandbox/init/observe/syscall_args.h"
#include "engine/sandbox/init/twin.h"
#include "engine/sandbox/init/workdir.h"

/* A thread that was interrupted while init moved something for it will ask again. */
struct move {
    pid_t thread;
    bool interrupted;
    char *names;
};

struct lifter {
    const struct run_folder *folder;
    struct pacer pacer;
    struct move moves[256]; /* the latest, by thread */
};

/* Takes a rename or a link, and returns its result or CALL_GO_ON. */
int lift_for_call(struct lifter *lifter, const struct call *call);
void lift_note_interruption(struct lifter *lifter, pid_t thread);
