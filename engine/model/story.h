/*
 * Everything known about one proposal. Each event fills one part of the story, and its log record
 * is that part, so replaying the records gives the story back.
 */
#pragma once

#include "engine/model/actor.h"
#include "engine/model/content.h"
#include "engine/model/profile.h"
#include "engine/model/proposal.h"
#include "engine/model/result.h"

/* A script as it is shown. */
struct version {
    struct content script;
    struct flags flags;
    char *rules;             /* the digest of the rule set */
    struct strings prefixes; /* of its commands, as scan_prefixes gives them */
    struct profile sandbox;
    char *digest;      /* of the run's statement */
    char *work_digest; /* of what it does, whoever asks and why: what a standing approval names */
};

struct proposed {
    char *name;
    bool named;  /* by the proposer, rather than for it */
    char *agent; /* its own claim */
    int64_t uid;
    enum route route;
    int64_t sent_at; /* only without a workspace, where kept files go back to the proposer */
    char *reason;
    struct content context;
    enum language language;
    bool guessed;
    char *interpreter;
    struct strings args;
    bool takes_input;
    bool input_is_optional; /* there is no sign that any will come, so policy may approve it without
                             */
    struct strings hosts;   /* asked for */
    struct limits limits;   /* as they will be if it is approved */
    bool raises_limits;     /* it asks for more time or memory than the gate gives */
    char *workspace;
    char *start; /* the folder that it starts in */
    char *session;
    char *shell;              /* a subagent's own, in the session */
    char *draft;              /* of an entry that is a draft's changes */
    char *origin;             /* the proposer's own folder, if the session is in force */
    struct strings variables; /* NAME=VALUE, carried over in the session */
    struct content tmp;       /* the session's /tmp, a bundle */
    struct changes inputs;
    struct overflow overflow; /* of the inputs */
    struct content inputs_bundle;
    struct strings withheld;
    char *fingerprint; /* of what was sent, to know the same proposal again */
    struct version version;
};

struct edited {
    struct actor actor;
    struct version version;
    struct content diff; /* from the proposed script */
};

/* The gate came back with another sandbox, so a waiting script has another statement. */
struct restated {
    struct profile sandbox;
    char *digest;
    struct strings prefixes; /* only for a version of format 1 */
};

/* What a proposal raises: may it run, and are its changes kept. See statement.h. */
enum question { QUESTION_NONE, QUESTION_RUN, QUESTION_KEEP };

extern const char *const question_names[];

struct vote {
    enum question question; /* these three follow from its event */
    bool in_favour;
    int64_t cast_at;

    struct actor actor;
    char *digest; /* of the statement that it answers */
    char *message;
    int64_t settings; /* the time of the "started" record whose settings were in force */

    /* The terms on which a script may run. */
    struct strings hosts;
    struct limits limits;
    bool keep; /* its changes, without a second look */
    bool refuses_input;

    /* The changes to keep; none means all. */
    struct strings paths;
    struct overflow overflow;
};

struct votes {
    struct vote *items;
    size_t count;
};

enum input_kind { INPUT_DATA, INPUT_END, INPUT_INTERRUPT };

extern const char *const input_kind_names[];

/* What its proposer sent to a running command. */
struct input_piece {
    enum input_kind kind;
    struct content data;
};

struct input_pieces {
    struct input_piece *items;
    size_t count;
};

/* What a run leaves for the next one in its session. */
struct carried {
    char *start;
    struct strings variables;
    struct content tmp;
};

struct finished {
    struct run_report report;
    struct content out;
    struct content err;
    struct strings notes;  /* for the proposer */
    struct strings alerts; /* for the operator: what no flag predicted, and repeated attempts */
    struct changes changes;
    struct overflow overflow; /* of the changes */
    struct content patch;     /* the changes, as patch(1) applies them */
    char *changes_refused;    /* why there are none, though the script made some */
    char *draft;              /* that it ran on */
    int64_t draft_changes;    /* how many paths have gathered there, if it changed any */
    struct strings scratch;   /* the outermost paths there that it wrote to */
    struct carried carried;
};

/* A step that needs no more than who, why and which paths. */
struct remark {
    struct actor actor;
    char *message;
    struct strings paths;
    struct overflow overflow;
};

