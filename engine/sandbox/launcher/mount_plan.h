/* What a script sees of the file system, apart from its folder: the mount plan, as data. */
#pragma once

#include "engine/sandbox/launcher/identity.h"
#include "engine/sandbox/protocol.h"

struct mount_plan {
    struct mount_entries shared; /* made once, and copied with the mount namespace */
    struct mount_entries own;    /* made for each sandbox */
    struct strings concealed;    /* real paths, with each that a second mount gives them */
};

/* Reads the host, and changes nothing. Free the plan either way. */
bool mount_plan_make(const struct launcher_setup *setup, const struct identity *identity,
                     struct mount_plan *mounts, struct error *error);
/* The same for one more path in a running session. It is all in `own`. */
bool mount_plan_addition(const struct launcher_setup *setup, const struct expose_request *request,
                         struct mount_plan *mounts, struct error *error);
/* The real path of one that is to be exposed, or NULL if it cannot be. The caller frees it. */
char *mount_plan_exposable(const char *path, struct error *error);
void mount_plan_free(struct mount_plan *mounts);

/* Adds the host's folders that all sandboxes see through one overlay. A plan holds only as long as
 * no name in any of them changes. */
void mount_plan_shared_folders(struct strings *folders);
