/*
 * The folder that a script works in. It is an overlay of, from the top:
 *
 *     upper    what the run writes: in the store, or in the spool where tmpfs lacks xattrs
 *     script   the script, under its own name in its starting folder
 *     mask     a whiteout for each hidden path
 *     base     the host folder, or the inputs
 *
 * Where an overlay cannot rest on the lower two, a copy of them stands in. Where there can be no
 * overlay at all, the script works in that copy itself.
 */
#pragma once

#include "engine/sandbox/init/snapshot.h"
#include "engine/sandbox/launcher/launcher.h"
#include "engine/sandbox/launcher/mount_apply.h"

struct workdir {
    const struct init_args *args;
    struct new_root *root;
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
    bool has_script;
};

bool workdir_mount(struct workdir *folder, const struct sandbox_spec *spec, struct error *error);
/* After pivot_root. Corrects the request's starting folder, and the script's path in its argv. */
bool workdir_add_script(struct workdir *folder, struct exec_request *request, struct error *error);

/* Checks the script's name, and has it start in `usual` if its own start is no folder. */
bool start_settle(struct command_spec *command, const char *usual, struct error *error);
/* Adds a note if that happened. `wanted` may be NULL. */
void start_explain(const char *wanted, const char *start, struct strings *notes);

/* How much the run has written outside the store. */
int64_t workdir_disk_use(const struct workdir *folder);
/* Adds all changes since it was mounted. Call while no process runs. */
bool workdir_bundle(struct workdir *folder, struct bundle_writer *writer, struct error *error);
