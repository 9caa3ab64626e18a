/*
 * One repository, with its two sides: the host's, which is only read here, and the draft's. `base`
 * is the state that the draft was last given, so a value that differs from it on one side was
 * changed there. sides.c reads and writes them, and repository.c merges them.
 */
#pragma once

#include "engine/base/map.h"
#include "engine/base/path.h"
#include "engine/base/u64_map.h"
#include "engine/workspace/git/config.h"
#include "engine/workspace/git/state.h"

/* What the repositories of a draft share. Paths in it are from the top. */
struct git_site {
    char *top;
    char *workspace;
    char *folder; /* for our own files */
    char *program;
    char *users_hooks;      /* their core.hooksPath, or NULL */
    int root;               /* the draft's folder for the top */
    int inotify;            /* or -1 */
    struct u64_map watches; /* the struct git_side of each */
    struct git_sources sources;
    struct strings hidden; /* a path set */
    struct map said;       /* notes that are not to be repeated */
    struct {
        struct git_repository **items;
        size_t count;
    } repositories; /* each after any that holds it */
};

struct git_side {
    struct git_layout layout;
    struct git_files files; /* by the host's names */
    struct git_files state;
    char *failure;        /* why there is no state */
    uint64_t identity;    /* of its folder */
    uint64_t fingerprint; /* of its state; 0 until that is needed */
    bool exists;
    bool stale;
    bool unwatched;
    bool touched; /* by anything at all */
};

/* What a waiting change set makes of the state. */
struct git_held {
    char *id;
    struct git_files changes;
};

struct git_repository {
    struct git_site *site;
    char *path;   /* of its common folder in the draft */
    char *folder; /* for our own files */
    /*
     * The OWN of a linked worktree whose common folder the draft cannot hold in its place. In the
     * draft it is the main worktree, and the main one has its name. Or "".
     */
    char *primary;
    bool trusted; /* the operator named it, so it may lead to files elsewhere */
    bool is_module;
    bool is_hidden;       /* with its folder, since the draft was given it */
    struct git_side host; /* its state is what the draft is to have */
    struct git_side draft;
    struct host_config config;
    struct hash config_read;   /* of the file as it then was; empty if it is to be read */
    struct strings run_by_git; /* absolute: hooks and settings that are files in the workspace */

    struct git_files base;
    struct git_files differences; /* the changes from `base` to the draft's state */
    struct {
        struct git_held *items;
        size_t count;
    } sets; /* the oldest first */
    struct {
        int64_t copied;  /* the draft has had all objects that the host had then */
        int64_t checked; /* no script had then changed the draft's objects */
    } times;
    uint64_t packs;   /* a fingerprint of the host's, as of the last pruning */
    uint64_t version; /* of what would come out; 0 for nothing */
    uint64_t refused; /* a version that cannot be kept */
    bool unheld;
    bool unmerged;
    bool lacks_objects;
};

/* sides.c */

/* Marks the sides that have changed as stale. */
void git_site_poll(struct git_site *site);
void git_site_note(struct git_site *site, struct strings *notes, const char *format, ...)
    PRINTF_LIKE(3);
/* The file that an index/ or flags/ key is about, or NULL. The caller frees it. */
char *git_side_file_of(const struct git_repository *repository, const char *key);
/* Is that file hidden, or outside the workspace? */
bool git_side_lacks_file(const struct git_repository *repository, const char *key);
/* A path in the common folder as the other side names it. The caller frees it. */
char *git_side_swap(const struct git_repository *repository, const char *path);
/* The common folder, or -1. */
int git_side_open(const struct git_repository *repository, const struct git_side *side);
/* False if it was not stale. */
bool git_side_refresh(struct git_repository *repository, struct git_side *side);
void git_side_free(struct git_side *side);
void git_worktrees_free(struct git_worktrees *worktrees);
/* Fails with EBUSY, and changes nothing, while Git is at work there. */
bool git_side_change_draft(struct git_repository *repository, const struct git_files *changes,
                           struct error *error);
/* Leaves nothing of the draft's side but its objects, and gives it the host's state. */
bool git_side_rewrite_draft(struct git_repository *repository, struct error *error);
/* Removes a `.git`, and the folders above it that are then empty and not on the host. */
bool git_site_remove(const struct git_site *site, const char *path, struct error *error);

/* offer.c */

/* Adds to the host's state what the draft gets besides: settings, hooks and flags. */
bool git_offer(struct git_repository *repository, struct error *error);
/* The files for ~/.config/git. */
bool git_offer_users_files(struct git_site *site, struct git_files *files, struct error *error);

/* repository.c */

/* Adds it to the site. */
struct git_repository *git_repository_open(struct git_site *site, const char *path,
                                           const char *host, const char *primary);
void git_repository_close(struct git_repository *repository);
/* Brings `differences`, `version` and `unheld` up to date with the draft. */
void git_repository_compare(struct git_repository *repository);
bool git_repository_follow(struct git_repository *repository, struct strings *notes,
                           struct error *error);
/* Has it changes of a script's that are neither kept nor discarded? */
bool git_repository_holds_work(const struct git_repository *repository);
/* What the waiting sets but `id` change. */
void git_repository_held(const struct git_repository *repository, const char *id,
                         struct git_files *held);
/* What may come out beyond that. False if none of it is a change by itself. */
bool git_repository_outgoing(const struct git_repository *repository, const struct git_files *held,
                             struct git_files *changes);
/* Notes what the set `id` changes; NULL for nothing. */
bool git_repository_hold(struct git_repository *repository, const char *id,
                         const struct git_files *changes, struct error *error);
bool git_repository_settle(struct git_repository *repository, const char *id, bool stays,
                           struct strings *notes, struct error *error);
/* Could a later script tell that an earlier one was there? */
bool git_repository_has_leftovers(const struct git_repository *repository);
bool git_repository_clean(struct git_repository *repository, struct error *error);

/* stores.c */

void git_stores_open(struct git_repository *repository, int folder);
/* Gives the draft the host's objects: `all` that it lacks, or those that are new. */
bool git_stores_copy(struct git_repository *repository, bool all, struct error *error);
bool git_stores_prune(struct git_repository *repository, struct error *error);
/* Together these make the draft's objects the host's again, whatever a script did to them. */
bool git_stores_remove_changed(const struct git_repository *repository, struct error *error);
bool git_stores_refill(struct git_repository *repository, struct error *error);
/* Makes, unless it is there, a repository for sealed calls that borrows the host's objects. */
int git_stores_make(const struct git_repository *repository, const char *path,
                    const struct buffer *shallow, struct error *error);
/* Adds a line for each object that the text names. */
void git_add_mentions(struct buffer *lines, const char *text, size_t hash_size);
/* Adds a line of "^OBJECT" for each ref, as it is with the changes made. */
void git_add_exclusions(struct buffer *lines, const struct git_files *state,
                        const struct git_files *changes);
bool git_repository_is_partial(const struct git_repository *repository);