enum event {
    EVENT_PROPOSED,
    EVENT_EDITED,
    EVENT_RESTATED,
    EVENT_APPROVED, /* a vote */
    EVENT_REJECTED, /* a vote */
    EVENT_WITHDRAWN,
    EVENT_EXPIRED,
    EVENT_INPUT,
    EVENT_CANCELLED, /* someone asked for the run to stop */
    EVENT_FINISHED,
    EVENT_FAILED,
    EVENT_GATHERED, /* in place of all those: the entry is a draft's changes */
    EVENT_REVISING, /* its snapshot is given up, for a new one */
    EVENT_REVISED,
    EVENT_EMPTIED,
    EVENT_KEEPING, /* a vote, before the workspace is touched */
    EVENT_KEPT,
    EVENT_KEPT_NEW, /* --keep-new took some files, and the rest still wait */
    EVENT_CONFLICT,
    EVENT_DISCARDED, /* a vote */
    EVENT_UNDOING,
    EVENT_UNDONE,
    EVENT_NOT_APPLIED, /* a keep or an undo failed, and changed nothing */
    EVENT_COUNT,
};

extern const char *const event_names[];

struct story {
    char *id;
    enum status status;
    enum changes_status changes_status;
    enum event last_event;
    int64_t proposed_at;
    int64_t decided_at; /* when its wait for approval ended */
    int64_t updated_at;
    bool is_gathered;
    char *changes_digest; /* of the keep's statement, once there are changes */

    struct proposed proposed;
    struct edited edited; /* the last edit */
    struct restated restated;
    struct votes votes;    /* in order, on both questions */
    struct remark dropped; /* it was withdrawn or expired, or its snapshot was given up */
    struct input_pieces input;
    struct remark cancelled;
    struct finished finished;
    struct remark failed;
    struct remark kept_new;
    struct remark kept;
    struct remark conflict; /* the last one that stopped a keep */
    struct remark undone;   /* the last undoing or undone */
    struct remark not_applied;
};

extern const struct schema proposed_schema;
extern const struct schema edited_schema;
extern const struct schema vote_schema;
extern const struct schema finished_schema;
extern const struct schema remark_schema;
extern const struct schema story_schema;

#define OWNED_STORY OWNED(story_free)

void story_free(struct story *story);

/* The state machine: may this happen next? If not, the error says how things stand. */
bool story_allows(const struct story *story, enum event event, struct error *error);
/*
 * Moves the story on by an event that it allows. Takes `part`, a struct of the event's kind, and
 * returns it as the body of the event's record. A vote is given the digest that it answers.
 */
json_t *story_advance(struct story *story, enum event event, void *part, int64_t time);
/* Applies the next log record of this id to a story, which starts zeroed. */
bool story_apply(struct story *story, const json_t *record, struct error *error);

/* The script as it now stands: the last edit, or else the proposal. */
const struct version *story_version(const struct story *story);
/* Is it as 0.1.0 logged it, with no statement and no prefixes, and not yet restated? */
bool version_is_format_1(const struct version *version);
/* The digest that a vote on the question must name now, or NULL if it has not arisen. */
const char *story_digest(const struct story *story, enum question question);
/* The last vote on the question. If there is none, one whose actor is ACTOR_NONE. */
const struct vote *story_vote(const struct story *story, enum question question);
/* What its last event added, if that is a remark; or NULL. */
const struct remark *story_last_remark(const struct story *story);
/* Who ended the wait for approval, by a vote or otherwise. */
const struct actor *story_decider(const struct story *story);
/* The name of the draft that its changes are from, or NULL. */
const char *story_draft(const struct story *story);
/* Is it the entry by which scratch is fetched? That is kept without being shown. */
bool story_is_fetch(const struct story *story);
/* The first few changed paths, and how many more there are. The caller frees it. */
char *story_name_changes(const struct story *story);
/* Did a conflict stop the last keep of changes that can still be kept? */
bool story_has_conflict(const struct story *story);
/* Did --keep-new keep some files, and were the rest then discarded? */
bool story_kept_only_new(const struct story *story);
/* Do kept files go back to the proposer, there being no workspace? */
bool story_returns_files(const struct story *story);
/* What the proposer is told, less the content: the edit and the output. */
void story_result(const struct story *story, struct result *result);
