/*
 * The folder that a script works in. It is an overlay of, from the top:
 *
 *     upper    what the run writes: in the store, or in the spool where tmpfs lacks xattrs
 *     script   the script, under its own name in its starting folder
 *     layers   the job's
 *     mask     a whiteout for each hidden path
 *     base     the host folder, or the inputs
 *
 * Where an overlay cannot rest on the lower three, a copy of them stands in. Where there can be no
 * overlay at all, the script works in that copy itself.
 */
#pragma once

#include "engine/sandbox/init/copy.h"
#include "engine/sandbox/launcher/mount_apply.h"
#include "engine/sandbox/launcher/state.h"

struct run_folder {
    const struct commission *commission;
    struct stage *stage;
    const char *path; /* in the sandbox */
    int top;
    int spool; /* this run's folder on disk, or -1 */

    bool is_overlay;
    bool on_disk;
    int writes;           /* the upper layer, or the copy */
    struct layers lowers; /* below the script */
    struct snapshot snapshot;

    int script_home;    /* the folder of the script's layer, or of the copy, that it goes into */
    char *script_place; /* the same, relative to the top */
};

/* `job` is NULL for the empty folder of a sandbox that is built ahead of need. */
bool folder_attach(struct run_folder *folder, const struct job *job, struct error *error);
/* After sealing. Says where to start, and corrects the script's name in the command. */
bool folder_add_script(struct run_folder *folder, const struct job *job, struct launch *launch,
                       struct error *error);

/* How much the run has written outside the store. */
int64_t folder_disk_use(const struct run_folder *folder);
bool folder_bundle(struct run_folder *folder, struct bundle_writer *writer, struct error *error);
