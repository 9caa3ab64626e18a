/*
 * Git for scripts. The real .git stays hidden. Each run gets a plain stand-in for it, with the refs
 * and the index, no hooks, harmless settings, and the real objects read-only. What the run leaves
 * there is untrusted: it is read as data, checked and rebuilt by the host's git in a folder that no
 * script has written, and only then becomes deltas of the change set.
 */
#pragma once

#include "engine/workspace/git/git_changes.h"
#include "engine/workspace/git/index_file.h"

/* Below a run's own folder. */
#define GIT_OBJECTS GIT_NAME "/objects"
#define GIT_LAYER "layer"
#define GIT_ORIGINAL "original"

struct repository {
    char *program;
    char *workspace;
    char *common; /* the folder with the objects and refs */
    char *own;    /* the one with HEAD and the index; in a linked worktree it is below `common` */
    char *objects;
    int64_t hash_size; /* in bytes */
};

/* Fails, with the cause, where scripts cannot be given the workspace's repository. */
bool repository_open(struct repository *repository, const char *workspace, struct error *error);
void repository_free(struct repository *repository);
/* What Git tracks. Also after a failed open, as far as it can be read. */
bool repository_read_index(const struct repository *repository, struct index_file *entries,
                           struct error *error);

/*
 * Makes GIT_LAYER in an empty folder, and may leave a hidden file beside that for the next call.
 * The script will find the real objects at `objects_inside`.
 */
bool repository_prepare(const struct repository *repository, const char *folder,
                        const struct strings *hidden, const char *objects_inside,
                        struct error *error);

/* Fails if the run left the repository in a state that cannot be kept. Notes are for proposers. */
bool repository_collect(const struct repository *repository, const char *folder, int written,
                        struct git_changes *git_changes, struct strings *notes,
                        struct error *error);
