/*
 * A draft: a private plain copy of the workspace, less its secrets, that follows the workspace.
 * Nothing enters it but through the secret filter, and nothing leaves it but as a held change set.
 * A script may be changing it at any moment, and all in it is hostile.
 *
 * This is the engine's handle. The work is done by a process of the draft's own, in order of
 * asking. All that matters is on disk: that process, or the engine, may be killed at any moment.
 */
#pragma once

#include "engine/model/change.h"
#include "engine/model/overlay_mount.h"
#include "engine/workspace/workspace.h"

struct draft;

struct draft_setup {
    char *state_path; /* the state folder, for held/ */
    char *folder;     /* the draft's own, which the caller has made; empty for a new draft */
    struct workspace_settings workspace; /* with no path, it is a draft of nothing */
    bool git;
    struct strings scratch; /* globs */
    bool scratch_ignored;   /* what git ignores is scratch too */
    int64_t scratch_size;
    int64_t copy_limit;     /* past so many bytes, the largest parts get overlays; 0 for none */
    char *seed;             /* for a new draft: another's folder, whose scratch it starts with */
    struct strings waiting; /* the ids of change sets that await a look; what any other has stays */
};

/* Called from the loop. */
struct draft_events {
    /* While a long copy is under way. */
    void (*on_progress)(void *context, int64_t files, int64_t bytes);
    /* Something wrote to it since the last COLLECT. At most once between two, and never at once. */
    void (*on_written)(void *context);
    /* Its process has gone. Requests under way have been answered with this, and later ones are. */
    void (*on_failure)(void *context, const struct error *failure);
    void *context;
};

enum draft_operation {
    /* Takes in every edit made in the workspace up to now, and `inputs`. The first makes the copy.
     */
    DRAFT_FOLLOW,
    /*
     * Notes what was written, as `author`'s. With an `id`, also stores as that held change set all
     * differences that no other waiting set has; a waiting set with that id is replaced. If there
     * are none, nothing is stored.
     */
    DRAFT_COLLECT,
    /*
     * The set `id` has been kept, wholly or in part, or discarded; held/ says which. What was not
     * kept is taken out of the draft, unless it `stays` or has been written again since.
     */
    DRAFT_SETTLE,
    /*
     * Takes all differences out, also those of sets that wait. A set that is then kept comes back
     * in. If unkept work `stays` and there is some, it does nothing.
     */
    DRAFT_CLEAN,
    /* Makes scratch what the workspace has there. */
    DRAFT_RESET,
};

struct draft_request {
    enum draft_operation operation;
    char *id;
    char *author;         /* becomes change.made_by; NULL for what no command was running for */
    bool only_authors;    /* COLLECT: leave out what anyone else has written to */
    struct strings fetch; /* COLLECT: store these scratch paths, with all below them, and no more */
    bool distrusted;      /* COLLECT: the run was stopped, so its writes to scratch do not last */
    bool stays;
    /* Unless 0: all that was written from then on (as by clock_now) is first taken out for good. */
    int64_t exposed_since;
    int inputs; /* FOLLOW, for a draft of nothing: a bundle, which is borrowed; or -1 */
};

struct draft_reply {
    /* FOLLOW: the host folder to bind, and where. That is the workspace, or a folder above it. */
    char *root;
    char *mount_point;
    /* FOLLOW: what is to be mounted on top, again whenever the version has risen. */
    struct overlay_mounts overlays;
    int64_t overlays_version;
    struct strings withheld; /* to be hidden in those, beside the workspace's secrets */

    int64_t unkept;         /* how many paths differ from the workspace, scratch aside */
    int64_t unheld;         /* how many of those no waiting set has as they are now */
    bool has_leftovers;     /* no change, but for CLEAN to take out, such as a script's own .env */
    int64_t version;        /* changes whenever the differences do */
    int64_t stored;         /* COLLECT: how many changes the set has */
    struct strings scratch; /* COLLECT: the outermost scratch paths written to; a bounded list */
    struct strings
        notes;     /* for the proposer: new conflicts, what was taken out, what was refused */
    char *refusal; /* COLLECT: why the set could not be stored. The draft still has it all */
    int changes;   /* COLLECT: a file for draft_read_changes, or -1. take_fd() it */
};

extern const struct schema draft_reply_schema; /* it leaves out `changes` */

/* Copies the setup. */
struct draft *draft_open(struct loop *loop, const struct draft_setup *setup,
                         const struct draft_events *events, struct error *error);
/* Requests under way are not answered. May be called from any of its handlers. */
void draft_close(struct draft *draft);

/* The handler is called once, from the loop. The reply is borrowed; take() what you need. */
typedef void draft_handler(void *context, struct draft_reply *reply, const struct error *failure);
void draft_ask(struct draft *draft, const struct draft_request *request, draft_handler *handler,
               void *context);

/* The id of its process, or 0 once that has gone. */
pid_t draft_process(const struct draft *draft);

/* Slow: the list of a set that COLLECT stored. */
bool draft_read_changes(int file, struct changes *changes, struct error *error);
/* The host folder that stands for the workspace in a draft's folder. The caller frees it. */
char *draft_files(const char *folder, const struct workspace_settings *workspace, bool git);

/* main() calls this first thing when argv[0] is DRAFT_PROCESS. */
#define DRAFT_PROCESS "signoff-draft"
int draft_main(void);
