/*
 * The drafts in the state folder, and whose each is. One outlives its session and the gate, and one
 * with nothing unkept can go to the same user's next session.
 */
#pragma once

#include "engine/gate/queue.h"
#include "engine/workspace/draft/draft.h"

#define DRAFTS_FOLDER "drafts"

/* What is stored beside a draft. */
struct draft_owner {
    int64_t uid;
    char *workspace;
    char *session;  /* whose work it may hold; NULL if all that differs in it can be taken out */
    bool has_git;   /* that session had --git */
    bool reset_due; /* `signoff reset` came while no gate was running */
    int64_t exposed_since; /* goes with every request, until one has succeeded */
    int64_t used_at;
};

/* A draft, open or not. */
struct draft_slot {
    struct drafts *drafts;
    char *name;
    struct draft_owner owner;
    struct draft *draft; /* NULL while no process serves it */
    char *seed;
    int requests; /* under way */
    bool is_lent; /* to a session */
    int commands; /* that are running on it */

    /* As of its last reply. */
    bool is_known;
    int64_t unkept;
    bool has_leftovers;
    int64_t unheld;
    int64_t version;
    bool was_written;     /* since */
    int64_t copied_files; /* of a copy under way, or 0 */

    struct gathering *gathering; /* gathering.c's, while its changes are an entry */
    TAILQ_ENTRY(draft_slot) link;
};

struct drafts_events {
    /* It has replied, or has been written to. */
    void (*on_change)(void *context, struct draft_slot *slot);
    void (*on_progress)(void *context, struct draft_slot *slot);
    void *context;
};

struct drafts {
    struct queue *queue;
    struct drafts_events events;
    TAILQ_HEAD(, draft_slot) slots; /* the most recently used first */
};

void drafts_init(struct drafts *drafts, struct queue *queue, const struct drafts_events *events);
/* At a start: lists those of this workspace. */
bool drafts_load(struct drafts *drafts, struct error *error);
void drafts_close(struct drafts *drafts);

/* NULL if there is none of that name. */
struct draft_slot *drafts_find(const struct drafts *drafts, const char *name);
/* A new one, which starts with the scratch of the user's last. */
struct draft_slot *drafts_add(struct drafts *drafts, int64_t uid, struct error *error);
/* Could another session have it, were it not lent? */
bool draft_slot_is_clean(const struct draft_slot *slot);
/* Has it repositories that no script may see now? Its work can still be reviewed. */
bool draft_slot_is_withheld(const struct draft_slot *slot);
/* Lends it to a session, or with NULL to one run. What an earlier run left in it is taken out. */
bool draft_slot_lend(struct draft_slot *slot, const char *session, struct error *error);
void draft_slot_return(struct draft_slot *slot);
/* For the turn: closes and removes those that are to spare. */
void drafts_tidy(struct drafts *drafts);

/* As draft_ask, but it opens the draft if need be, and the handler may be NULL or called at once.
 */
void draft_slot_ask(struct draft_slot *slot, struct draft_request request, draft_handler *handler,
                    void *context);
/* All that was written from then on may hold a secret, and goes before anything else is done. */
void draft_slot_take_out_since(struct draft_slot *slot, int64_t since);
/* The host folder that stands for the workspace in it. The caller frees it. */
char *draft_slot_files(const struct draft_slot *slot);

/* Empties every draft's scratch. The first replies to the ticket. */
void drafts_reset(struct drafts *drafts, struct ticket ticket);
bool drafts_reset_stopped(int state_folder, struct error *error);
/* What its draft_setup names as the draft's own. The caller frees it. */
char *draft_slot_folder(const struct draft_slot *slot);
